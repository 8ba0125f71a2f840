"""Taking what can be learned out of the quantizer's file: ranges, weights, biases and the model's float parameters."""

import collections
import warnings
from collections.abc import Callable, Collection

import onnx
import torch
from onnx import NodeProto, TensorProto, numpy_helper
from torch import Tensor, nn

from ...errors import UnsupportedError
from .capture import PRODUCTS, Capture, unused
from .graph import Graph
from .rounding import Bias, Range, Weights

_CODES = {TensorProto.UINT8: (0, 255), TensorProto.INT8: (-128, 127)}


def _rewire(node: NodeProto, *inputs: str) -> None:
    del node.input[:]
    node.input.extend(inputs)


class Parts:
    """Leaves `graph` with gaps, and in `tensors` what fills them. Those that are learned are Parameters."""

    def __init__(
        self, quantized: onnx.ModelProto, captured: Capture, frozen: Collection[str], bits_of: Callable[[str], int]
    ) -> None:
        self.graph = Graph(quantized)
        self.tensors: dict[str, Tensor] = {}
        self._captured, self._frozen, self._bits_of = captured, frozen, bits_of
        nodes = list(quantized.graph.node)
        self._constants = {tensor.name: tensor for tensor in quantized.graph.initializer}
        self._writers = {value: node for node in nodes for value in node.output}
        self._readers: dict[str, list[NodeProto]] = collections.defaultdict(list)
        for node in nodes:
            for value in node.input:
                self._readers[value].append(node)
        self._keys: set[str] = set()
        self._ranges: dict[str, Range] = {}  # by the quantizer's names for scales: tensors that share one go on so
        self._weights: dict[tuple[str, str], Weights] = {}  # by its names for codes and scales

        for node in nodes:
            if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
                self._take_ranges(node)
            if node.op_type in PRODUCTS and len(node.input) > 1:
                self._take_weights(node)
        for node in nodes:
            self._take_floats(node)
        self._drop_taken(nodes)

    def _new_key(self, name: str) -> str:
        key = unused(name, self._keys)
        self._keys.add(key)
        return key

    def _constant(self, name: str) -> Tensor:
        return torch.tensor(numpy_helper.to_array(self._constants[name]))

    def _dequantizer(self, value: str) -> NodeProto | None:
        writer = self._writers.get(value)
        return writer if writer and writer.op_type == "DequantizeLinear" else None

    def _new_range(self, name: str, scale: str, zero: str) -> Range:
        codes = _CODES.get(self._constants[zero].data_type)
        if codes is None or self._constants[scale].dims:
            raise UnsupportedError(f"{name} cannot be learned: only those of whole tensors in 8 bits can")
        made = Range(self._new_key(name), *codes)
        self.tensors[f"{made.key}.log_gain"] = nn.Parameter(torch.zeros(2))
        self.tensors[f"{made.key}.initial_scale"] = self._constant(scale)
        self.tensors[f"{made.key}.initial_zero_point"] = self._constant(zero).int()
        return self.graph.ranges.setdefault(f"{made.key}/scale", made)

    def _take_ranges(self, reader: NodeProto) -> None:
        """A range is named after the first node that reads its codes."""
        for place, value in enumerate(reader.input):
            dequantizer = self._dequantizer(value)
            if dequantizer is None or dequantizer.input[0] not in self._writers:
                continue
            for node in self._writers[dequantizer.input[0]], dequantizer:
                data, scale, zero = node.input
                if scale in self.graph.ranges:
                    continue
                if scale not in self._ranges:
                    self._ranges[scale] = self._new_range(f"{reader.name}.input{place or ''}_range", scale, zero)
                _rewire(node, data, *(f"{self._ranges[scale].key}/{part}" for part in ("scale", "zero_point")))

    def _is_learned(self, product: NodeProto) -> bool:
        layer = self._captured.layers.get(product.name)
        return layer is not None and not any(name in self._frozen for name in (layer, f"{layer}.weight"))

    def _new_weights(self, product: NodeProto, dequantizer: NodeProto) -> Weights:
        codes, scale = map(self._constant, dequantizer.input[:2])
        shape = [1] * codes.ndim
        shape[next((a.i for a in dequantizer.attribute if a.name == "axis"), 1)] = scale.numel()
        scale, is_learned = scale.view(shape), self._is_learned(product)
        made, bits = Weights(self._new_key(f"{product.name}.weight")), self._bits_of(product.name)
        self.tensors[made.key] = nn.Parameter(codes * scale, is_learned)
        self.tensors[f"{made.key}_log_gain"] = nn.Parameter(torch.zeros(shape), is_learned)
        self.tensors[f"{made.key}_bits"] = torch.tensor(bits)
        self.tensors[f"{made.key}_initial_scale"] = scale if bits == 8 else made.fit_scale(self.tensors, scale.shape)
        self.graph.weights.append(made)
        return made

    def _take_weights(self, product: NodeProto) -> None:
        """They start from the quantizer's codes, and so keep all that it has folded into them or corrected."""
        dequantizer = self._dequantizer(product.input[1])
        if dequantizer is None or dequantizer.input[0] not in self._constants:
            return
        codes, scale, *_ = dequantizer.input
        if any(reader.op_type != "DequantizeLinear" for reader in self._readers[codes]):  # a table's, too
            return
        if (codes, scale) not in self._weights:
            self._weights[codes, scale] = self._new_weights(product, dequantizer)
        weights = self._weights[codes, scale]
        _rewire(dequantizer, *(f"{weights.key}/{part}" for part in ("codes", "scale", "zero_point")))
        self._take_bias(product, weights)

    def _take_bias(self, product: NodeProto, weights: Weights) -> None:
        adders = [node for node in self._readers[product.output[0]] if node.op_type == "Add"]
        terms = [value for node in adders for value in node.input] if product.op_type == "MatMul" else product.input[2:]
        source = self._dequantizer(product.input[0])
        for dequantizer in filter(None, map(self._dequantizer, terms)):
            codes = self._constants.get(dequantizer.input[0])
            if source is None or codes is None or codes.data_type != TensorProto.INT32:
                continue
            bias = Bias(self._new_key(f"{product.name}.bias"), self.graph.ranges[source.input[1]])
            values = self._constant(codes.name).double() * self._constant(dequantizer.input[1])
            self.tensors[bias.key] = nn.Parameter(values.float(), self._is_learned(product))
            weights.biases.append(bias)
            _rewire(dequantizer, f"{bias.key}/codes", f"{bias.key}/scale")

    def _take_floats(self, node: NodeProto) -> None:
        """Those that come from parameters, and the weights of layers that stay in float."""
        for place, name in enumerate(node.input):
            constant, origin = self._constants.get(name), self._captured.origins.get(name)
            if constant is None or constant.data_type != TensorProto.FLOAT or name in self.graph.floats:
                continue
            if node.name in self._captured.layers and place > 0:
                key, is_learned = f"{node.name}.{'bias' if place == 2 else 'weight'}", self._is_learned(node)
            elif origin:
                key, is_learned = origin, origin not in self._frozen
            else:
                continue
            key = self.graph.floats[name] = self._new_key(key)
            self.tensors[key] = nn.Parameter(self._constant(name), is_learned)

    def _drop_taken(self, nodes: list[NodeProto]) -> None:
        graph = self.graph.skeleton.graph
        read = {value for node in nodes for value in node.input} | {output.name for output in graph.output}
        for index in reversed(range(len(graph.initializer))):
            tensor = graph.initializer[index]
            if tensor.name not in read or tensor.name in self.graph.floats:
                del graph.initializer[index]
            elif tensor.data_type in _CODES and len(tensor.dims) > 1 and "_quantized" in tensor.name:
                name = tensor.name.removeprefix("model.").partition("_quantized")[0]
                warnings.warn(f"{name} is a table in int8, and is not trained", stacklevel=5)
