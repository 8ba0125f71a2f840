"""The files that PyTorch and NNCF make. Each function is for a process of its own, as both leave threads behind."""

from pathlib import Path

import onnx

from .engines import Array


def export_untrained(name: str, images: Array, target: Path) -> None:
    """One of timm's architectures, with seeded random weights and BatchNorm's statistics from the images."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(name)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None  # a plain mean
            torch.nn.init.ones_(layer.weight)  # timm starts a block's last gain at 0, which would silence the block
    batch = torch.from_numpy(images)
    with torch.no_grad():
        model.train()(batch)
    names = {"input_names": ["input"], "output_names": ["logits"]}
    torch.onnx.export(model.eval(), (batch[:1],), target, opset_version=17, dynamo=False, **names)


def quantize_by_nncf(source: Path, images: Array, target: Path) -> None:
    import nncf

    model = onnx.version_converter.convert_version(onnx.load(source), 13)  # the first with scales by channel
    feeds = [{model.graph.input[0].name: image[None]} for image in images]
    onnx.save(nncf.quantize(model, nncf.Dataset(feeds), subset_size=len(feeds)), target)
