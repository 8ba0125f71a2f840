"""From the file that PyTorch's exporter writes to the one that is served."""

import collections
import operator
import os
import re
import uuid
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from ..errors import FileError, LimitError
from ._embedding import Embedding
from ._onnx_layers import MICROSOFT, Writer, write_embedding, write_layer


class _Speller:
    def __init__(self, domain: str, layers: dict[str, Any]) -> None:
        self.domain, self.layers = domain, layers
        self.labels = {layer: name or "layer" for name, layer in layers.items()}
        self.heads = {layer.head for layer in layers.values() if isinstance(layer, Embedding)}
        self.constants: dict[str, TensorProto] = {}
        self.calls: collections.Counter[Any] = collections.Counter()
        self.domains: set[str] = set()

    def _nodes_for(self, placeholder: onnx.NodeProto) -> list[onnx.NodeProto]:
        attributes = {each.name: helper.get_attribute_value(each) for each in placeholder.attribute}
        layer = self.layers[attributes.pop("layer").decode()]
        self.calls[layer] += 1
        label = self.labels[layer]
        prefix = label if self.calls[layer] == 1 else f"{label}/{self.calls[layer]}"
        if isinstance(layer, Embedding):
            writer = Writer(prefix, self.labels[layer.head], self.constants)
            write_embedding(writer, placeholder.input[0], layer.head)
        else:
            writer = Writer(prefix, label, self.constants)
            write_layer(writer, placeholder.input[0], layer, layer in self.heads, **attributes)
        writer.nodes[-1].output[0] = placeholder.output[0]
        self.domains |= {node.domain for node in writer.nodes}
        return writer.nodes

    def spell_out(self, graph: onnx.GraphProto) -> None:
        nodes: list[onnx.NodeProto] = []
        for old in graph.node:
            for attribute in old.attribute:
                if attribute.HasField("g"):
                    self.spell_out(attribute.g)
            del old.metadata_props[:]  # the exporter's notes hold the paths of source files
            nodes += self._nodes_for(old) if old.domain == self.domain else [old]
        del graph.node[:]
        graph.node.extend(nodes)


def spell_out(model: onnx.ModelProto, domain: str, layers: dict[str, Any]) -> onnx.ModelProto:
    """Replaces each node of that domain by the layer that it names."""
    speller = _Speller(domain, layers)
    speller.spell_out(model.graph)
    model.graph.initializer.extend(speller.constants.values())
    opsets = {opset.domain: opset.version for opset in model.opset_import if opset.domain != domain}
    opsets |= dict.fromkeys(speller.domains & {MICROSOFT}, 1)
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
    return model


def round_normalization_as_pytorch(graph: onnx.GraphProto) -> None:
    """Every engine makes BatchNormalization x * factor + offset, but each rounds those two in its own way, and a last
    bit flips later codes. So the file gets PyTorch's own two, with a mean of 0 and a variance of 1."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    replaced: set[str] = set()
    for node in graph.node:
        if node.op_type != "BatchNormalization" or not set(node.input[1:]) <= constants.keys():
            continue
        scale, bias, mean, variance = (torch.tensor(numpy_helper.to_array(constants[name])) for name in node.input[1:])
        epsilon = next((each.f for each in node.attribute if each.name == "epsilon"), 1e-5)
        zeros, ones = torch.zeros_like(scale), torch.ones_like(scale)
        factor = torch.nn.functional.batch_norm(ones[None], zeros, variance, scale, zeros, eps=epsilon)[0]
        offset = torch.nn.functional.batch_norm(zeros[None], mean, variance, scale, bias, eps=epsilon)[0]
        replaced.update(node.input[1:])
        for i, (name, term) in enumerate({"factor": factor, "offset": offset, "mean": zeros, "variance": ones}.items()):
            node.input[1 + i] = f"{node.output[0]}/{name}"
            graph.initializer.append(numpy_helper.from_array(term.numpy(), node.input[1 + i]))
        del node.attribute[:]
        node.attribute.append(helper.make_attribute("epsilon", 2.0**-100))  # 1 + epsilon is 1
    unused = replaced - _names_read(graph)
    for values in graph.initializer, graph.value_info:
        for i in reversed([i for i, value in enumerate(values) if value.name in unused]):
            del values[i]


def _names_read(graph: onnx.GraphProto) -> set[str]:
    inner = (_names_read(each.g) for node in graph.node for each in node.attribute if each.HasField("g"))
    return {value.name for value in graph.output}.union(*(node.input for node in graph.node), *inner)


def close_fixed_axes(graph: onnx.GraphProto, program: torch.export.ExportedProgram) -> None:
    """Gives its size to each axis, other than a batch's, that the model fixes. The exporter leaves those open, and
    drops its own assertions of them."""
    fixed = {str(symbol) for symbol, bounds in program.range_constraints.items() if bounds.lower == bounds.upper}
    for node in program.graph.nodes:  # as after Flatten, where only a product of sizes is asserted
        if node.target is operator.eq and not node.users and isinstance(node.meta.get("val"), torch.SymBool):
            claim, holds = node.meta["val"].node.expr, node.meta["val"].node.hint
            is_about_a_size = claim.is_Equality and claim.rhs.is_Integer and claim.lhs.is_polynomial()
            if holds and is_about_a_size and claim.rhs > 1:  # PyTorch compares with 0 and 1 for its own ends
                fixed.update(map(str, claim.free_symbols))
    shapes = [x.shape for node in program.graph.find_nodes(op="placeholder") if torch.is_tensor(x := node.meta["val"])]
    fixed -= {str(shape[0]) for shape in shapes if shape}
    sizes = {str(size): size.node.hint for shape in shapes for size in shape if str(size) in fixed}
    for value in (*graph.input, *graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]


def name_batch_axis(graph: onnx.GraphProto) -> None:
    """The exporter numbers the axes that may vary. The first becomes "batch", and the next ones are lengths."""
    shapes = [(value.name, value.type.tensor_type.shape.dim) for value in graph.input]
    names = dict.fromkeys([dim.dim_param for _, dims in shapes for dim in dims[:1] if dim.dim_param][:1], "batch")
    for value_name, dims in shapes:
        is_past = value_name.startswith("past_key_values.")
        for axis, symbol in enumerate(dim.dim_param for dim in dims):
            if not symbol.isidentifier() or symbol in names:
                continue
            if axis == 0 and (is_past or value_name == "attention_mask"):
                names[symbol] = "batch"
            elif axis > 0 and (is_past or "sequence" not in names.values()):
                names[symbol] = "past_sequence" if is_past else "sequence"
    for value in (*graph.input, *graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), dim.dim_param)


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
