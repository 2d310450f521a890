"""`companion lab speed`."""

from argparse import Namespace

from companion.cli.arguments.speed import PARTS
from companion.cli.reporting import reporting
from companion.cli.terminal import settings_from
from companion.lab.speed import figures
from companion.lab.speed.run import measure, why_not_ollama


async def speed(arguments: Namespace) -> None:
    settings, wanted = settings_from(arguments), arguments.only or PARTS
    with reporting("The first sentence", arguments) as report:
        async for measured in measure(settings, wanted, arguments.quick, arguments.seed):
            figures.fill(report, measured)
            report.write(arguments.out)
        if "ollama" in wanted and (reason := why_not_ollama(settings)):
            report.tables["Not run"] = [{"arm": figures.ARMS["ollama"], "because": reason}]
