"""A layer's forward pass as ONNX nodes. src/passes/fuse_trained.c knows the integer form, and makes it one step."""

import dataclasses
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from .. import train
from .._arrays import Array
from .._operands import TYPES
from ..errors import InvalidError, UnsupportedError
from ..train._config import Format
from ._kernels import kernel_of, weight_of
from ._layers import _Convolution
from ._tensors import view

MICROSOFT = "com.microsoft"
_POWERS_OF_TWO = np.ldexp(np.float32(1), np.arange(-149, 128))


class Writer:
    """Nodes and constants with names that begin alike. A layer that is called twice shares its constants."""

    def __init__(self, prefix: str, layer: str, constants: dict[str, TensorProto]) -> None:
        self.prefix, self.layer, self.constants = prefix, layer, constants
        self.nodes: list[onnx.NodeProto] = []

    def constant(self, name: str, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self.layer}/{name}"
        self.constants[name] = numpy_helper.from_array(np.asarray(value, dtype), name)
        return name

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.prefix}/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name


def _scale(node: Writer, x: str, config: train.Tensor, target: float, axes: list[int]) -> tuple[str, str]:
    """The input's scales and steps."""
    if isinstance(config.calibration, train.ConstantCalibration):
        scale = np.float32(target) / np.float32(config.calibration.bound)
        if config.po2_scale:
            scale = _POWERS_OF_TWO[scale >= _POWERS_OF_TWO].max()
        return node.constant("scale", scale), node.constant("step", 1 / scale)
    one = node.constant("one", 1)
    bound = node("ReduceMax", node("Abs", x), node.constant("axes", axes, np.int64))
    bound = node("Where", node("LessOrEqual", bound, node.constant("vanishing", target * 2.0**-128)), one, bound)
    scales = node("Div", node.constant("target", target), bound)
    if config.po2_scale:  # ONNX has no exact logarithm
        powers = node.constant("powers", _POWERS_OF_TWO)
        below = node("Where", node("LessOrEqual", powers, scales), powers, node.constant("zero", 0))
        scales = node("ReduceMax", below, node.constant("last_axis", [-1], np.int64))
    return scales, node("Reciprocal", scales)  # ONNX Runtime would turn y * Div(1, s) into y / s


def _whole_codes(node: Writer, x: str, config: train.Tensor, axes: list[int]) -> tuple[str, str]:
    """The input's codes, less any half, as floats; and their steps."""
    if config.bits is None:
        return x, node.constant("one", 1)
    edge = 2.0 ** (config.bits - 1) - (0.5 if config.preserve_zero else 0)
    limit = edge - 0.5 * config.round
    scales, steps = _scale(node, x, config, edge - 0.5 * config.preserve_max_val, axes)
    y = node("Mul", x, scales)
    if config.clip:
        y = node("Clip", y, node.constant("low", -limit), node.constant("high", limit))
    return node("Round" if config.preserve_zero else "Floor", y) if config.round else y, steps


def _sum_with_halves(node: Writer, codes: str, sums: str, has_halves: bool, weights: train.QTensor) -> str:
    """4 (a + 1/2)(b + 1/2) = 4 a b + 2 a + 2 b + 1, in int64."""
    total = node("Mul", node("Cast", sums, to=TensorProto.INT64), node.constant("four", 4, np.int64))
    if weights.fraction:
        rows = node("ReduceSum", node("Cast", codes, to=TensorProto.INT64), node.constant("last_axis", [-1], np.int64))
        total = node("Add", total, node("Add", rows, rows))
    if has_halves:
        columns = 2 * weights.codes.sum(0, dtype=np.int64) + (len(weights.codes) if weights.fraction else 0)
        total = node("Add", total, node.constant("column_sums", columns, np.int64))
    return node("Mul", node("Cast", total, to=TensorProto.FLOAT), node.constant("quarter", 0.25))


def _array(tensor: Any) -> Array:
    return view(tensor.cpu(), "a weight")[0]


def _quantize_weights(layer: Any) -> train.QTensor:
    """Codes [summed axes..., outputs] and steps [groups, outputs], where a whole column may be the one group."""
    config, is_convolution = layer.config.fwd.rhs, isinstance(layer, _Convolution)
    weight = layer.weight.detach()
    kernel = (
        kernel_of(weight, layer.groups, layer.transposed) if is_convolution else weight.movedim(layer._summed_axis, 0)
    )
    if stored := config.preprocess(None) if config.preprocess else None:
        codes = stored.codes if is_convolution else stored.codes.movedim(layer._summed_axis, 0)
        steps = _array(stored.steps).reshape(-1, kernel.shape[-1])
        return train.QTensor(_array(codes).reshape(kernel.shape), steps, stored.fraction)
    values = _array(kernel).reshape(-1, kernel.shape[-1])
    size = len(values) if is_convolution else layer.config.group_size or len(values)
    groups = np.pad(values, [(0, -len(values) % size), (0, 0)]).reshape(-1, size, kernel.shape[-1])
    q = train.quantize(groups, dataclasses.replace(config, calib_shared_axes=[1], noise=None))
    codes = q.codes.reshape(-1, kernel.shape[-1])[: len(values)].reshape(kernel.shape)
    return train.QTensor(codes, q.steps[:, 0], q.fraction)


