"""Small ONNX models from text, and ways to run them."""

import os
import re

import numpy as np
import onnx
from onnx import helper, numpy_helper

import exint

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def build(nodes, inputs, constants=None, *, outputs=("y",), opset=21):
    """`nodes` is ONNX text in which Q and DQ are short names; the arrays in `inputs` give their types and ranks."""
    nodes = re.sub(r"\bQ\b", "QuantizeLinear", re.sub(r"\bDQ\b", "DequantizeLinear", nodes))
    graph = helper.make_graph(
        onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
            for name, array in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [constant(name, value) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def constant(name, value):
    """A Python float becomes float32, and an int or a list of them int64."""
    array = np.asarray(value)
    is_python_float = array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
    return numpy_helper.from_array(array.astype(np.float32) if is_python_float else array, name)


def load(model, **options):
    return exint.InferenceSession(model.SerializeToString(), **options)


def run(model, inputs, **options):
    return load(model, **options).run(None, inputs)


def with_unsigned_weights(model):
    """The same sums from uint8 weights. Without VNNI, ONNX Runtime saturates those of uint8 codes by int8 weights."""
    model = onnx.load_from_string(model.SerializeToString())
    graph = model.graph
    signed = {t.name: t for t in graph.initializer if t.data_type == onnx.TensorProto.INT8}
    for node in graph.node:
        if node.op_type == "Transpose" and node.input[0] in signed:  # of a tied table
            signed[node.output[0]] = constant("", numpy_helper.to_array(signed[node.input[0]]).T)
    dynamic = {node.output[0] for node in graph.node if node.op_type == "DynamicQuantizeLinear"}
    for node in graph.node:
        if node.op_type in ("MatMulInteger", "ConvInteger") and node.input[0] in dynamic and node.input[1] in signed:
            node.input.extend([""] * (4 - len(node.input)))
            for index in (1, 3):
                codes = numpy_helper.to_array(signed[node.input[index]]) if node.input[index] else np.int8(0)
                node.input[index] = f"{node.output[0]} unsigned {index}"
                graph.initializer.append(constant(node.input[index], (codes.astype(np.int16) + 128).astype(np.uint8)))
    return model


def run_peer(model, inputs):
    """ONNX Runtime, running each operator as it is written, and without saturating its sums."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(with_unsigned_weights(model).SerializeToString(), options).run(None, inputs)


def step_names(model, inputs, **options):
    return [step.op for step in load(model, **options).steps(inputs)]


def assert_same(got, want, tolerance=0):
    """The same types and shapes, and values within `tolerance`: codes for integers, else relative and absolute."""
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for a, b in zip(got, want, strict=True):
        if not tolerance:
            np.testing.assert_array_equal(a, b)
        else:
            relative = tolerance if a.dtype.kind == "f" else 0
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), rtol=relative, atol=tolerance)


def sample(shape, dtype=np.float32, seed=0):
    """Seeded values: floats around 0, any 8-bit code, and small wider integers."""
    rng = np.random.default_rng([seed, *shape])
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(0, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(max(limits.min, -1000), min(limits.max, 1000), shape, endpoint=True), dtype)
