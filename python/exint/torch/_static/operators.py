"""ONNX's operators on floats, in PyTorch, for their gradients. Each takes its node's attributes and inputs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

Attributes = dict[str, Any]

# No gradient passes through these, so exint's results serve.
WITHOUT_GRADIENTS = {
    *("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "IsNaN", "IsInf", "Floor", "Ceil", "Round", "Sign"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
}


def _window(a: Attributes, x: Tensor) -> tuple[list[int], list[int], list[int], list[int]]:
    """Strides, dilations, and the padding before and after."""
    count = x.ndim - 2
    pads = a.get("pads", [0] * 2 * count)
    return a.get("strides", [1] * count), a.get("dilations", [1] * count), pads[:count], pads[count:]


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], mode: str = "constant", value: float = 0) -> Tensor:
    pairs = list(zip(before, after, strict=True))[0 if mode == "constant" else 2 :]
    return F.pad(x, [size for pair in reversed(pairs) for size in pair], mode, value)


def _conv(a: Attributes, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, after = _window(a, x)
    if before != after:
        x, before = _padded(x, before, after), [0] * len(before)
    return torch.convolution(x, w, bias, strides, before, dilations, False, [0] * len(before), a.get("group", 1))


def _conv_transpose(a: Attributes, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    strides, dilations, before, _ = _window(a, x)
    more = a.get("output_padding", [0] * len(before))
    return torch.convolution(x, w, bias, strides, before, dilations, True, more, a.get("group", 1))


def _gemm(a: Attributes, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    y: Tensor = (x.T if a.get("transA") else x) @ (w.T if a.get("transB") else w) * a.get("alpha", 1)
    return y if bias is None else y.add(bias, alpha=a.get("beta", 1))


def _max_pool(a: Attributes, x: Tensor) -> Any:
    strides, dilations, before, _ = _window(a, x)
    return getattr(F, f"max_pool{x.ndim - 2}d")(
        x, a["kernel_shape"], strides, before, dilations, bool(a.get("ceil_mode"))
    )


def _average_pool(a: Attributes, x: Tensor) -> Any:
    strides, _, before, _ = _window(a, x)
    flags = bool(a.get("ceil_mode")), bool(a.get("count_include_pad"))
    return getattr(F, f"avg_pool{x.ndim - 2}d")(x, a["kernel_shape"], strides, before, *flags)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(a: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
        named = [] if axes is None else axes.tolist()
        if not named and a.get("noop_with_empty_axes"):
            return x
        return function(x, dim=named or list(range(x.ndim)), keepdim=bool(a.get("keepdims", 1)))

    return reduce


def _batch_norm(a: Attributes, x: Tensor, *by_channel: Tensor) -> Tensor:
    scale, bias, mean, variance = (t.view(-1, *[1] * (x.ndim - 2)) for t in by_channel)
    return torch.addcmul(bias, x - mean, scale * torch.rsqrt(variance + a.get("epsilon", 1e-5)))


def _layer_norm(a: Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    y = F.layer_norm(x, x.shape[a.get("axis", -1) :], eps=a.get("epsilon", 1e-5)) * scale
    return y if bias is None else y + bias


def _group_norm(a: Attributes, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return F.group_norm(x, a.get("num_groups", x.shape[1]), scale, bias, a.get("epsilon", 1e-5))


def _reshape(a: Attributes, x: Tensor, shape: Tensor) -> Tensor:
    return x.reshape([size if size or a.get("allowzero") else x.shape[i] for i, size in enumerate(shape.tolist())])


def _unsqueeze(_: Attributes, x: Tensor, axes: Tensor) -> Tensor:
    return functools.reduce(torch.unsqueeze, sorted((axes % (x.ndim + axes.numel())).flatten().tolist()), x)


def _slice(_: Attributes, x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    for i in range(len(starts)):
        axis, step = i if axes is None else int(axes[i]), 1 if steps is None else int(steps[i])
        kept = range(x.shape[axis])[int(starts[i]) : int(ends[i]) : step]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64))
    return x


def _split(a: Attributes, x: Tensor, sizes: Tensor | None = None) -> Any:
    axis = a.get("axis", 0)
    return torch.split(x, math.ceil(x.shape[axis] / a["num_outputs"]) if sizes is None else sizes.tolist(), axis)


def _gather(a: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    axis = a.get("axis", 0) % x.ndim
    taken = x.index_select(axis, indices.flatten() % x.shape[axis])
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _pad(a: Attributes, x: Tensor, pads: Tensor, value: Tensor | None = None) -> Tensor:
    mode = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}[
        a.get("mode", "constant")
    ]
    before, after = pads.view(2, -1).tolist()
    return _padded(x, before, after, mode, 0 if value is None else float(value))


def _resize(a: Attributes, x: Tensor, _: Any = None, scales: Any = None, sizes: Any = None) -> Tensor:
    """The forms that PyTorch's exporter writes."""
    rule, mode = a.get("coordinate_transformation_mode", "half_pixel"), a.get("mode", "nearest")
    to = {"scale_factor": scales[2:].tolist()} if sizes is None else {"size": sizes[2:].tolist()}
    if mode == "nearest":
        return F.interpolate(x, mode="nearest" if rule == "asymmetric" else "nearest-exact", **to)
    mode = ["", "bi", "tri"][x.ndim - 3] + mode
    return F.interpolate(x, mode=mode, align_corners=rule == "align_corners", antialias=bool(a.get("antialias")), **to)


