"""The parts of `python -m bench.training` that take timm's ResNet-18."""

import copy
import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

import exint.torch

from . import measure, photos
from .report import Row
from .resnet import resnet


def _step(model: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor, targets: Tensor) -> Any:
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(model(x), targets))
    return optimizer.step()


def steps(threads: int, batch: int, rounds: int) -> list[Row]:
    """Forward, backward and SGD with momentum, in both of PyTorch's layouts."""
    torch.set_num_threads(threads)
    rows: list[Row] = []
    for layout in torch.contiguous_format, torch.channels_last:
        plain: Any = timm.create_model("resnet18")
        models = {"PyTorch float32": plain.to(memory_format=layout)}
        for make in exint.train.config_v3, exint.train.fully_quantized:
            models[make.__name__] = exint.torch.convert(copy.deepcopy(plain), make())
        data = torch.randn(batch, 3, 224, 224).contiguous(memory_format=layout), torch.randint(1000, (batch,))
        optimizers = {name: torch.optim.SGD(model.parameters(), 1e-3, 0.9) for name, model in models.items()}
        seconds = measure.in_turn(
            {n: functools.partial(_step, m, optimizers[n], *data) for n, m in models.items()}, rounds
        )
        rows += [
            {
                "model": name,
                "layout": "channels last" if layout == torch.channels_last else "NCHW",
                "threads": threads,
                "ms": 1e3 * statistics.median(times),
                "x PyTorch": measure.median_ratio(seconds["PyTorch float32"], times),
            }
            for name, times in seconds.items()
        ]
    return rows


def _train_and_export(plain: nn.Module, bits: int, samples: Tensor, path: Path) -> nn.Module:
    """A few steps towards the float model's answers."""
    model = exint.torch.prepare_static(plain, samples, weight_bits=bits)
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)
    for batch in samples.split(4):
        _step(model, optimizer, batch, plain(batch).softmax(1))
    exint.torch.export(model, samples[:1], path, input_names=["input"])
    return model


def served(threads: int, folder: Path, rounds: int) -> list[Row]:
    """Files from static training beside the quantizer's, at batch 1. `folder` has photos."""
    torch.set_num_threads(threads)
    plain = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    samples, others = torch.from_numpy(photos.imagenet(photos.crops(folder, 116, 224, 224))).split([16, 100])
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch) / f"{name}.onnx" for name in ("quantized", "trained, 8 bits", "trained, 4 bits")}
        exint.quantize(resnet("resnet18").SerializeToString(), paths["quantized"], samples.numpy()[:, None])
        models = {
            f"trained, {b} bits": _train_and_export(plain, b, samples, paths[f"trained, {b} bits"]) for b in (8, 4)
        }
        sessions = {name: exint.InferenceSession(path, threads=threads) for name, path in paths.items()}
        sizes = {name: path.stat().st_size for name, path in paths.items()}
    feeds = [{"input": x[None].numpy()} for x in others]
    equal = {}
    for name, model in models.items():
        expected = torch.cat([model(batch).detach() for batch in others.split(10)]).numpy()
        equal[name] = sum(
            sessions[name].run(None, f)[0].tobytes() == y.tobytes() for f, y in zip(feeds, expected, strict=True)
        )
    seconds = measure.in_turn(
        {name: functools.partial(s.run, None, feeds[0]) for name, s in sessions.items()}, rounds, 0.2
    )
    return [
        {
            "file": name,
            "threads": threads,
            "MB": sizes[name] / 1e6,
            "ms": 1e3 * statistics.median(times),
            "x quantized": measure.median_ratio(seconds["quantized"], times),
            "of 100 with PyTorch's bits": equal.get(name),
        }
        for name, times in seconds.items()
    ]
