"""The child process that runs llama.cpp.

Its options, key included, arrive on standard input, where other programs cannot read them. It prints the address
that it listens on, and exits when that input closes, which happens however the parent dies.
"""

import json
import os
import sys
import threading
from typing import Any

import xllamacpp


def _parameters(options: dict[str, Any]) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = options["path"]
    parameters.api_keys = [options["key"]]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cors_origins = "null"
    parameters.chat_template = options["template"]
    parameters.default_template_kwargs = {"enable_thinking": "false"}
    parameters.n_ctx = options["context_tokens"]
    parameters.cache_ram_mib = options["cache_mib"]
    # A cancelled request is noticed between batches.
    parameters.n_batch = parameters.n_ubatch = 32
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = options["threads"]
    # The weights are repacked for the CPU, so a mapped file would be held in memory twice.
    parameters.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    # Errors only: higher levels can quote prompts.
    parameters.verbosity = 1
    return parameters


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    options = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    server = xllamacpp.Server(_parameters(options))
    print(f"\nlistening {server.listening_address}", flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
