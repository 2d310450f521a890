"""Commands for a service of several processes."""

from typing import Any

from companion.cli.arguments.common import command
from companion.settings import Settings

_FOR_SERVERS_ONLY = {
    *("host", "port", "allowed_hosts", "signup", "trusted_proxies", "metrics_token", "workers", "no_jobs"),
    *("most_sockets", "most_waiting", "messages_per_minute", "shutdown_seconds", "warm_conversations"),
    *("country", "crisis_lines", "all_minors", "retention_days"),
}


def add(commands: Any, labs: Any) -> None:
    settings = tuple(name for name in Settings.model_fields if name not in _FOR_SERVERS_ONLY)
    command(commands, "worker", "serve:worker", "do background jobs for servers on the same stores", settings)
