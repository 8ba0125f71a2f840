"""A PyTorch model as a float ONNX graph, whose layers and constants can be traced back to its parameters."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from ...errors import InvalidError, UnsupportedError
from .._onnx import close_fixed_axes
from .._trial import evaluating, with_own_tensors
from .signature import Nest, Signature

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum")


@dataclass
class Capture:
    model: onnx.ModelProto
    results: Nest
    origins: dict[str, str]  # for each value that is a function of parameters alone, the first one's name
    layers: dict[str, str]  # for the name of each product with such weights, its layer's; a layer may run twice


class _Flat(nn.Module):
    def __init__(self, model: nn.Module, signature: Signature) -> None:
        super().__init__()
        self.model, self.signature = model, signature

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return Nest.split(self.signature.call(self.model, tensors), "the model's result")[1]


def _with_room_to_vary(flat: _Flat, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The exporter takes a size of 1 for a constant, so a single sample is doubled if the model takes that."""
    doubled = [torch.cat([x, x]) if x.shape[:1] == (1,) else x for x in inputs]
    if any(x.shape[:1] == (1,) for x in inputs):
        with contextlib.suppress(Exception), torch.no_grad():
            flat(*doubled)
            return doubled
    return inputs


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0]


def _optimize(model: onnxscript.ir.Model, parameters: Collection[str]) -> None:
    """The exporter's usual cleaning up. Meanwhile the parameters pose as inputs, lest it rely on their present values:
    it would make one of two that are equal, and drop a bias of zeros."""
    graph, count = model.graph, len(model.graph.inputs)
    hidden = [(value, value.const_value) for name, value in graph.initializers.items() if name in parameters]
    for value, _ in hidden:
        del graph.initializers[str(value.name)]
        value.const_value = None
        graph.inputs.append(value)
    onnxscript.optimizer.optimize(model)
    while len(graph.inputs) > count:
        graph.inputs.pop()
    for value, contents in hidden:
        value.const_value = contents
        graph.register_initializer(value)


def _respell_global_pools(graph: onnx.GraphProto) -> None:
    """The exporter writes an image's mean as ReduceMean, but it is GlobalAveragePool that engines have in integers."""
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in (*graph.input, *graph.value_info)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "ReduceMean" or len(node.input) < 2 or node.input[1] not in constants:
            continue
        rank, axes = ranks.get(node.input[0], 0), onnx.numpy_helper.to_array(constants[node.input[1]])
        if rank < 4 or sorted(axes.ravel() % rank) != list(range(2, rank)):
            continue
        if any(attribute.name == "keepdims" and not attribute.i for attribute in node.attribute):
            result, node.output[0] = node.output[0], f"{node.output[0]}/pooled"
            graph.node.insert(
                index + 1, onnx.helper.make_node("Flatten", node.output, [result], f"{node.name}_flatten")
            )
        node.op_type = "GlobalAveragePool"
        del node.input[1:], node.attribute[:]


def _find_origins(graph: onnx.GraphProto, parameters: Collection[str]) -> dict[str, str]:
    origins = {name: name.removeprefix("model.") for name in parameters}
    constants = {"", *(tensor.name for tensor in graph.initializer)}
    for node in graph.node:
        if not constants.issuperset(node.input):
            continue
        constants.update(node.output)
        sources = node.input[:1] if node.op_type == "CastLike" else [] if node.op_type == "Shape" else node.input
        if origin := next((origins[value] for value in sources if value in origins), None):
            origins |= dict.fromkeys(node.output, origin)
    return origins


def unused(name: str, taken: Collection[str]) -> str:
    count, found = 1, name
    while found in taken:
        count += 1
        found = f"{name}_{count}"
    return found


def _name_layers(graph: onnx.GraphProto, origins: dict[str, str]) -> dict[str, str]:
    layers: dict[str, str] = {}
    for node in graph.node:
        del node.metadata_props[:]  # the exporter's notes hold the paths of source files
        weights = next((origins[value] for value in node.input[:2] if value in origins), None)
        if node.op_type in PRODUCTS and weights:
            layer = "layer" if weights == "weight" else weights.removesuffix(".weight")
            node.name = unused(layer, layers)
            layers[node.name] = layer
    return layers


def capture(model: nn.Module, signature: Signature, inputs: Sequence[Tensor], axes: Sequence[int]) -> Capture:
    flat = _Flat(model, signature)
    with evaluating(flat):
        try:
            with torch.no_grad():
                result = signature.call(model, inputs)
        except Exception as error:
            raise InvalidError(
                f"the model fails on the first sample, which should be a batch without labels: {error}"
            ) from error
        results, _ = Nest.split(result, "the model's result")
        example = _with_room_to_vary(flat, inputs) if 0 in axes else inputs
        shapes = tuple({axis: torch.export.Dim.AUTO for axis in axes if axis < x.ndim} for x in example)
        try:
            program = torch.onnx.export(
                flat,
                with_own_tensors(tuple(example)),
                input_names=signature.input_names(),
                output_names=results.names("output"),
                opset_version=21,  # the first with 4-bit types
                dynamic_shapes=(shapes,),
                dynamo=True,
                optimize=False,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UnsupportedError(f"PyTorch cannot capture the model as one graph: {_first_cause(error)}") from error
    assert program is not None
    parameters = dict(flat.named_parameters(remove_duplicate=False))
    _optimize(program.model, parameters)
    written = program.model_proto
    close_fixed_axes(written.graph, program.exported_program)
    _respell_global_pools(written.graph)
    origins = _find_origins(written.graph, parameters)
    return Capture(written, results, origins, _name_layers(written.graph, origins))
