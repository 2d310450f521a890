"""The disk fills under a running server, and is then cleared."""

import errno
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from companion.errors import StorageFull
from companion.lab.load.checks import check_records
from companion.lab.load.installation import installation
from companion.lab.load.outages import check_clear_errors, check_recovery
from companion.lab.load.outcome import NotRun, Trial
from companion.lab.load.people import Sent, all_say

# SQLite goes on for a while in the space that its log already has.
_MOST_ROUNDS = 30


@contextmanager
def _small_disk() -> Iterator[Path | None]:
    """None where this user may not mount one."""
    with TemporaryDirectory(prefix="companion-disk-") as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], capture_output=True).returncode:
            yield None
            return
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def _filled(disk: Path) -> Iterator[None]:
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    yield
    ballast.unlink()


@contextmanager
def _unable_to_write(server: psutil.Process) -> Iterator[None]:
    soft, hard = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
    yield
    server.rlimit(psutil.RLIMIT_FSIZE, (soft, hard))


async def full_disk(trial: Trial) -> None:
    if sys.platform != "linux":
        raise NotRun("It needs Linux, for a tmpfs or for a limit on another process's files.")
    with _small_disk() as disk:
        how = "a tmpfs of 64 MB that was filled" if disk else "RLIMIT_FSIZE at 0, as no tmpfs could be mounted"
        trial.outcome.findings.append(f"The full disk was {how}.")
        async with installation(trial, inside=disk) as site:
            server = await site.add_server()
            visitors = site.visitors(await site.add_accounts(people := trial.sizes.bystanders))
            await all_say(visitors)
            meanwhile: list[Sent] = []
            with _filled(disk) if disk else _unable_to_write(server.process):
                while len(meanwhile) < _MOST_ROUNDS * people and sum(bool(each.errors) for each in meanwhile) < people:
                    meanwhile += await all_say(visitors)
                check_clear_errors(trial, meanwhile, StorageFull.code)
                reading = await site.http.get(f"{site.urls[0]}/api/conversations", headers=visitors[0].account.headers)
                trial.check("people can still read", reading.is_success, reading.status_code)
            await check_recovery(site, visitors)
            await check_records(site)
