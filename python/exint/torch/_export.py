"""PyTorch's exporter writes the model with a placeholder for each of exint's layers, which is then spelled out."""

import contextlib
import functools
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree

from ..errors import InvalidError, WrongTypeError
from ._convert import quantized_layers
from ._embedding import Embedding
from ._named import PAST, NamedModel, cache_name
from ._static import StaticModel
from ._trial import Example, arguments_of, evaluating, with_own_tensors

_DOMAIN = "exint.placeholder"
_OPSET = 18
_LENGTH = 7  # unlikely to be a width of the model's, against which an axis of 1 was meant to broadcast


def _placeholder(name: str, x: Tensor, shape: list[int], **attributes: list[int]) -> Tensor:
    named = {"layer": name, **attributes}
    return torch.onnx.ops.symbolic(f"{_DOMAIN}::Layer", [x], named, dtype=torch.float32, shape=shape, version=1)


@contextlib.contextmanager
def _standing_in(layers: dict[str, Any]) -> Iterator[None]:
    try:
        for name, layer in layers.items():
            layer._stand_in = functools.partial(_placeholder, name)
        yield
    finally:
        for layer in layers.values():
            layer._stand_in = None


def _open_axes(name: str, x: Any) -> dict[int, Any] | None:
    """The batch, and what may be a length. Those that the model turns out to fix are closed afterwards."""
    if not isinstance(x, Tensor) or x.ndim == 0:
        return None
    axes = [0, 2] if name.startswith(f"{PAST}.") else range(x.ndim) if x.ndim <= 3 else [0]
    return {axis: torch.export.Dim.AUTO for axis in axes if axis == 0 or x.shape[axis] != 1}


def _by_name(dynamic_shapes: Any, names: Sequence[str], inputs: dict[str, Tensor]) -> list[Any]:
    """A cache's axes are open unless they are given too."""
    given = dict(dynamic_shapes if isinstance(dynamic_shapes, Mapping) else zip(names, dynamic_shapes, strict=False))
    if unknown := [name for name, axes in given.items() if name not in inputs and (axes or name not in names)]:
        raise InvalidError(f"dynamic_shapes names {', '.join(unknown)}, but the inputs are {', '.join(inputs)}")
    return [given.get(name, None if name in names else _open_axes(name, x)) for name, x in inputs.items()]


def _lengthened(model: nn.Module, call: Any) -> Any:
    """A sequence of one position is repeated, if the model takes that. Models treat it specially, as by leaving out
    a causal mask, and the exporter confuses it with a batch of 1."""

    def is_short(x: Tensor) -> bool:
        return x.ndim in (2, 3) and x.shape[1] == 1

    leaves = [x for x in pytree.tree_leaves(call) if not isinstance(x, int | float | str | None)]
    sequences = leaves[:1] + [x for x in leaves if getattr(x, "dtype", None) == torch.int64]
    if all(isinstance(x, Tensor) for x in leaves) and any(map(is_short, sequences)):
        longer = pytree.tree_map_only(Tensor, lambda x: x.repeat_interleave(_LENGTH, 1) if is_short(x) else x, call)
        with contextlib.suppress(Exception), torch.no_grad():
            model(*longer[0], **longer[1])
            return longer
    return call


def _trace(model: nn.Module, example: Example, layers: dict[str, Any], options: dict[str, Any]) -> Any:
    call, shapes = with_own_tensors(arguments_of(example)), options.pop("dynamic_shapes")
    arguments, keywords = _lengthened(model, call) if shapes is None else call
    with torch.no_grad():  # this also lets hooks, such as pruning's, compute the weights
        output = model(*arguments, **keywords)
    if keywords or cache_name(output):
        keywords = dict(zip(inspect.signature(model.forward).parameters, arguments, strict=False)) | keywords
        model = named = NamedModel(model, keywords, output).eval()
        arguments = (list(named.inputs.values()),)
        every = [_open_axes(name, x) for name, x in named.inputs.items()]
        shapes = (every if shapes is None else _by_name(shapes, list(keywords), named.inputs),)
        for option, own in ("input_names", list(named.inputs)), ("output_names", named.output_names):
            given = list(options[option] or [])
            options[option] = given + own[len(given) :] or None
    elif shapes is None:
        shapes = pytree.tree_map(lambda x: _open_axes("", x), arguments)
    # The exporter traces twice, and fails if attention then has two kernels with different layouts, as T5's would.
    with _standing_in(layers), sdpa_kernel(SDPBackend.MATH):
        program = torch.onnx.export(
            model, arguments, opset_version=_OPSET, dynamic_shapes=shapes, dynamo=True, verbose=False, **options
        )
    assert program is not None
    return program


def export(
    model: nn.Module,
    example: Example,
    path: str | os.PathLike[str],
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
) -> None:
    """Writes ONNX in which exint's layers have their weights' codes and the arithmetic of their forward pass.

    `example` is a tensor, a sequence of arguments, or a mapping of keywords. The file is the model as evaluated,
    without noise. By default the batch and a sequence's length may vary, if the model allows that, and a key/value
    cache that the model returns becomes inputs and outputs. The options are `torch.onnx.export`'s. This needs the
    packages onnx and onnxscript.
    """
    from . import _onnx

    if isinstance(model, StaticModel):
        model._export(example, path, input_names, output_names, dynamic_shapes)
        return
    if any(isinstance(module, StaticModel) for module in model.modules()):
        raise InvalidError("a prepared model is a file of its own: export what prepare_static returned, not a wrapper")
    layers: dict[str, Any] = quantized_layers(model)
    for name, layer in layers.items():
        if layer.weight.dtype != torch.float32:
            raise WrongTypeError(f"layer {name!r} is {layer.weight.dtype}; export model.float()")
    layers |= {name: m for name, m in model.named_modules() if isinstance(m, Embedding) and m.head is not None}
    options = {"input_names": input_names, "output_names": output_names, "dynamic_shapes": dynamic_shapes}
    with evaluating(model):
        program = _trace(model, example, layers, options)
        written = _onnx.spell_out(program.model_proto, _DOMAIN, layers)
    _onnx.round_normalization_as_pytorch(written.graph)
    if dynamic_shapes is None:
        _onnx.close_fixed_axes(written.graph, program.exported_program)
        _onnx.name_batch_axis(written.graph)
    _onnx.save(written, os.fspath(path))
