"""A layer's forward pass as ONNX nodes. src/passes/fuse_trained.c knows the integer form, and makes it one step."""

import collections
import dataclasses
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .. import train
from .._arrays import Array
from .._operands import TYPES
from ..errors import FileError, LimitError, UnsupportedError
from ..train._config import Format
from ._layers import Conv2d, Linear
from ._tensors import view

_POWERS_OF_TWO = np.ldexp(np.float32(1), np.arange(-149, 128))


class _Writer:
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


def _scale(node: _Writer, x: str, config: train.Tensor, target: float, axes: list[int]) -> tuple[str, str]:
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


def _whole_codes(node: _Writer, x: str, config: train.Tensor, axes: list[int]) -> tuple[str, str]:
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


def _sum_with_halves(node: _Writer, codes: str, sums: str, has_halves: bool, weights: train.QTensor) -> str:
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


def _quantize_weights(layer: Linear | Conv2d) -> train.QTensor:
    """In ONNX's layout, with steps that broadcast over those codes."""
    values = _array(layer.weight)
    config = layer.config.fwd.rhs
    values, axes = (values.T, [0]) if isinstance(layer, Linear) else (values, [1, 2, 3])
    stored = config.preprocess(None) if config.preprocess else None
    if stored is None:
        return train.quantize(values, dataclasses.replace(config, calib_shared_axes=axes, noise=None))
    codes, steps = _array(stored.codes), _array(stored.steps)
    if isinstance(layer, Linear):
        return train.QTensor(codes.T, steps.reshape(1, -1), stored.fraction)
    return train.QTensor(codes.transpose(3, 2, 0, 1), steps.reshape(-1, 1, 1, 1), stored.fraction)


def _write_layer(node: _Writer, x: str, layer: Linear | Conv2d) -> None:
    fwd, weights = layer.config.fwd, _quantize_weights(layer)
    op, axes, by_channel = "MatMul", [-1], [-1]
    window: dict[str, Any] = {}
    if isinstance(layer, Conv2d):
        op, axes, by_channel, window = "Conv", [1, 2, 3], [-1, 1, 1], layer._window()
    codes, steps = _whole_codes(node, x, fwd.lhs, axes)
    # As in training, a step is NaN unless all its values are finite. ReduceMax and Cast promise nothing for those.
    steps = node("Add", steps, node("ReduceSum", node("Sub", x, x), node.constant("axes", axes, np.int64)))
    w = node.constant("codes", weights.codes, weights.codes.dtype)
    has_halves = fwd.lhs.bits is not None and fwd.lhs.round and not fwd.lhs.preserve_zero
    any_halves = has_halves or weights.fraction != 0
    are_bytes = weights.codes.dtype == np.int8 and Format(fwd._flat(), 0).codes_type() == TYPES["int8"]
    is_fake = fwd.lhs.use_fake_quant

    if are_bytes and not is_fake and not (any_halves and window):
        if weights.codes.size // weights.steps.size >= 2**17:
            raise UnsupportedError(f"layer {node.layer!r} sums more products than ONNX's int32 is sure to hold")
        y = node(f"{op}Integer", node("Cast", codes, to=TensorProto.INT8), w, **window)
        y = (
            _sum_with_halves(node, codes, y, has_halves, weights)
            if any_halves
            else node("Cast", y, to=TensorProto.FLOAT)
        )
    else:
        w = node("Cast", w, to=TensorProto.FLOAT)
        w = node("Add", w, node.constant("half", 0.5)) if weights.fraction else w
        codes = node("Add", codes, node.constant("half", 0.5)) if has_halves else codes
        if is_fake:
            codes = node("Mul", codes, steps)
            w = node("Mul", w, node.constant("weight_steps", weights.steps))
        y = node(op, codes, w, **window)
    if fwd.dg_accumulator_dtype in ("float16", "bfloat16"):
        y = node("Cast", node("Cast", y, to=TYPES[fwd.dg_accumulator_dtype]), to=TensorProto.FLOAT)
    if not is_fake:
        y = node("Mul", y, steps)
    if fwd.rhs.bits is not None and not is_fake:
        y = node("Mul", y, node.constant("weight_steps", weights.steps.reshape(by_channel)))
    if layer.bias is not None:
        node("Add", y, node.constant("bias", _array(layer.bias).reshape(by_channel)))


def _spell_out_graph(
    graph: onnx.GraphProto,
    domain: str,
    layers: dict[str, Linear | Conv2d],
    constants: dict[str, TensorProto],
    calls: collections.Counter[str],
) -> None:
    nodes = []
    for old in graph.node:
        for attribute in old.attribute:
            if attribute.HasField("g"):
                _spell_out_graph(attribute.g, domain, layers, constants, calls)
        if old.domain != domain:
            del old.metadata_props[:]  # the exporter's notes hold the paths of source files
            nodes.append(old)
            continue
        name = next(attribute.s.decode() for attribute in old.attribute if attribute.name == "layer")
        calls[name] += 1
        label = name or "layer"
        writer = _Writer(label if calls[name] == 1 else f"{label}/{calls[name]}", label, constants)
        _write_layer(writer, old.input[0], layers[name])
        writer.nodes[-1].output[0] = old.output[0]
        nodes += writer.nodes
    del graph.node[:]
    graph.node.extend(nodes)


def spell_out(model: onnx.ModelProto, domain: str, layers: dict[str, Linear | Conv2d]) -> onnx.ModelProto:
    """Replaces each node of that domain by the layer that it names."""
    constants: dict[str, TensorProto] = {}
    _spell_out_graph(model.graph, domain, layers, constants, collections.Counter())
    model.graph.initializer.extend(constants.values())
    standard = [opset for opset in model.opset_import if opset.domain != domain]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    return model


def name_batch_axis(graph: onnx.GraphProto) -> None:
    """The exporter numbers the axes that may vary."""
    first = [dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim[:1] if dim.dim_param]
    for value in (*graph.input, *graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in first[:1]:
                dim.dim_param = "batch"


def save(model: onnx.ModelProto, path: str) -> None:
    """The file appears whole or not at all."""
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) >= onnx.checker.MAXIMUM_PROTOBUF:
        raise LimitError("the weights take more than the 2 GB that one ONNX file holds")
    temporary = Path(path).with_name(f".exint-{uuid.uuid4().hex}")
    try:
        temporary.write_bytes(model.SerializeToString())
        os.replace(temporary, path)
    except OSError as error:
        raise FileError(f"cannot write '{path}': {error.strerror}") from None
    finally:
        temporary.unlink(missing_ok=True)
