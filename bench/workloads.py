"""The models and inputs that are timed. Each file is built once, when first needed."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from . import architectures, measure, photos, transformers
from .engines import Array, Case, reference_outputs
from .resnet import make_model, resnet

LARGEST_BATCH = 32
CALIBRATION_IMAGES = 40
STATISTICS_IMAGES = 10  # for the BatchNorm of an untrained network


@dataclass(frozen=True)
class Network:
    file: str | None = None  # among the shared models; None: one of timm's ResNets
    size: int = 224
    prepare: Callable[[Array], Array] = photos.imagenet
    of_text: Callable[["Workloads", str], Case] | None = None  # makes the case in place of all that


def _minilm(_workloads: "Workloads", name: str) -> Case:
    return transformers.minilm(name)


NETWORKS = {
    "resnet18": Network(),
    "resnet50": Network(),
    "mobilenetv2-zoo": Network("mobilenetv2-12-int8.onnx"),
    "mobilenetv2-tflite": Network("mobilenet_v2_1.0_224_int8_per_tensor.onnx", prepare=lambda pixels: pixels),
    "ssd": Network("ssd_mobilenet_v2_300_ort_qdq.onnx", size=300),
    "minifasnet-dynamic": Network("minifasnet_dynamic_int8.onnx", size=128),
    "minilm-dynamic": Network(of_text=_minilm),
}

# timm's architectures that are timed with random weights.
UNTRAINED = ["efficientnet_b0", "resnext50_32x4d", "regnety_008", "densenet121", "vit_tiny_patch16_224"]

LAYERS = {  # the network, and the convolution in it
    "3x3-56x56x64": ("resnet18", "layer1.1.conv1"),
    "3x3-14x14x256": ("resnet18", "layer3.1.conv1"),
    "1x1-28x28x512": ("resnet50", "layer2.1.conv1"),
}


@dataclass(frozen=True)
class Workloads:
    folder: Path
    shared_models: Path

    def network(self, name: str, batch: int = 1) -> Case:
        network = NETWORKS[name]
        if network.of_text:
            return network.of_text(self, name)
        path = self.shared_models / "quantized" / network.file if network.file else self.quantized_resnet(name)
        return Case(name, path, network.prepare(self._crops(batch, network.size, network.size)))

    def float_network(self, name: str) -> Case:
        return Case(f"{name}-float", self.float_resnet(name), photos.imagenet(self._crops(1, 224, 224)))

    def untrained(self, name: str, *, quantized: bool) -> Case:
        def export(path: Path) -> None:
            from onnxruntime.quantization.shape_inference import quant_pre_process

            images = photos.imagenet(self._crops(STATISTICS_IMAGES, 224, 224, seed=1))
            measure.in_fresh_process(architectures.export_untrained, name, images, path)
            quant_pre_process(path, path, skip_symbolic_shape=True)

        path = self.file(f"{name}-float.onnx", export)
        return Case(name, self._quantized(name, path) if quantized else path, photos.imagenet(self._crops(1, 224, 224)))

    def yolox(self, *, quantized: bool) -> Case:
        """YOLOX-Nano, in float or as NNCF quantizes it."""
        source = self.shared_models / "float/yolox_nano.onnx"

        def images(count: int, seed: int) -> Array:
            return np.ascontiguousarray(self._crops(count, 416, 416, seed).transpose(0, 3, 1, 2), np.float32)

        def build(path: Path) -> None:
            measure.in_fresh_process(architectures.quantize_by_nncf, source, images(CALIBRATION_IMAGES, 1), path)

        if quantized:
            return Case("yolox-nncf", self.file("yolox-nncf.onnx", build), images(1, 0))
        return Case("yolox-float", source, images(1, 0))

    def any_size(self, name: str, height: int, width: int) -> Case:
        """A ResNet on an image of another size."""

        def build(path: Path) -> None:
            model = onnx.load(self.quantized_resnet(name))
            axes = model.graph.input[0].type.tensor_type.shape.dim
            axes[2].dim_param, axes[3].dim_param = "height", "width"
            del model.graph.value_info[:]
            onnx.save(model, path)

        return Case(name, self.file(f"{name}-any-size.onnx", build), photos.imagenet(self._crops(1, height, width)))

    def layer(self, name: str, batch: int = 1) -> Case:
        """One trained convolution, and the codes that reach it in its network."""
        network, conv = LAYERS[name]

        def build_model(path: Path) -> None:
            onnx.save(_cut_out(onnx.load(self.quantized_resnet(network)), conv), path)

        def build_input(path: Path) -> None:
            whole = self.network(network, LARGEST_BATCH)
            model = onnx.load(whole.model)
            codes = _neighbours(model.graph, conv)[0].input[0]
            model.graph.output.append(helper.make_tensor_value_info(codes, TensorProto.UINT8, None))
            np.save(path, np.ascontiguousarray(reference_outputs(model, whole.x)[-1].transpose(0, 2, 3, 1)))

        return Case(
            name, self.file(f"{name}.onnx", build_model), np.load(self.file(f"{name}.npy", build_input))[:batch]
        )

    def float_resnet(self, name: str) -> Path:
        return self.file(f"{name}-float.onnx", lambda path: onnx.save(resnet(name), path))

    def quantized_resnet(self, name: str) -> Path:
        return self._quantized(name, self.float_resnet(name))

    def _quantized(self, name: str, source: Path) -> Path:
        def build(path: Path) -> None:
            _quantize(source, path, photos.imagenet(self._crops(CALIBRATION_IMAGES, 224, 224, seed=1)))

        return self.file(f"{name}.onnx", build)

    def _crops(self, count: int, height: int, width: int, seed: int = 0) -> Array:
        return photos.crops(self.shared_models / "photos", count, height, width, seed)

    def file(self, name: str, build: Callable[[Path], None]) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"partial-{name}")
            build(partial)
            partial.rename(path)
        return path


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    root, add = Path(__file__).resolve().parents[1], parser.add_argument
    add("--workloads", type=Path, default=os.environ.get("EXINT_WORKLOADS", root / "bench/workloads"))
    add("--shared", type=Path, default=os.environ.get("EXINT_SHARED", root.parent / "shared"), help="holds models/")


def _quantize(source: Path, target: Path, images: Array) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    feeds = ({"input": image[None]} for image in images)

    class Reader:
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    quantize_static(source, target, Reader(), quant_format=QuantFormat.QDQ, per_channel=True, **types)


def _neighbours(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    """The DequantizeLinear of a convolution's input, weights and bias; the convolution; its QuantizeLinear."""
    producers = {node.output[0]: node for node in graph.node}
    conv = next(node for node in graph.node if node.name == name)
    quantize = next(node for node in graph.node if node.input[0] == conv.output[0])
    return [*(producers[value] for value in conv.input), conv, quantize]


def _cut_out(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Codes in and out, channels last. With the transposes just here, both peers run one int8 convolution and nothing
    else; with them next to the edges, OpenVINO falls back to float."""
    dequantize, weights, bias, conv, quantize = _neighbours(model.graph, name)
    nodes = [
        helper.make_node(dequantize.op_type, ["x", *dequantize.input[1:]], ["x_real"]),
        helper.make_node("Transpose", ["x_real"], conv.input[:1], perm=[0, 3, 1, 2]),
        *(weights, bias, conv),
        helper.make_node("Transpose", conv.output, ["y_real"], perm=[0, 2, 3, 1]),
        helper.make_node(quantize.op_type, ["y_real", *quantize.input[1:]], ["y"]),
    ]
    used = {value for node in nodes for value in node.input}
    constants = {tensor.name: tensor for tensor in model.graph.initializer if tensor.name in used}
    outputs, inputs = constants[weights.input[0]].dims[:2]
    x = helper.make_tensor_value_info("x", TensorProto.UINT8, ["batch", "height", "width", inputs])
    y = helper.make_tensor_value_info("y", TensorProto.UINT8, ["batch", "height", "width", outputs])
    return make_model(helper.make_graph(nodes, name, [x], [y], list(constants.values())))
