"""Running a model on an example."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .._arguments import items

Example: TypeAlias = Tensor | Sequence[Any] | Mapping[str, Any]


def arguments_of(example: Example) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional ones and the keywords."""
    if isinstance(example, Mapping):
        return (), dict(example)
    return (example,) if isinstance(example, Tensor) else tuple(items(example, "example")), {}


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Leaves the modules' modes, and PyTorch's generator, as they were."""
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.random.fork_rng(devices=[]):
            model.eval()
            yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training
