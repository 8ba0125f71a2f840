"""Models with one number or shape pushed to an extreme, in every way. Random mutation comes upon few of these."""

import math

import numpy as np
import onnx
from onnx import numpy_helper

INTEGERS = (0, -1, 32767, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 1e-45, 3e38, math.inf, math.nan)
LONGEST_LIST = 8


def nodes_of(graph):
    """With those of its branches and loops."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def extreme_attributes(model):
    for attribute in (attribute for node in nodes_of(model.graph) for attribute in node.attribute):
        if attribute.type in (attribute.INT, attribute.FLOAT):
            field, values = ("i", INTEGERS) if attribute.type == attribute.INT else ("f", FLOATS)
            old = getattr(attribute, field)
            for value in values:
                setattr(attribute, field, value)
                yield
            setattr(attribute, field, old)
        for index, old in enumerate(attribute.ints[:LONGEST_LIST]):
            for attribute.ints[index] in INTEGERS:
                yield
            attribute.ints[index] = old


def extreme_constants(model):
    for tensor in model.graph.initializer:
        old = numpy_helper.to_array(tensor)
        if old.size > LONGEST_LIST or old.dtype not in (np.int32, np.int64, np.float32):
            continue
        for index in [0, -1, slice(None)] if old.size > 1 else [slice(None)]:
            for value in FLOATS if old.dtype == np.float32 else INTEGERS:
                new = old.copy()
                new.flat[index] = value if old.dtype != np.int32 else np.clip(value, -(2**31), 2**31 - 1)
                tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
                yield
        tensor.CopyFrom(numpy_helper.from_array(old, tensor.name))


def extreme_shapes(model):
    """An empty tensor costs nothing, however long its other axes are. Axes of one size change together."""
    dims = [dim for port in model.graph.input for dim in port.type.tensor_type.shape.dim]
    old = [dim.dim_value for dim in dims]
    changes = [{i: size} for i in range(len(dims)) for size in (0, 1)]
    changes += [{i: 0, j: 2**26} for i in range(len(dims)) for j in range(len(dims)) if i != j and len(dims) <= 5]
    changes += [{i: 0 for i, other in enumerate(old) if other == size} for size in sorted(set(old))]
    for change in [*changes, {}]:
        for i, dim in enumerate(dims):
            dim.dim_value = change.get(i, old[i])
        yield


def misfit_constants(model):
    for tensor in model.graph.initializer:
        old = numpy_helper.to_array(tensor)
        misfits = [old[None], old.ravel(), old.ravel()[:1], old.ravel()[:0], old.T]
        for axis in range(old.ndim):
            misfits += [old.take(range(size), axis) for size in {0, max(old.shape[axis] - 1, 0)}]
        for new in [*misfits, old]:
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
            yield


def misfit_operands(model):
    """Each input is left out, or is the node's first; each list is a number shorter or longer; a rank changes."""
    for node in nodes_of(model.graph):
        for index, old in enumerate(node.input):
            for name in ("", node.input[0]):
                node.input[index] = name
                yield
            node.input[index] = old
        for numbers in (attribute.ints for attribute in node.attribute if attribute.ints):
            old = list(numbers)
            for numbers[:] in (old[1:], [*old, 1], old):
                yield
    for dims in (port.type.tensor_type.shape.dim for port in model.graph.input):
        old = [dim.dim_value for dim in dims]
        for sizes in ([], old[1:], [1, *old], ([1] * 8 + old)[-8:], old):
            del dims[:]
            dims.extend(onnx.TensorShapeProto.Dimension(dim_value=size) for size in sizes)
            yield


def extremes(models):
    """Those of the smallest model that has each operator with each set of attributes."""
    seen = set()
    for data in sorted(models, key=len):
        model = onnx.load_from_string(data)
        is_quantized = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
        kinds = {(n.op_type, len(n.input), is_quantized, *(a.name for a in n.attribute)) for n in model.graph.node}
        if kinds <= seen or any(tensor.external_data for tensor in model.graph.initializer):
            continue
        seen |= kinds
        if not any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute):
            read = {name for node in model.graph.node for name in node.input}
            used = [tensor for tensor in model.graph.initializer if tensor.name in read]
            del model.graph.initializer[:]
            model.graph.initializer.extend(used)
        for change in (extreme_attributes, extreme_constants, extreme_shapes, misfit_constants, misfit_operands):
            for _ in change(model):
                yield model.SerializeToString()
