"""Training a Linear layer and ResNet-18, beside PyTorch's float32 and aqtp: `python -m bench.training --help`."""

import argparse
import copy
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import torch
from aqt.jax.v2 import config as aqt

import exint.jax
import exint.torch

from . import measure, training_resnet
from .report import Row, table

Run = Callable[[], Any]
PHOTOS = Path(os.environ.get("EXINT_SHARED", Path(__file__).resolve().parents[2] / "shared")) / "models/photos"


def in_torch(layer: Any, x: Any, gradient: Any) -> Run:
    return lambda: torch.autograd.grad(layer(x), [x, *layer.parameters()], gradient)


def in_jax(dot_general: Any, *tensors: Any) -> Run:
    @jax.jit
    def both_passes(x: Any, w: Any, gradient: Any) -> Any:
        output, backward = jax.vjp(lambda x, w: dot_general(x, w, (((1,), (0,)), ((), ()))), x, w)
        return output, backward(gradient)

    arrays = [jax.numpy.array(tensor.detach().numpy()) for tensor in tensors]
    return lambda: jax.block_until_ready(both_passes(*arrays))


def saved_bytes(layer: Any, x: Any) -> int:
    """What autograd keeps of the input."""
    saved: list[Any] = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        layer(x)
    return sum(tensor.nbytes for tensor in saved if tensor.shape[:1] == x.shape[:1])


def rows(threads: int, batch: int, width: int, rounds: int) -> list[Row]:
    """XLA takes all the cores that its process may use, so this needs a process of its own."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    torch.set_num_threads(threads)
    plain, x, gradient = (
        torch.nn.Linear(width, width),
        torch.randn(batch, width, requires_grad=True),
        torch.randn(batch, width),
    )
    layers = {"PyTorch float32": plain}
    for make in exint.train.config_v3, exint.train.fully_quantized:
        layers[f"torch, {make.__name__}"] = exint.torch.convert(copy.deepcopy(plain), make())
    key = jax.random.key(0)
    products = {
        "JAX float32": jax.lax.dot_general,
        "aqtp, fully_quantized": aqt.set_context(aqt.fully_quantized(), key, None),
        "jax, fully_quantized": exint.jax.dot_general(exint.train.fully_quantized(), key),
    }
    runs = {name: in_torch(layer, x, gradient) for name, layer in layers.items()}
    runs |= {name: in_jax(product, x, plain.weight, gradient) for name, product in products.items()}
    seconds = measure.in_turn(runs, rounds)
    return [
        {
            "layer": name,
            "threads": threads,
            "ms": 1e3 * statistics.median(times),
            "x PyTorch": measure.median_ratio(seconds["PyTorch float32"], times),
            "x aqtp": measure.median_ratio(seconds["aqtp, fully_quantized"], times),
            "saved input, MB": saved_bytes(layers[name], x) / 1e6 if name in layers else None,
        }
        for name, times in seconds.items()
    ]


def main() -> None:
    parts = ["linear", "resnet", "static"]
    parser = argparse.ArgumentParser("python -m bench.training", description="Prints Markdown tables.")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    parser.add_argument("--batch", type=int, default=1024, help="of the Linear layer; default: 1024")
    parser.add_argument("--width", type=int, default=2048, help="default: 2048")
    parser.add_argument("--images", type=int, default=16, help="in a step of ResNet-18; default: 16")
    parser.add_argument("--photos", type=Path, default=PHOTOS, help="a folder of them, for static training")
    parser.add_argument("--rounds", type=int, default=7, help="default: 7")
    options = parser.parse_args()
    if "static" in options.only and not options.photos.is_dir():
        parser.error(f"no photos in {options.photos}; see --photos, or --only")
    print(f"{exint._native.cpu_name()}; torch {torch.__version__}, jax {jax.__version__}")
    tables: dict[str, tuple[Any, ...]] = {
        "linear": (
            f"A Linear layer of {options.width} x {options.width} at batch {options.batch}",
            rows,
            options.batch,
            options.width,
        ),
        "resnet": (f"A training step of ResNet-18 at batch {options.images}", training_resnet.steps, options.images),
        "static": ("ResNet-18 as it is served after static training", training_resnet.served, options.photos),
    }
    for title, find, *arguments in (tables[part] for part in options.only):
        found = [row for n in options.threads for row in measure.in_fresh_process(find, n, *arguments, options.rounds)]
        print(*table(title, found), sep="\n", flush=True)


if __name__ == "__main__":
    main()
