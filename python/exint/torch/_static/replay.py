"""The quantized graph once more, in floats that PyTorch can differentiate.

Floats alone would now and then round a code the other way, and drift from what exint computed. So each QuantizeLinear
takes its codes from exint, as does whatever has no gradient: shapes, indices and masks.
"""

from collections.abc import Sequence
from typing import Any

import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

from ..._session import InferenceSession
from ...errors import UnsupportedError
from .graph import Graph
from .operators import OPERATORS, WITHOUT_GRADIENTS
from .rounding import Tensors

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def _attributes(node: NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def _passes_gradients(node: NodeProto, varying: set[str]) -> bool:
    if node.op_type == "Cast" and _attributes(node)["to"] not in _FLOATS:
        return False
    if node.op_type == "QuantizeLinear" or any(attribute.HasField("g") for attribute in node.attribute):
        return True
    return node.op_type not in WITHOUT_GRADIENTS and not varying.isdisjoint(node.input)


def _refuse(node: NodeProto, why: str) -> UnsupportedError:
    return UnsupportedError(f"static training cannot take the {node.op_type} {node.name!r}: {why}")


class Replay:
    def __init__(self, graph: Graph) -> None:
        self.graph, body = graph, graph.skeleton.graph
        self.inputs, self.outputs = [value.name for value in body.input], [value.name for value in body.output]
        constants = {tensor.name: tensor for tensor in body.initializer}
        varying = {value.name for value in body.input if value.type.tensor_type.elem_type == TensorProto.FLOAT}
        varying |= {*graph.floats, *(f"{weights.key}/codes" for weights in graph.weights)}
        varying |= {f"{bias.key}/codes" for weights in graph.weights for bias in weights.biases}
        for node in body.node:
            if node.op_type.startswith(_RANDOM):
                raise _refuse(node, "its numbers differ from run to run")
            if _passes_gradients(node, varying):
                varying.update(node.output)

        self.nodes: list[NodeProto] = []
        needed = varying.intersection(self.outputs)
        for node in reversed(body.node):
            if node.output[0] in varying and not needed.isdisjoint(node.output):
                self._check_node(node, needed)
                self.nodes.insert(0, node)
                needed.update(node.input[:1] if node.op_type in _CONVERSIONS else filter(None, node.input))
        fixed = sorted(needed - varying - set(self.inputs))
        self.constants = {n: torch.tensor(numpy_helper.to_array(constants[n])) for n in fixed if n in constants}
        self.taps = [name for name in fixed if name not in constants]
        self.taps += [node.output[0] for node in self.nodes if node.op_type == "QuantizeLinear"]

    @staticmethod
    def _check_node(node: NodeProto, needed: set[str]) -> None:
        if node.op_type not in (*OPERATORS, *_CONVERSIONS):
            raise _refuse(node, "it has no gradient here")
        if node.op_type != "Split" and not needed.isdisjoint(node.output[1:]):
            raise _refuse(node, "only its first output has a gradient here")

    def _run_node(self, node: NodeProto, values: dict[str, Tensor], tensors: Tensors) -> Sequence[Tensor]:
        """Codes are held as the floats that they stand for."""
        x = values[node.input[0]]
        if node.op_type == "QuantizeLinear":
            return [self.graph.ranges[node.input[1]].reals(tensors, x, values[node.output[0]])]
        if node.op_type == "DequantizeLinear":
            return [x]
        try:
            result = OPERATORS[node.op_type](_attributes(node), *(values[n] if n else None for n in node.input))
        except (TypeError, ValueError, NotImplementedError) as error:
            raise _refuse(node, f"this form of it has no gradient here ({error})") from error
        return [result] if isinstance(result, Tensor) else list(result)

    def run(self, file: bytes, tensors: Tensors, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """All values that have gradients. `file` is the graph, written with those tensors."""
        values = self.constants | self.graph.reals(tensors) | dict(zip(self.inputs, inputs, strict=True))
        session = InferenceSession(file, threads=torch.get_num_threads(), extra_outputs=self.taps)
        feed = {name: x.numpy(force=True) for name, x in zip(self.inputs, inputs, strict=True)}
        values |= zip(self.taps, map(torch.from_numpy, session.run(self.taps, feed)), strict=False)
        for node in self.nodes:
            values |= zip(node.output, self._run_node(node, values, tensors), strict=False)
        return values

    def check(self, file: bytes, tensors: Tensors, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Gradients are of no use unless the floats compute what exint does, which this tries on one batch."""
        with torch.no_grad():
            values = self.run(file, tensors, inputs)
            found = []
            for node in self.nodes:
                if node.op_type == "QuantizeLinear":
                    r = self.graph.ranges[node.input[1]]
                    scale, zero = r.scale_and_zero(tensors)
                    x = values[node.input[0]].clamp((r.low - zero) * scale, (r.high - zero) * scale)
                    found.append((node.input[0], x, values[node.output[0]], scale))
            for name, y in zip(self.outputs, outputs, strict=True):
                if name in values and y.is_floating_point():
                    found.append((name, values[name], y, 0.01 * y.abs().mean() + 1e-6))
        for name, replayed, served, tolerance in found:
            if replayed.shape != served.shape or (replayed - served).abs().mean() > tolerance:
                raise UnsupportedError(f"static training cannot follow the operators that lead up to {name!r}")
