"""Putting exint's layers in the place of a model's own."""

import collections
import copy
import fnmatch
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

from torch import nn

from .._arguments import items
from ..errors import InvalidError
from ..train._config import DotGeneral, expect
from ..train._stored import Freezer, QuantMode
from ._attention import PROJECTIONS, MultiheadAttention, Projection
from ._embedding import Embedding
from ._layers import Linear, Quantized, _keep_to_the_layers
from ._report import report
from ._sites import Site, sites_of
from ._trial import Example

Model = TypeVar("Model", bound=nn.Module)
Filter = Callable[[str], bool] | str | Iterable[str] | None


def _without_tied_heads(sites: dict[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in sites.items() if not site.embeddings or site.is_converted}


def _chosen(sites: dict[str, Site], filter: Filter) -> dict[str, Site]:
    """A tied head counts as named by a pattern or a function that chooses nothing else."""
    if filter is None:
        return _without_tied_heads(sites)
    if callable(filter):
        matches = {name: site for name, site in sites.items() if filter(name)}
        return _without_tied_heads(matches) or matches
    chosen: dict[str, Site] = {}
    for pattern in [filter] if isinstance(filter, str) else items(filter, "filter"):
        expect(pattern, "a pattern in filter", str)
        matches = {name: site for name, site in sites.items() if fnmatch.fnmatchcase(name, pattern)}
        if not matches:
            raise InvalidError(f"filter: no layer that multiplies by weights has a name like {pattern!r}")
        chosen |= _without_tied_heads(matches) or matches
    return chosen


def _convert_site(site: Site, config: DotGeneral) -> None:
    if site.attention is not None:
        site.attention.__class__ = MultiheadAttention
    if site.projection is not None:
        site.module.add_module(PROJECTIONS[site.projection], Projection(site.module, site.projection, config))
        return
    site.module.__class__ = site.replacement
    site.module._configure(config)
    for embedding in site.embeddings:
        if isinstance(site.module, Linear) and type(embedding) is nn.Embedding and embedding.max_norm is None:
            embedding.__class__, embedding._head = Embedding, (site.module,)


def convert(
    model: Model, config: DotGeneral, filter: Filter = None, *, example: Example | None = None, verbose: bool = True
) -> Model:
    """Makes the model's linear layers, convolutions and attention's projections exint's, in place, and returns it.

    Parameters, hooks and `state_dict` keys stay. `filter` chooses layers by name: a function, or patterns such as
    "blocks.*". A head that is tied to an embedding stays in float unless it is named. So do subclasses of these layers,
    which may have their own ways. With `verbose`, `report(model, example)` is printed on standard error.
    """
    expect(model, "model", nn.Module)
    expect(config, "config", DotGeneral)
    config.__post_init__()
    chosen = _chosen(sites_of(model), filter)
    possible = [site for site in chosen.values() if site.obstacle is None]
    if len(possible) > 1:  # codes that were stored for one layer must not be served to all
        config = copy.deepcopy(config)
        for hook in config.fwd.lhs.preprocess, config.fwd.rhs.preprocess:
            if isinstance(hook, Freezer):
                hook.stored = None
    for site in possible:
        _convert_site(site, config)
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and not module._forward_pre_hooks:
            module.register_forward_pre_hook(_keep_to_the_layers)
        if isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False

    if skipped := [f"{name} ({site.obstacle})" for name, site in chosen.items() if site.obstacle]:
        warnings.warn(f"these layers stay in float: {', '.join(skipped)}", stacklevel=2)
    if not possible:
        warnings.warn("no layer was converted, so the model is as it was", stacklevel=2)
    if verbose:
        print(report(model, example), file=sys.stderr)
    return model


def quantized_layers(model: nn.Module) -> dict[str, Quantized]:
    expect(model, "model", nn.Module)
    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, Quantized)}
    if not layers:
        raise InvalidError("the model has no layers of exint's: call exint.torch.convert first")
    return layers


def set_mode(model: nn.Module, mode: QuantMode | str) -> None:
    """Gives the weights of exint's layers a Freezer in that mode: "convert", a forward pass, and then "serve"."""
    layers = quantized_layers(model).values()
    hooks = [layer.config.fwd.rhs.preprocess for layer in layers]
    owners = collections.Counter(id(layer.config.fwd.rhs) for layer in layers)
    users = collections.Counter(map(id, hooks))
    for layer, old in zip(layers, hooks, strict=True):
        hook = Freezer(mode, getattr(old, "stored", None) if users[id(old)] == 1 else None)
        if owners[id(layer.config.fwd.rhs)] > 1:  # the caller has assigned one configuration to several layers
            layer._configure(layer.config)
        layer.config.fwd.rhs.preprocess = None if hook.mode is QuantMode.TRAIN else hook
