"""Runs `companion` in a process of its own, forked from one that has paid for the slow imports once."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from companion.cli.main import main

_STREAMS = ("stdin", "stdout", "stderr")
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["companion.server.run"])


def _become_the_command(arguments, variables, folder):
    os.environ.update(variables)
    sys.argv = ["companion", *arguments]
    sys.stdin = (folder / "stdin").open()
    for descriptor in (1, 2):
        os.dup2(os.open(folder / _STREAMS[descriptor], os.O_WRONLY | os.O_CREAT), descriptor)
    main()


def companion(*arguments, stdin="", **variables):
    arguments = [str(each) for each in arguments]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "stdin").write_text(stdin)
        process = _processes.Process(target=_become_the_command, args=(arguments, variables, folder))
        process.start()
        process.join(300)
        process.kill()
        return CompletedProcess(arguments, process.exitcode, *((folder / each).read_text() for each in _STREAMS[1:]))


def complaint(result):
    """The one line with which a command failed."""
    assert result.returncode in (1, 2) and not result.stdout, result
    assert len(result.stderr.splitlines()) == 1 and result.stderr.startswith("companion"), result.stderr
    return result.stderr
