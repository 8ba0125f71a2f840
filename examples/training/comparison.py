"""Trains one model in float32 and in int8, from the same weights on the same batches, and plots the losses."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import trange

import exint.torch

CONFIGS: dict[str, Callable[[], exint.train.DotGeneral] | None] = {
    "float32": None,
    "config_v3": exint.train.config_v3,
    "fully_quantized": exint.train.fully_quantized,
}


class Task(Protocol):
    title: str
    measure: str  # what `score` returns
    steps: int
    learning_rate: float

    def model(self) -> nn.Module: ...
    def batch(self, generator: torch.Generator) -> tuple[Tensor, Tensor]: ...
    def score(self, model: nn.Module) -> float: ...


def loss_of(model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())


def train(task: Task, name: str, seed: int, steps: int) -> tuple[nn.Module, list[float]]:
    torch.manual_seed(seed)
    model = task.model()
    if make_config := CONFIGS[name]:
        exint.torch.convert(model, make_config())  # the only line that differs
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, task.learning_rate, steps)
    generator = torch.Generator().manual_seed(seed)
    losses = []
    for _ in (progress := trange(steps, desc=f"{name}, seed {seed}", leave=False, disable=None)):
        loss = loss_of(model, *task.batch(generator))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return model.eval(), losses


def plot(title: str, curves: dict[str, list[list[float]]], path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, runs), width in zip(curves.items(), (4, 2, 1), strict=True):
        losses = torch.tensor(runs).mean(0)
        window = max(len(losses) // 50, 1)
        smooth = losses.unfold(0, window, window).mean(1)
        axes.semilogy(window * torch.arange(1, len(smooth) + 1), smooth, label=name, linewidth=width)
    axes.set(title=title, xlabel="step", ylabel="training loss")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def compare(task: Task, name: str) -> None:
    parser = argparse.ArgumentParser(description=task.title)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--steps", type=int, default=task.steps)
    parser.add_argument("--plot", type=Path, default=Path(f"{name}.png"))
    parser.add_argument("--export", type=Path, help="write the last model to this ONNX file")
    options = parser.parse_args()
    if options.seeds < 1 or options.steps < 10:
        parser.error("this needs at least 1 seed and 10 steps")

    curves: dict[str, list[list[float]]] = {config: [] for config in CONFIGS}
    print(f"{'':16}{task.measure}")
    for config, runs in curves.items():
        scores, start = [], time.perf_counter()
        for seed in range(options.seeds):
            model, losses = train(task, config, seed, options.steps)
            runs.append(losses)
            with torch.no_grad():
                scores.append(task.score(model))
        each, seconds = " ".join(f"{score:.4g}" for score in scores), (time.perf_counter() - start) / options.seeds
        print(f"{config:16}{statistics.mean(scores):<8.4g}({each}; {seconds:.0f} s a run)", flush=True)
    plot(task.title, curves, options.plot)
    print(f"wrote {options.plot}")
    if options.export:
        exint.torch.export(model, task.batch(torch.Generator())[0], options.export)
        print(f"wrote {options.export}")
