"""A throwaway PostgreSQL on loopback. The trials stop and start it, so it cannot be anybody's real one."""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

from companion.lab.load.outcome import NotRun
from companion.lab.load.processes import Program, command, free_port

DEBIAN = Path("/usr/lib/postgresql")


def _binaries() -> Path:
    debian = sorted(DEBIAN.glob("*/bin/initdb"), reverse=True)
    if found := shutil.which("initdb") or next(iter(debian), None):
        return Path(found).resolve().parent
    raise NotRun(f"PostgreSQL's initdb is neither on PATH nor in {DEBIAN}. Install PostgreSQL.")


def _make_cluster(binaries: Path, folder: Path, password: str) -> dict[str, Any]:
    """Return the options that its programs are run with."""
    options: dict[str, Any] = {"cwd": folder}
    if os.geteuid() == 0:
        options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        try:
            shutil.chown(folder, "postgres")
        except LookupError:
            raise NotRun("PostgreSQL refuses to run as root, and there is no user named postgres.") from None
    (folder / "password").write_text(password)
    flags = ["--username=companion", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
    made = subprocess.run([binaries / "initdb", *flags, "cluster"], capture_output=True, text=True, **options)
    if made.returncode:
        raise NotRun(f"initdb failed: {' '.join(made.stderr.split())}")
    return options


@asynccontextmanager
async def postgres(log: Path) -> AsyncIterator[tuple[Program, str]]:
    """The running server, and its URL."""
    binaries, port, password = _binaries(), free_port(), secrets.token_hex(16)
    url = f"postgresql://companion:{password}@127.0.0.1:{port}/postgres"

    async def answers() -> bool:
        with suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(url, connect_timeout=5):
                return True
        return False

    with TemporaryDirectory(prefix="companion-postgres-") as folder:
        options = await asyncio.to_thread(_make_cluster, binaries, Path(folder), password)
        arguments = [str(binaries / "postgres"), "-D", "cluster", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        # On SIGTERM it would wait for its clients to leave.
        program = Program("PostgreSQL", command(arguments, **options), log, answers, signal.SIGINT)
        try:
            await program.start()
            yield program, url
        finally:
            await program.stop()
