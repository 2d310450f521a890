"""Where the CPU went during a stretch of a trial."""

import time
from collections.abc import Mapping

import psutil

from companion.lab.load.installation import Installation

CLIENTS = "made-up people"
_SATURATED = 0.85


def cores() -> int:
    me = psutil.Process()
    return len(me.cpu_affinity()) if hasattr(me, "cpu_affinity") else psutil.cpu_count() or 1


class Meter:
    def __init__(self, site: Installation) -> None:
        self._site = site
        self._began, self._at_first = time.monotonic(), self._cpu_so_far()

    def read(self, name: str, turns: int) -> tuple[float, str]:
        """Record each process's cost. Return the turns a second, and what held them back."""
        seconds = time.monotonic() - self._began
        spent = {process: cpu - self._at_first[process] for process, cpu in self._cpu_so_far().items()}
        for process, cpu in spent.items():
            self._site.trial.record(
                "CPU by process",
                run=name,
                process=process,
                cpu_s_a_turn=round(cpu / max(turns, 1), 4),
                cores_used=round(cpu / seconds, 2),
            )
        return turns / seconds, bottleneck({process: cpu / seconds for process, cpu in spent.items()}, cores())

    def _cpu_so_far(self) -> dict[str, float]:
        return {name: usage.cpu_seconds for name, usage in self._site.usage().items()} | {CLIENTS: time.process_time()}


def bottleneck(cores_used: Mapping[str, float], available: int) -> str:
    total, busiest = sum(cores_used.values()), sorted(cores_used, key=cores_used.__getitem__, reverse=True)
    shares = ", ".join(f"{name} {cores_used[name] / total:.0%}" for name in busiest[:4])
    use = f"{total:.2f} of {available} {'core' if available == 1 else 'cores'} busy: {shares}"
    if total >= _SATURATED * available:
        return f"the machine's CPU ({use})"
    if cores_used[busiest[0]] >= _SATURATED:
        return f"the CPU that one process, the {busiest[0]}, can use ({use})"
    return f"waiting, for the model, the disk, a lock or other programs on this machine ({use})"
