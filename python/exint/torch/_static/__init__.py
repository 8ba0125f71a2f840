"""Static quantization-aware training, of the very file that will be served.

    prepare.py    captures a model (capture.py), quantizes it, and finds what can be learned in that file (parts.py)
    model.py      holds those tensors. Each forward pass writes them into the file (graph.py), which exint runs
    replay.py     runs the same graph in floats (operators.py) from exint's codes, to find the gradients
    rounding.py   turns learned tensors into scales and codes, with gradients

Only this file, model.py and signature.py may be imported without the package onnx.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from .model import StaticModel

__all__ = ["StaticModel", "prepare_static"]


def prepare_static(
    model: nn.Module,
    samples: Tensor | Iterable[Any],
    *,
    weight_bits: int | Mapping[str, int] = 8,
    exclude: str | Iterable[str] = (),
    varying_axes: Iterable[int] = (0,),
    **options: Any,
) -> StaticModel:
    """A trainable copy of the model as `exint.quantize` would write it, whose forward pass is exint's own.

    `samples` is one batch, or any iterable of batches: each a tensor, a tuple of arguments or a dict of keywords.
    `weight_bits` is 2 to 8, or maps patterns of layers' names to that; the last match counts, and without one it is 8.
    Layers that match `exclude` stay in float. The inputs' `varying_axes` may later have any size that the model allows.
    The other options are those of `exint.quantize`. This needs the packages onnx and onnxscript.
    """
    from .prepare import prepare

    return prepare(model, samples, weight_bits, exclude, varying_axes, options)
