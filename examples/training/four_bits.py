"""Wins back by static training what rounding the weights to 4 bits loses, on a tiny MobileNet for MNIST digits."""

import argparse
import copy
import statistics
from pathlib import Path

import torch
from comparison import loss_of
from digits import Digits
from matplotlib.figure import Figure
from torch import nn
from tqdm import trange

import exint.torch

POINTS = 10  # of a curve


def mobilenet() -> nn.Module:
    """Few channels and depthwise layers leave it little to spare."""

    def unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    layers = [unit(1, 4, 3, 2)]
    for inputs, outputs, stride in (4, 8, 2), (8, 8, 1), (8, 12, 2), (12, 16, 1):
        layers += [unit(inputs, inputs, 3, stride, inputs), unit(inputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))


def accuracy(task: Digits, model: nn.Module) -> float:
    with torch.no_grad():
        return task.score(model.eval())


def train(task: Digits, model: nn.Module, steps: int, learning_rate: float, generator: torch.Generator) -> list[float]:
    """The accuracy at first, and after each tenth of the steps."""
    optimizer = torch.optim.Adam(model.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    curve = [accuracy(task, model)]
    for step in trange(1, steps + 1, leave=False, disable=None):
        optimizer.zero_grad()
        torch.autograd.backward(loss_of(model.train(), *task.batch(generator)))
        optimizer.step()
        schedule.step()
        if step % (steps // POINTS) == 0:
            curve.append(accuracy(task, model))
    return curve


def plainly_rounded(model: nn.Module, bits: int) -> nn.Module:
    """Each weight goes to the nearest step of its output channel's range. Activations stay in float."""
    rounded = copy.deepcopy(model)
    for layer in rounded.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            rows = layer.weight.detach().flatten(1)
            steps = rows.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
            rows.copy_((rows / steps).round() * steps)
    return rounded


def plot(exact: float, rounded: float, curve: list[float], steps: int, bits: int, path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(exact, color="black", linestyle="--", label="float32")
    axes.plot(torch.linspace(0, steps, len(curve)), curve, marker="o", label="static training, served by exint")
    axes.axhline(rounded, color="tab:red", linestyle=":", label="plain rounding")
    axes.set(title=f"A MobileNet on MNIST digits, with {bits}-bit weights", xlabel="step", ylabel=Digits.measure)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--bits", type=int, default=4, choices=range(2, 9))
    parser.add_argument("--steps", type=int, default=300, help="in integers, after five times as many in float")
    parser.add_argument("--plot", type=Path, default=Path("four-bits.png"))
    parser.add_argument("--export", type=Path, help="write the last model to this ONNX file")
    options = parser.parse_args()
    if options.seeds < 1 or options.steps < POINTS or options.steps % POINTS:
        parser.error(f"this needs at least 1 seed, and a multiple of {POINTS} steps")

    task, runs = Digits(), []
    print("seed  float32  rounded  prepared  trained")
    for seed in range(options.seeds):
        generator = torch.manual_seed(seed)
        plain = mobilenet()
        train(task, plain, 5 * options.steps, 1e-2, generator)
        rounded = accuracy(task, plainly_rounded(plain, options.bits))
        samples = [task.batch(generator)[0] for _ in range(4)]
        model = exint.torch.prepare_static(plain, samples, weight_bits=options.bits)
        curve = train(task, model, options.steps, 2e-3, generator)
        control = train(task, plain, options.steps, 2e-3, generator)  # further steps might help in float too
        exact = max(control[0], control[-1])
        runs.append([exact, rounded, *curve])
        print(f"{seed:4}{exact:9.1f}{rounded:9.1f}{curve[0]:10.1f}{curve[-1]:9.1f}", flush=True)
    exact, rounded, *curve = map(statistics.fmean, zip(*runs, strict=True))
    print(f"mean{exact:9.1f}{rounded:9.1f}{curve[0]:10.1f}{curve[-1]:9.1f}")
    plot(exact, rounded, curve, options.steps, options.bits, options.plot)
    print(f"wrote {options.plot}")
    if options.export:
        exint.torch.export(model, samples[0], options.export)
        print(f"wrote {options.export}")


if __name__ == "__main__":
    main()
