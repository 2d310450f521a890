"""Where a request comes from. A proxy on this machine connects from loopback, as its own programs do."""

import ipaddress

from starlette.requests import HTTPConnection

from companion.server.guard import is_loopback, is_private_to_this_machine
from companion.settings import Settings

_PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "x-forwarded-")


def _host(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


def came_directly(connection: HTTPConnection) -> bool:
    """From this machine, with no sign of a proxy. Unless told otherwise, nginx adds no header but speaks HTTP/1.0."""
    return (
        is_loopback(_host(connection))
        and is_loopback(connection.url.hostname or "")
        and connection.scope.get("http_version") != "1.0"
        and not any(name.startswith(_PROXY_HEADERS) for name in connection.headers)
    )


def is_local(connection: HTTPConnection, settings: Settings) -> bool:
    return is_private_to_this_machine(settings) and came_directly(connection)


def address_of(connection: HTTPConnection) -> str:
    """What limits count by. One household has a whole /64 of IPv6 addresses."""
    try:
        address = ipaddress.IPv6Address(_host(connection))
    except ValueError:
        return _host(connection)[:64]
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
