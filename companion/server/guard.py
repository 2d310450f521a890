"""What every request passes first: Host and Origin checks, a bound on its body, and security headers."""

import asyncio
import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from companion.errors import BadInput, CompanionError, NotAllowed, TooLarge
from companion.inputs import check_depth
from companion.server.problems import response_for
from companion.settings import MAX_FRAME_BYTES, MAX_HISTORY_BYTES, Settings

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def is_private_to_this_machine(settings: Settings) -> bool:
    """Behind a proxy it listens on loopback too, but then it has been given a public name."""
    return is_loopback(settings.host) and not settings.allowed_hosts


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.lower())
        return parts.hostname or "", parts.netloc
    except ValueError:
        return "", ""


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._public_names = {_split(f"//{name.strip()}")[0] for name in settings.allowed_hosts.split(",")} - {""}
        self._is_exposed = not is_loopback(settings.host)
        self._names = self._public_names | (
            {settings.host, socket.gethostname().lower()} if self._is_exposed else set()
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        try:
            self._check_addresses(Headers(scope=scope))
            # An import is streamed, and its route bounds it once it knows who is asking.
            if scope["type"] == "http" and scope["path"] not in ("/api/imports", "/api/studio/import"):
                resends_history = scope["path"] == "/v1/chat/completions"
                receive = await _with_bounded_body(receive, MAX_HISTORY_BYTES if resends_history else MAX_FRAME_BYTES)
        except CompanionError as error:
            if scope["type"] == "http":
                await response_for(error)(scope, receive, send_with_headers)
            else:
                await send({"type": "websocket.close", "code": 1008})
            return
        try:
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            # Starlette would answer from outside this middleware, and so without the headers.
            if scope["type"] == "http" and not has_answered:
                await response_for(error)(scope, receive, send_with_headers)
            raise

    def _check_addresses(self, headers: Headers) -> None:
        # A stranger's name can be pointed at this machine, to reach it from a page of theirs. An address cannot.
        name, authority = _split(f"//{headers.get('host', '')}")
        if not (is_loopback(name) or name in self._names or (self._is_exposed and _address(name))):
            raise BadInput("This server does not answer to that name. See --allowed-hosts.", code="bad_host")
        if origin := headers.get("origin"):
            origin_name, origin_authority = _split(origin)
            if origin_authority != authority and origin_name not in self._public_names:
                raise NotAllowed("Requests from other sites are refused.", code="bad_origin")


async def _with_bounded_body(receive: Receive, most_bytes: int) -> Receive:
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > most_bytes:
            raise TooLarge(f"A request can be at most {most_bytes // 1024:,} KiB.")
    if len(body) > MAX_FRAME_BYTES:
        await asyncio.to_thread(check_depth, body.decode(errors="replace"))
    else:
        check_depth(body.decode(errors="replace"))
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
