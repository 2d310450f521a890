"""The child process that runs llama.cpp.

Its options, key included, arrive on standard input, where other programs cannot read them. It prints the address
that it listens on, and exits when that input closes, which happens however the parent dies.
"""

import json
import os
import re
import sys
import threading
from typing import Any

import xllamacpp


def _gpus() -> list[str]:
    """Metal counts as one. llama.cpp moves as many layers to them as fit."""
    return [each["description"] for each in xllamacpp.get_device_info() if each["type"].name.endswith("GPU")]


def _parameters(options: dict[str, Any]) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = options["path"]
    if options["adapter"]:
        parameters.lora_adapters = [xllamacpp.CommonAdapterLoraInfo(options["adapter"], 1.0)]
    parameters.api_keys = [options["key"]]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cors_origins = "null"
    parameters.chat_template = options["template"]
    parameters.default_template_kwargs = {"enable_thinking": "false"}
    parameters.n_parallel = options["slots"]
    parameters.n_ctx = options["context_tokens"] * options["slots"]
    # Its own cache moves prompts between slots by their likeness, whoever they belong to. `EngineCache` decides.
    parameters.cache_ram_mib = 0
    parameters.cache_idle_slots = False
    parameters.slot_save_path = options["saved_prompts"]
    # A cancelled request is noticed between batches.
    parameters.n_batch = parameters.n_ubatch = options["gpu_batch" if _gpus() else "cpu_batch"]
    if not _gpus():
        # On a CPU, flash attention slows down faster as a conversation grows.
        parameters.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if options["has_8_bit_keys"]:
        parameters.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_Q8_0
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
    instructions = re.findall(r"\b((?:AVX|AMX|NEON|SVE|DOTPROD|MATMUL)\w*) = 1", xllamacpp.get_system_info())
    found = {"url": server.listening_address, "gpus": _gpus(), "instructions": instructions}
    print(f"\nlistening {json.dumps(found)}", flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
