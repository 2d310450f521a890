"""A language model with frozen 8-bit weights and a LoRA adapter on its upper layers, for training on a CPU."""

from pathlib import Path
from typing import Any

import gguf
import torch
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import AutoModelForCausalLM

_RANK, _ALPHA = 8, 32
# Not the queries and keys, whose rows llama.cpp orders differently.
_ADAPTED = ("v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
_OUTLIERS = 48


class _Int8Product:
    """Multiplies by a fixed matrix, about twice as fast as floats do. It is the method of LLM.int8()."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        floats = weight.float().contiguous()
        scales = floats.abs().amax(1).clamp(min=1e-8).double() / 127
        whole = torch.quantize_per_channel(floats, scales, torch.zeros(len(scales), dtype=torch.long), 0, torch.qint8)
        self._packed = torch.ops.quantized.linear_prepack(whole, None)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        # A few columns are far larger than the rest, and would leave those no precision.
        sizes = rows.abs()
        outliers = (sizes / sizes.mean(1, keepdim=True).clamp(min=1e-20)).amax(0).topk(_OUTLIERS).indices
        scales = sizes.index_fill_(1, outliers, 0).amax(1, keepdim=True).clamp(min=1e-20)
        scaled = (rows / scales).index_fill_(1, outliers, 0)
        outputs: Tensor = torch.ops.quantized.linear_dynamic(scaled, self._packed, reduce_range=True).mul_(scales)
        return outputs.addmm_(rows[:, outliers], self._weight[:, outliers].float().T).view(*inputs.shape[:-1], -1)


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, forwards: _Int8Product, backwards: _Int8Product | None) -> Tensor:
        context.backwards = backwards
        return forwards(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.backwards(gradients[0]), None, None


class _Linear(nn.Module):
    def __init__(self, weight: Tensor, *, passes_gradients: bool, is_adapted: bool) -> None:
        super().__init__()
        self.products = _Int8Product(weight), _Int8Product(weight.T) if passes_gradients else None
        self.is_adapted = is_adapted
        if is_adapted:
            self.lora_a = nn.Parameter(nn.Linear(weight.shape[1], _RANK).weight.data)
            self.lora_b = nn.Parameter(torch.zeros(weight.shape[0], _RANK))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = _Frozen.apply(inputs, *self.products)  # type: ignore[no-untyped-call]
        return outputs + (inputs @ self.lora_a.T * (_ALPHA / _RANK)) @ self.lora_b.T if self.is_adapted else outputs


def with_an_adapter(folder: Path) -> Any:
    """Only the upper half of the layers learn, which saves a quarter of the work."""
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).requires_grad_(False)
    for number, layer in enumerate(model.model.layers):
        learns = number >= len(model.model.layers) // 2
        for block in (layer.self_attn, layer.mlp):
            for name, part in list(block.named_children()):
                if isinstance(part, nn.Linear):
                    frozen = _Linear(part.weight.data, passes_gradients=learns, is_adapted=learns and name in _ADAPTED)
                    setattr(block, name, frozen)
    return model.float()


def save_adapter(model: Any, path: Path) -> None:
    """In the form that llama.cpp loads beside any quantisation of the same model."""
    architecture = model.config.model_type
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], model.config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, _ALPHA)
    for name, tensor in model.named_parameters():
        if tensor.requires_grad:
            module, _, half = name.rpartition(".")
            writer.add_tensor(f"{names.get_name(module)}.weight.{half}", tensor.detach().half().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
