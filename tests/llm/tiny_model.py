"""The files of a one-layer safetensors chat model with random weights."""

import json

import numpy as np
from safetensors.numpy import save

HEAD_SIZE = 8
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
_CONFIG = {
    "model_type": "llama",
    "vocab_size": 6,
    "num_hidden_layers": 1,
    "max_position_embeddings": 128,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_theta": 50000.0,
    "rms_norm_eps": 1e-5,
    "eos_token_id": [3, 4],
}
_TOKENIZER = {
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}]},
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    "added_tokens": [
        {"id": 3, "content": "<|im_end|>", "special": True},
        {"id": 4, "content": "<think>", "special": False},
    ],
}
_SHAPES = {
    "model.embed_tokens.weight": (6, 32),
    "model.layers.0.self_attn.q_proj.weight": (32, 32),
    "model.layers.0.self_attn.k_proj.weight": (16, 32),
    "model.layers.0.self_attn.v_proj.weight": (16, 32),
    "model.layers.0.mlp.down_proj.weight": (32, 64),
    "model.norm.weight": (32,),
}
_random = np.random.default_rng(0)
WEIGHTS = {name: _random.uniform(-1, 1, shape).astype(np.float32) for name, shape in _SHAPES.items()}


def as_bfloat16(weights):
    """NumPy has no such type, so the upper halves are saved as integers and renamed."""
    saved = save({name: (values.view(np.uint32) >> 16).astype(np.uint16) for name, values in weights.items()})
    end = 8 + int.from_bytes(saved[:8], "little")
    header = saved[8:end].replace(b'"U16"', b'"BF16"')
    return len(header).to_bytes(8, "little") + header + saved[end:]


def model_files(**config):
    return {
        "config.json": json.dumps(_CONFIG | config).encode(),
        "tokenizer.json": json.dumps(_TOKENIZER).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": TEMPLATE}).encode(),
        "model.safetensors": save(WEIGHTS),
    }


def sharded_model_files(**config):
    shards = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(WEIGHTS)}
    files = model_files(**config) | {"model.safetensors.index.json": json.dumps({"weight_map": shards}).encode()}
    del files["model.safetensors"]
    for shard in set(shards.values()):
        files[shard] = save({name: WEIGHTS[name] for name in shards if shards[name] == shard})
    return files
