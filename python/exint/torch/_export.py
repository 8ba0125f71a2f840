"""PyTorch's exporter writes the model with a placeholder for each of exint's layers, which is then spelled out."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import WrongTypeError
from ._layers import Conv2d, Linear, quantized_layers

_DOMAIN = "exint.placeholder"
_OPSET = 18


def _placeholder(name: str, x: Tensor, shape: list[int]) -> Tensor:
    return torch.onnx.ops.symbolic(f"{_DOMAIN}::Layer", [x], {"layer": name}, dtype=x.dtype, shape=shape, version=1)


@contextlib.contextmanager
def _ready_for_export(model: nn.Module, layers: dict[str, Linear | Conv2d], inputs: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        if any(layer._forward_pre_hooks for layer in layers.values()):  # pruning's hooks compute the weights
            with torch.no_grad():
                model(*inputs)
        for name, layer in layers.items():
            layer._stand_in = functools.partial(_placeholder, name)
        yield
    finally:
        for layer in layers.values():
            layer._stand_in = None
        for module, was_training in modes.items():
            module.training = was_training


def export(
    model: nn.Module,
    example: Tensor | Sequence[Tensor],
    path: str | os.PathLike[str],
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
) -> None:
    """Writes standard ONNX in which exint's layers have int8 weights and the arithmetic of their forward pass.

    It is the model as evaluated, without noise. By default the first axis of each input may vary, if the model allows
    that; the options are `torch.onnx.export`'s. This needs the packages onnx and onnxscript.
    """
    from . import _onnx

    layers = quantized_layers(model)
    for name, layer in layers.items():
        if layer.weight.dtype != torch.float32:
            raise WrongTypeError(f"layer {name!r} is {layer.weight.dtype}; export model.float()")
    inputs = (example,) if isinstance(example, Tensor) else tuple(example)
    batches = tuple({0: torch.export.Dim.AUTO} if getattr(x, "ndim", 0) else None for x in inputs)
    with _ready_for_export(model, layers, inputs):
        program = torch.onnx.export(
            model,
            inputs,
            input_names=input_names,
            output_names=output_names,
            opset_version=_OPSET,
            dynamic_shapes=batches if dynamic_shapes is None else dynamic_shapes,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    written = _onnx.spell_out(program.model_proto, _DOMAIN, layers)
    if dynamic_shapes is None:
        _onnx.name_batch_axis(written.graph)
    _onnx.save(written, os.fspath(path))