def _has_packed_weights(layer: Any, weights: train.QTensor) -> bool:
    """Groups need MatMulNBits. So do narrow weights beside floats, or they would be served as floats too."""
    fwd = layer.config.fwd
    is_narrow = weights.codes.dtype == np.int8 and fwd.rhs.bits <= 4
    return weights.codes.ndim == 2 and bool(
        layer.config.group_size or (is_narrow and fwd.lhs.bits is None and not fwd.lhs.use_fake_quant)
    )


@dataclasses.dataclass(frozen=True)
class _Packed:
    """MatMulNBits' weights. Without groups, the scales are 1."""

    codes: str
    scales: str
    zero: float
    blocks: int
    block_size: int
    bits: int


def _pack(node: Writer, layer: Any, weights: train.QTensor) -> _Packed:
    if not np.isfinite(weights.steps).all():
        raise InvalidError(f"layer {node.layer!r} has weights that are NaN or infinite")
    depth, columns = weights.codes.shape
    size = layer.config.group_size or min(max(1 << (depth - 1).bit_length(), 16), 128)
    bits = next(width for width in (2, 4, 8) if layer.config.fwd.rhs.bits <= width)
    fields = np.pad(weights.codes.T, [(0, 0), (0, -depth % size)]).view(np.uint8) + np.uint8(1 << bits - 1)
    fields = fields.reshape(columns, -1, size * bits // 8, 8 // bits)
    codes = sum(fields[..., i] << np.uint8(i * bits) for i in range(8 // bits))
    scales = weights.steps.T if layer.config.group_size else np.ones(fields.shape[:2])
    names = node.constant("codes", codes, np.uint8), node.constant("scales", scales)
    return _Packed(*names, (1 << bits - 1) - weights.fraction, fields.shape[1], size, bits)


def _multiply_packed(node: Writer, x: str, layer: Any, weights: train.QTensor, bias: str = "") -> str:
    packed, (depth, columns) = _pack(node, layer, weights), weights.codes.shape
    zeros = node.constant("zeros", np.full((columns, packed.blocks), packed.zero)) if weights.fraction else ""
    inputs = [x, packed.codes, packed.scales, zeros, "", bias]
    while not inputs[-1]:
        inputs.pop()
    sizes = {"K": depth, "N": columns, "bits": packed.bits, "block_size": packed.block_size}
    return node("MatMulNBits", *inputs, domain=MICROSOFT, accuracy_level=4 if layer.config.fwd.lhs.bits else 0, **sizes)


def _weight_codes(node: Writer, layer: Any, weights: train.QTensor, is_tied: bool) -> str:
    codes = weights.codes
    if isinstance(layer, _Convolution):
        codes = weight_of(torch.from_numpy(codes.copy()), layer.groups, layer.transposed).numpy()
    if is_tied:  # as the table lies
        return node("Transpose", node.constant("codes", codes.T, codes.dtype), perm=[1, 0])
    return node.constant("codes", codes, codes.dtype)


def _steps_of_weights(node: Writer, layer: Any, weights: train.QTensor) -> str:
    """They broadcast over the result of `_weight_codes`."""
    if not isinstance(layer, _Convolution):
        return node.constant("weight_steps", weights.steps)
    steps = np.tile(weights.steps, [*[1] * (weights.codes.ndim - 2), weights.codes.shape[-2], 1])
    return node.constant("weight_steps", weight_of(torch.from_numpy(steps), layer.groups, layer.transposed).numpy())


def _with_half(node: Writer, codes: str, has_halves: bool) -> str:
    return node("Add", codes, node.constant("half", 0.5)) if has_halves else codes


def _integer_sums(node: Writer, op: str, codes: str, w: str, window: dict[str, Any]) -> str:
    """In int32; or for ConvTranspose, of which ONNX has no integer form, as float32."""
    codes = node("Cast", codes, to=TensorProto.INT8)
    if op != "ConvTranspose":
        return node(f"{op}Integer", codes, w, **window)
    return node(op, *(node("DequantizeLinear", each, node.constant("one", 1)) for each in (codes, w)), **window)


def write_layer(node: Writer, x: str, layer: Any, is_tied: bool, **window: Any) -> None:
    """The last node gives the output. `window` has the attributes that are not the layer's, but the call's."""
    fwd, weights = layer.config.fwd, _quantize_weights(layer)
    op, axes, by_channel = "MatMul", [-1], [-1]
    if isinstance(layer, _Convolution):
        count = len(layer.kernel_size)
        op, axes, by_channel = (
            "ConvTranspose" if layer.transposed else "Conv",
            [*range(1, count + 2)],
            [-1] + [1] * count,
        )
        window |= layer._window()
    bias = "" if layer.bias is None else node.constant("bias", _array(layer.bias).reshape(by_channel))
    if op == "MatMul" and layer.config.group_size:
        _multiply_packed(node, x, layer, weights, bias)
        return
    codes, steps = _whole_codes(node, x, fwd.lhs, axes)
    # As in training, a step is NaN unless all its values are finite. ReduceMax and Cast promise nothing for those.
    steps = node("Add", steps, node("ReduceSum", node("Sub", x, x), node.constant("axes", axes, np.int64)))
    has_halves = fwd.lhs.bits is not None and fwd.lhs.round and not fwd.lhs.preserve_zero
    any_halves = has_halves or weights.fraction != 0
    are_bytes = weights.codes.dtype == np.int8 and Format(fwd._flat(), 0).codes_type() == TYPES["int8"]
    is_fake = fwd.lhs.use_fake_quant

    if _has_packed_weights(layer, weights):
        y = _multiply_packed(node, x, layer, weights)
    elif are_bytes and not is_fake and not (any_halves and window):
        if weights.codes.size // weights.steps.size >= 2**17:
            raise UnsupportedError(f"layer {node.layer!r} sums more products than ONNX's int32 is sure to hold")
        y = _integer_sums(node, op, codes, _weight_codes(node, layer, weights, is_tied), window)
        y = (
            _sum_with_halves(node, codes, y, has_halves, weights)
            if any_halves
            else node("Cast", y, to=TensorProto.FLOAT)
        )
    else:
        w = node("Cast", _weight_codes(node, layer, weights, is_tied), to=TensorProto.FLOAT)
        codes, w = _with_half(node, codes, has_halves), _with_half(node, w, weights.fraction != 0)
        if is_fake:
            codes, w = node("Mul", codes, steps), node("Mul", w, _steps_of_weights(node, layer, weights))
        y = node(op, codes, w, **window)
    if fwd.dg_accumulator_dtype in ("float16", "bfloat16"):
        y = node("Cast", node("Cast", y, to=TYPES[fwd.dg_accumulator_dtype]), to=TensorProto.FLOAT)
    if not is_fake:
        y = node("Mul", y, steps)
    if fwd.rhs.bits is not None and not is_fake:
        y = node("Mul", y, node.constant("weight_steps", weights.steps.reshape(by_channel)))
    if bias:
        node("Add", y, bias)


def _unpack_rows(node: Writer, ids: str, packed: _Packed, width: int) -> str:
    """Only the rows that are taken are unpacked. `ids` has one axis."""
    last = node.constant("last_axis", [-1], np.int64)
    shifts = node.constant("shifts", np.arange(0, 8, packed.bits), np.uint8)
    fields = node("BitShift", node("Unsqueeze", node("Gather", packed.codes, ids), last), shifts, direction="RIGHT")
    fields = node("BitwiseAnd", fields, node.constant("mask", (1 << packed.bits) - 1, np.uint8))
    codes = node("Sub", node("Cast", fields, to=TensorProto.FLOAT), node.constant("zero_point", packed.zero))
    scales = node("Unsqueeze", node("Gather", packed.scales, ids), node.constant("last_axes", [-2, -1], np.int64))
    rows = node("Flatten", node("Mul", codes, scales))
    return node("Slice", rows, node.constant("start", [0], np.int64), node.constant("width", [width], np.int64), last)


def write_embedding(node: Writer, ids: str, head: Any) -> None:
    """The rows of a head's rounded weights. `node` has the head's name, and so shares its constants."""
    weights = _quantize_weights(head)
    width = len(weights.codes)
    listed = node("Reshape", ids, node.constant("last_axis", [-1], np.int64))
    if _has_packed_weights(head, weights):
        rows = _unpack_rows(node, listed, _pack(node, head, weights), width)
    else:
        rows = node("Gather", node.constant("codes", weights.codes.T, weights.codes.dtype), listed)
        rows = _with_half(node, node("Cast", rows, to=TensorProto.FLOAT), weights.fraction != 0)
    if not head.config.group_size:
        rows = node("Mul", rows, node("Gather", node.constant("row_steps", weights.steps.T), listed))
    node("Reshape", rows, node("Concat", node("Shape", ids), node.constant("width", [width], np.int64), axis=0))
