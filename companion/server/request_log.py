"""A line in the log for each request and socket. It names the route, since a path or a query can hold words."""

import logging
import secrets
import time
from functools import cached_property
from http import HTTPMethod

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from companion.logs import event, request_id

log = logging.getLogger(__name__)


class RequestLog:
    def __init__(self, app: ASGIApp, routed: FastAPI) -> None:
        self._app = app
        self._routed = routed

    @cached_property
    def _templates(self) -> dict[int, str | None]:
        """A route's own `path` lacks the prefixes of the routers above it."""
        return {id(each.original_route): each.path for each in iter_route_contexts(self._routed.routes)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id.set(own_id := secrets.token_hex(8))
        started, status = time.perf_counter(), None

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Request-Id"] = own_id
            status = message.get("status") or message.get("code") or status
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            self._write(scope, status, round(time.perf_counter() - started, 4))

    def _write(self, scope: Scope, status: int | None, seconds: float) -> None:
        route, is_socket = scope.get("route"), scope["type"] == "websocket"
        fields = event(
            "socket" if is_socket else "request",
            method=scope.get("method") if scope.get("method") in HTTPMethod.__members__ else None,
            route=self._templates.get(id(route)) or getattr(route, "path", None),
            status=status,
            seconds=seconds,
            person=scope.get("state", {}).get("person_id"),
        )
        log.info("A socket closed." if is_socket else "A request ended.", extra=fields)
