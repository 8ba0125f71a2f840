"""Rounds distilgpt2's weights to 4 bits, trains it to imitate its float self, and plots its perplexity.

The loss never sees which token comes next, so the model cannot gain by learning the text. That text is the Python
language reference, which is the Python Software Foundation's and comes with Python.
"""

import argparse
import copy
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import trange

import exint.torch

CONTEXT, BATCH, HELD_OUT_WINDOWS, POINTS = 128, 2, 32, 4


def windows_of(paragraphs: list[str], tokenizer: Any) -> Tensor:
    tokens = torch.tensor(tokenizer("\n".join(paragraphs), verbose=False).input_ids)
    return tokens.unfold(0, CONTEXT, CONTEXT)


def paragraphs_of(texts: list[str]) -> list[str]:
    """Each only once, as the reference's topics repeat each other."""
    return list(dict.fromkeys(re.sub(r"\s+", " ", part).strip() for text in texts for part in text.split("\n\n")))


def perplexity(model: Any, windows: Tensor) -> float:
    with torch.no_grad():
        losses = [torch.nn.functional.cross_entropy(model(x[None]).logits[0, :-1], x[1:]) for x in windows]
    return float(torch.stack(losses).mean().exp())


def imitate(layer: torch.nn.Module, original: torch.nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    """A hook of the float layer. It leaves out the first position, whose huge activations would drown the others."""
    with torch.enable_grad():
        (layer(inputs[0][:, 1:]) - output[:, 1:]).square().sum().backward()


def distil(student: Any, teacher: Any, windows: Tensor, steps: int, rate: float) -> Iterator[int]:
    """Each layer learns to give its float self's outputs. Yields the number of each step that is done."""
    names = [layer.name for layer in exint.torch.report(student).layers if layer.why_float is None]
    layers = {teacher.get_submodule(name): student.get_submodule(name) for name in names}
    parameters = [parameter for layer in layers.values() for parameter in layer.parameters()]
    optimizer = torch.optim.Adam(parameters, rate, betas=(0.8, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    hooks = [original.register_forward_hook(functools.partial(imitate, layer)) for original, layer in layers.items()]
    for step in trange(1, steps + 1, leave=False, disable=None):
        with torch.no_grad():
            teacher.base_model(windows[torch.randint(len(windows), (BATCH,))])
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        yield step
    for hook in hooks:
        hook.remove()


def plot(curve: dict[int, float], in_float: float, path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(curve[0], color="C3", linestyle=":", label="4 bits, rounded")
    axes.plot(list(curve), list(curve.values()), "o-", label="4 bits, trained")
    axes.axhline(in_float, color="C2", linestyle="--", label="float32")
    axes.set(title="Weights of 4 bits in groups of 32", xlabel="step", ylabel="perplexity on held-out text")
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=160)
    parser.add_argument("--learning-rate", type=float, default=4e-4)
    parser.add_argument("--text", type=Path, action="append", default=[], help="a further file to measure on")
    parser.add_argument("--plot", type=Path, default=Path("distil.png"))
    parser.add_argument("--export", type=Path, help="write the trained model to this ONNX file")
    options = parser.parse_args()
    if options.steps < POINTS:
        parser.error(f"this needs at least {POINTS} steps")

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    teacher = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    paragraphs = paragraphs_of(list(topics.values()))
    cut = len(paragraphs) * 9 // 10
    texts = {"held out": paragraphs[cut:]} | {path.name: paragraphs_of([path.read_text()]) for path in options.text}
    measured = {name: windows_of(text, tokenizer)[:HELD_OUT_WINDOWS] for name, text in texts.items()}

    student = exint.torch.convert(copy.deepcopy(teacher), exint.train.grouped(bits=4, group_size=32))
    before = {name: (perplexity(teacher, text), perplexity(student, text)) for name, text in measured.items()}
    windows = windows_of(paragraphs[:cut], tokenizer)
    curve = {0: before["held out"][1]}
    for step in distil(student, teacher, windows, options.steps, options.learning_rate):
        if step * POINTS % options.steps < POINTS:
            curve[step] = perplexity(student, measured["held out"])

    print(f"{'perplexity':16}{'float32':>9}{'rounded':>9}{'trained':>9}{'won back':>10}")
    for name, (in_float, rounded) in before.items():
        trained = curve[options.steps] if name == "held out" else perplexity(student, measured[name])
        print(f"{name:16}{in_float:9.2f}{rounded:9.2f}{trained:9.2f}{(rounded - trained) / (rounded - in_float):10.0%}")
    plot(curve, before["held out"][0], options.plot)
    print(f"wrote {options.plot}")
    if options.export:
        example = {"input_ids": windows[:2], "attention_mask": torch.ones_like(windows[:2])}
        exint.torch.export(student, example, options.export)
        print(f"wrote {options.export}")


if __name__ == "__main__":
    main()