def _depth_to_space(a: Attributes, x: Tensor) -> Tensor:
    if a.get("mode", "DCR") == "DCR":
        x = x.unflatten(1, (a["blocksize"] ** 2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, a["blocksize"])


def _space_to_depth(a: Attributes, x: Tensor) -> Tensor:
    y: Tensor = F.pixel_unshuffle(x, a["blocksize"]).unflatten(1, (x.shape[1], -1))
    return y.transpose(1, 2).flatten(1, 2)


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


_IN_TORCH = "Add Sub Mul Div Pow Neg Abs Sqrt Reciprocal Exp Log Erf Sin Cos Atan Tanh Sigmoid Relu MatMul Where"
_IN_FUNCTIONAL = "HardSwish Mish Softplus Softsign Selu"

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _plain(getattr(torch, name.lower())) for name in _IN_TORCH.split()},
    **{name: _plain(getattr(F, name.lower())) for name in _IN_FUNCTIONAL.split()},
    "Clip": lambda _, x, low=None, high=None: x if low is None and high is None else x.clamp(low, high),
    "Celu": lambda a, x: F.celu(x, a.get("alpha", 1)),
    "Elu": lambda a, x: F.elu(x, a.get("alpha", 1)),
    "Gelu": lambda a, x: F.gelu(x, approximate=a.get("approximate", "none")),
    "HardSigmoid": lambda a, x: (x * a.get("alpha", 0.2) + a.get("beta", 0.5)).clamp(0, 1),
    "LeakyRelu": lambda a, x: F.leaky_relu(x, a.get("alpha", 0.01)),
    "PRelu": lambda _, x, slope: torch.where(x > 0, x, x * slope),
    "Swish": lambda a, x: x * torch.sigmoid(x * a.get("alpha", 1)),
    "Max": lambda _, *terms: functools.reduce(torch.maximum, terms),
    "Min": lambda _, *terms: functools.reduce(torch.minimum, terms),
    "Sum": lambda _, *terms: functools.reduce(torch.add, terms),
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "LogSoftmax": lambda a, x: x.log_softmax(a.get("axis", -1)),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "Einsum": lambda a, *operands: torch.einsum(a["equation"], *operands),
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalMaxPool": lambda _, x: x.amax(list(range(2, x.ndim)), keepdim=True),
    "GlobalAveragePool": lambda _, x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMin": _reduction(torch.amin),
    "ReduceL1": _reduction(functools.partial(torch.linalg.vector_norm, ord=1)),
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceLogSumExp": _reduction(torch.logsumexp),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    **dict.fromkeys(("Identity", "Dropout", "Cast", "CastLike"), lambda _, x, *rest: x),
    "Reshape": _reshape,
    "Flatten": lambda a, x: x.reshape(math.prod(x.shape[: a.get("axis", 1)]), math.prod(x.shape[a.get("axis", 1) :])),
    "Squeeze": lambda _, x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda a, x: x.permute(a.get("perm", list(reversed(range(x.ndim))))),
    "Expand": lambda _, x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Tile": lambda _, x, counts: x.repeat(counts.tolist()),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": lambda a, x, indices: x.gather(axis := a.get("axis", 0), indices.long() % x.shape[axis]),
    "GatherND": lambda _, x, indices: x[indices.unbind(-1)],
    "Pad": _pad,
    "Resize": _resize,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
