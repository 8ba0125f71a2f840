"""Running a model on an example."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from .._arguments import items

Example: TypeAlias = Tensor | Sequence[Any] | Mapping[str, Any]


def arguments_of(example: Example) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional ones and the keywords."""
    if isinstance(example, Mapping):
        return (), dict(example)
    return (example,) if isinstance(example, Tensor) else tuple(items(example, "example")), {}


def with_own_tensors(nest: Any) -> Any:
    """A model may write to its inputs, and the exporter takes a tensor that is passed twice for one input."""
    return pytree.tree_map_only(Tensor, lambda x: x.detach().clone(), nest)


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
