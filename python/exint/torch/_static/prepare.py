"""From a float model and its samples to a StaticModel."""

import fnmatch
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ..._arguments import integer, items
from ..._quantize import quantize
from ...errors import InvalidError, UnsupportedError, WrongTypeError
from ...train._config import expect
from .._layers import Quantized
from .._onnx import name_batch_axis
from .._trial import arguments_of
from .capture import Capture, capture
from .model import StaticModel
from .parts import Parts
from .replay import Replay
from .signature import Signature

_OPTIONS = ("activations", "ranges", "percentile", "per_tensor", "bias_correction")
_SAMPLES_AT_ONCE = 8  # of one large batch: the quantizer holds all their activations


def _check_model(model: nn.Module) -> None:
    expect(model, "model", nn.Module)
    if any(isinstance(module, Quantized | StaticModel) for module in model.modules()):
        raise InvalidError("the model is quantized already; prepare_static takes a float one")
    for name, tensor in itertools.chain(model.named_parameters(), model.named_buffers()):
        if not tensor.is_cpu:
            raise UnsupportedError(f"{name} is on {tensor.device}; static training runs on the CPU")
        if tensor.is_floating_point() and tensor.dtype != torch.float32:
            raise WrongTypeError(f"{name} is {tensor.dtype}; prepare model.float()")


def _as_tensor(value: Any) -> Any:
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _calls(samples: Any) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
    samples = _as_tensor(samples)
    if isinstance(samples, Tensor) and samples.ndim > 1:
        samples = samples.split(_SAMPLES_AT_ONCE) if len(samples) else ()
    elif isinstance(samples, Tensor | Mapping):
        samples = [samples]
    elif not isinstance(samples, Iterable):
        raise WrongTypeError(f"samples is a {type(samples).__name__}; expected a tensor, or an iterable of batches")
    for sample in map(_as_tensor, samples):
        if not isinstance(sample, Tensor | tuple | list | Mapping):
            raise WrongTypeError(
                f"a sample is a {type(sample).__name__}; expected a tensor, or a tuple or dict of arguments"
            )
        yield arguments_of(sample)


def _matches(pattern: str, captured: Capture, what: str) -> list[str]:
    """The nodes of the layers that a pattern names."""
    expect(pattern, f"a pattern in {what}", str)
    found = [node for node, layer in captured.layers.items() if fnmatch.fnmatchcase(layer, pattern)]
    if not found:
        raise InvalidError(f"{what}: no layer with weights has a name like {pattern!r}")
    return found


def _quantize(captured: Capture, feeds: Iterable[Any], exclude: list[str], options: dict[str, Any]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        path, threads = Path(folder) / "quantized.onnx", torch.get_num_threads()
        quantize(
            captured.model.SerializeToString(),
            path,
            feeds,
            scheme="static",
            exclude=exclude,
            threads=threads,
            equalize=False,  # the trained weights are the float model's own
            uniform_bits=True,
            **options,
        )
        quantized = onnx.load(path)
    name_batch_axis(quantized.graph)
    return quantized


def prepare(
    model: nn.Module,
    samples: Any,
    weight_bits: int | Mapping[str, int],
    exclude: str | Iterable[str],
    varying_axes: Iterable[int],
    options: dict[str, Any],
) -> StaticModel:
    _check_model(model)
    for name in options.keys() - _OPTIONS:
        raise WrongTypeError(
            f"prepare_static takes no argument {name!r}; of the quantizer's it takes {', '.join(_OPTIONS)}"
        )
    given = weight_bits if isinstance(weight_bits, Mapping) else {"*": weight_bits}
    patterns = {pattern: integer(bits, "weight_bits", 2, 8) for pattern, bits in given.items()}
    axes = [integer(axis, "an axis in varying_axes", 0) for axis in items(varying_axes, "varying_axes")]
    calls = _calls(samples)
    first = next(calls, None)
    if first is None:
        raise InvalidError("there are no samples, which the ranges start from")

    signature = Signature(model, *first)
    example = signature.tensors_of(*first)
    captured = capture(model, signature, example, axes)
    if not captured.layers:
        raise InvalidError("the model has no convolution or matrix product with weights, and so nothing to quantize")
    bits = {node: n for pattern, n in patterns.items() for node in _matches(pattern, captured, "weight_bits")}
    floats = [exclude] if isinstance(exclude, str) else items(exclude, "exclude")
    excluded = [node for pattern in floats for node in _matches(pattern, captured, "exclude")]

    batches = (signature.tensors_of(*call) for call in itertools.chain([first], calls))
    names = signature.input_names()
    feeds = ({name: x.numpy(force=True) for name, x in zip(names, batch, strict=True)} for batch in batches)
    frozen = {name for name, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad}
    parts = Parts(_quantize(captured, feeds, excluded, options), captured, frozen, lambda node: bits.get(node, 8))
    prepared = StaticModel(Replay(parts.graph), parts.tensors, signature, captured.results)
    prepared._check_gradients(example)
    prepared.train(model.training)
    return prepared
