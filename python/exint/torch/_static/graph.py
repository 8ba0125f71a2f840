"""A quantized file with gaps where its learned tensors go, and filling those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor

from ...errors import InvalidError
from .capture import unused
from .rounding import Range, Tensors, Weights


def _initializer(name: str, tensor: Tensor) -> TensorProto:
    return numpy_helper.from_array(tensor.detach().numpy(), name)


def _nibbles(name: str, codes: Tensor) -> TensorProto:
    flat = np.append(codes.numpy().ravel(), np.int8(0)).view(np.uint8)
    pairs = flat[:-1:2] & 15 | flat[1::2] << 4
    return TensorProto(name=name, data_type=TensorProto.INT4, dims=codes.shape, raw_data=pairs.tobytes())


def _vector_or_scalar(scale: Tensor) -> Tensor:
    return scale.flatten().squeeze(0)


@dataclass
class Graph:
    """The gaps are named after the tensors' keys: KEY/codes, KEY/scale and KEY/zero_point."""

    skeleton: onnx.ModelProto
    ranges: dict[str, Range] = field(default_factory=dict)  # by the names of their scales
    weights: list[Weights] = field(default_factory=list)
    floats: dict[str, str] = field(default_factory=dict)  # the keys of other constants, by their names in the file

    def _initializers(self, tensors: Tensors) -> Iterator[TensorProto]:
        for name, key in self.floats.items():
            yield _initializer(name, tensors[key])
        for r in self.ranges.values():
            scale, zero = r.scale_and_zero(tensors)
            yield _initializer(f"{r.key}/scale", scale)
            yield _initializer(f"{r.key}/zero_point", zero.to(torch.int8 if r.low else torch.uint8))
        for weights in self.weights:
            scale = weights.scale(tensors)
            write = _nibbles if weights.bits(tensors) <= 4 else _initializer
            yield write(f"{weights.key}/codes", weights.codes(tensors, scale))
            yield _initializer(f"{weights.key}/scale", _vector_or_scalar(scale))
            yield write(f"{weights.key}/zero_point", torch.zeros_like(_vector_or_scalar(scale), dtype=torch.int8))
            for bias in weights.biases:
                steps = bias.scale(tensors, scale)
                yield _initializer(f"{bias.key}/codes", bias.codes(tensors, steps))
                yield _initializer(f"{bias.key}/scale", _vector_or_scalar(steps))

    def write(self, tensors: Tensors) -> onnx.ModelProto:
        for key, tensor in tensors.items():
            if key not in self.floats.values() and not tensor.sum().isfinite():
                raise InvalidError(f"{key} is infinite or NaN, and has no codes; is the learning rate too high?")
        model = onnx.ModelProto()
        model.CopyFrom(self.skeleton)
        with torch.no_grad():
            model.graph.initializer.extend(self._initializers(tensors))
        return model

    def reals(self, tensors: Tensors) -> dict[str, Tensor]:
        """What the learned constants stand for, by the names of their codes or floats, with gradients."""
        found = {name: tensors[key] for name, key in self.floats.items()}
        for weights in self.weights:
            scale = weights.scale(tensors)
            found[f"{weights.key}/codes"] = weights.reals(tensors, scale, weights.codes(tensors, scale))
            for bias in weights.biases:
                steps = bias.scale(tensors, scale)
                found[f"{bias.key}/codes"] = bias.reals(tensors, steps, bias.codes(tensors, steps))
        return found

    @staticmethod
    def rename_ports(graph: onnx.GraphProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Gives the first inputs and outputs those names. An inner value that has one of them gets another."""
        names: dict[str, str] = {}
        for ports, given, what in (graph.input, inputs, "input"), (graph.output, outputs, "output"):
            if len(given) > len(ports):
                raise InvalidError(f"{what}_names has {len(given)} names, but the model has {len(ports)} {what}s")
            names |= {
                port.name: name
                for port, name in zip(ports, [*given, *(p.name for p in ports[len(given) :])], strict=True)
            }
        wanted = set(names.values())
        if len(wanted) < len(names):
            raise InvalidError(f"the inputs and outputs would be named {list(names.values())}; expected distinct names")
        taken = wanted | {value for node in graph.node for value in (*node.input, *node.output)}
        names = {name: unused(name, taken) for name in wanted} | names
        for named in (*graph.input, *graph.output, *graph.initializer):
            named.name = names.get(named.name, named.name)
        for values in (values for node in graph.node for values in (node.input, node.output)):
            values[:] = [names.get(value, value) for value in values]
