"""Runs the server: claims the port and the data folder first, so that a clash is reported before any long work."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn

from companion.chat.services import Services
from companion.errors import SetupError
from companion.server.app import build_app
from companion.server.studio_access import Studio
from companion.settings import MAX_FRAME_BYTES, Settings
from companion.signals.encoder import Encoder
from companion.store.folder import DataFolder


@dataclass(frozen=True, slots=True)
class Serving:
    url: str
    services: Services


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn would raise a caught signal again, ending the process before the stores are closed."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is already in use. Stop what is using it, or choose another --port."
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise SetupError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None


@asynccontextmanager
async def serving(settings: Settings, encoder: Encoder | None = None) -> AsyncIterator[Serving]:
    """The pages are served at once, while the models are still being prepared."""
    folder = DataFolder(settings)
    with folder.owned(), _listen(settings.host, settings.port) as listener:
        services = Services(settings, folder, encoder)
        app = build_app(services)
        app.state.studio = studio = Studio(services)
        # No access log: a search's address holds a person's words.
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=3,
        )
        server = _Uvicorn(config)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        async with services.running():
            task = asyncio.create_task(server.serve([listener]))
            try:
                yield Serving(url, services)
            finally:
                server.should_exit = True
                # First to free the requests that wait on a test chat, and again for any that was let in meanwhile.
                await studio.clear()
                await task
                await studio.clear()
                await app.state.desk.abandon()
