"""Which of a model's layers are exint's, why the others are not, and how much they matter."""

import collections
import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ..train._config import expect
from ._sites import TIED, Site, sites_of
from ._trial import Example, arguments_of, evaluating, with_own_tensors


@dataclass(frozen=True)
class LayerReport:
    name: str
    why_float: str | None  # None if it is converted
    multiplications: int


@dataclass(frozen=True)
class Report:
    """Print it for a summary. Without an example, each weight counts as one multiplication."""

    layers: tuple[LayerReport, ...]
    is_measured: bool  # on an example

    @property
    def converted_share(self) -> float:
        """Of the multiplications by weights, from 0 to 1."""
        return self._share([layer for layer in self.layers if layer.why_float is None])

    def _share(self, some: list[LayerReport]) -> float:
        return sum(layer.multiplications for layer in some) / max(
            sum(layer.multiplications for layer in self.layers), 1
        )

    def __str__(self) -> str:
        by_reason: dict[str | None, list[LayerReport]] = {None: []}
        for layer in self.layers:
            by_reason.setdefault(layer.why_float, []).append(layer)
        counted = "on the example" if self.is_measured else "counting each weight once"
        lines = [f"exint: shares of the multiplications by weights, {counted}"]
        for reason, layers in by_reason.items():
            state = "converted" if reason is None else f"in float ({reason})"
            lines.append(f"{self._share(layers):8.1%}  {len(layers)} {state}{_listed(layers)}")
        return "\n".join(lines)


def _listed(layers: list[LayerReport], most: int = 6) -> str:
    """Names that differ only in their numbers become one pattern."""
    alike = collections.defaultdict(list)
    for layer in layers:
        alike[re.sub(r"(?<=\.)\d+\b|^\d+(?=\.)", "*", layer.name)].append(layer.name or "the model itself")
    names = [names[0] if len(names) == 1 else pattern for pattern, names in alike.items()]
    return (": " if names else "") + ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _positions(site: Site, arguments: tuple[Any, ...], keywords: dict[str, Any], output: Any) -> int:
    """How many times one call multiplies by each weight."""
    if site.attention is not None:
        index = site.projection or 0  # out_proj has a row for each query
        x = arguments[index] if index < len(arguments) else keywords[("query", "key", "value")[index]]
    else:
        x = [*arguments, *keywords.values()][0]
    if isinstance(site.module, nn.modules.conv._ConvNd):
        is_transposed = site.module.transposed
        return int(
            x.numel() // site.module.in_channels if is_transposed else output.numel() // site.module.out_channels
        )
    return math.prod(x.data.shape[:-1])  # a PackedSequence has `data` too


def _count_positions(model: nn.Module, sites: dict[str, Site], example: Example) -> dict[str, int]:
    counts = dict.fromkeys(sites, 0)

    def count(name: str, _: nn.Module, *call: Any) -> None:
        counts[name] += _positions(sites[name], *call)

    hooks = [
        (site.module if site.attention is None else site.attention).register_forward_hook(
            functools.partial(count, name), with_kwargs=True
        )
        for name, site in sites.items()
    ]
    arguments, keywords = with_own_tensors(arguments_of(example))
    try:
        with evaluating(model), torch.no_grad():
            model(*arguments, **keywords)
    finally:
        for hook in hooks:
            hook.remove()
    return counts


def _why_float(site: Site, positions: int) -> str | None:
    if site.is_converted:  # a model may go round a layer, and multiply by its weights itself
        return None if positions else "never called"
    return site.obstacle or (TIED if site.embeddings else "not chosen")


def report(model: nn.Module, example: Example | None = None) -> Report:
    """What is converted and what is in float. A convolution's true share needs an example, as `export` takes one."""
    expect(model, "model", nn.Module)
    sites = sites_of(model)
    positions = dict.fromkeys(sites, 1) if example is None else _count_positions(model, sites, example)
    layers = (
        LayerReport(name, _why_float(site, positions[name]), positions[name] * site.weights)
        for name, site in sites.items()
    )
    return Report(tuple(layers), example is not None)
