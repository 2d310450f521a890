"""`companion lab load`."""

import asyncio
import signal
from argparse import Namespace
from dataclasses import replace

from companion.cli.reporting import reporting
from companion.errors import CompanionError
from companion.lab.load.outcome import QUICK, Sizes
from companion.lab.load.run import Study, chosen


async def load(arguments: Namespace) -> None:
    names = chosen(arguments.only)
    folder = arguments.out.resolve() / "trials" / f"{'quick' if arguments.quick else 'full'}-{arguments.seed}"
    sizes = QUICK if arguments.quick else Sizes()
    study = Study(folder, replace(sizes, steady_turns=arguments.steady_turns or sizes.steady_turns), arguments.seed)
    done = [name for name, outcome in study.outcomes().items() if arguments.resume and outcome.verdict == "passed"]
    # Ends it as Ctrl-C does, so that no process, mount or scratch folder is left.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    with reporting("Load and faults", arguments) as report:
        try:
            await study.run([name for name in names if name not in done])
        finally:
            study.describe(report)
    if failed := [name for name, outcome in study.outcomes().items() if name in names and outcome.verdict == "FAILED"]:
        raise CompanionError(f"These trials failed: {', '.join(failed)}. Their logs are in {folder}.")
