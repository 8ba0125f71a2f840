"""A model that takes keywords, and perhaps a key/value cache of Hugging Face's, as one of named tensors alone."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ..errors import InvalidError, UnsupportedError

PAST = "past_key_values"
_CACHE_NAMES = PAST, "cache"  # of the argument and of the output, by the version of transformers


def cache_name(output: Any) -> str | None:
    """That of the cache among a model's outputs."""
    return next((name for name in output if name in _CACHE_NAMES), None) if isinstance(output, Mapping) else None


def _tensors_of(cache: Any, prefix: str) -> dict[str, Tensor]:
    """With the names that optimum gives them, by which a state pairs them."""
    tensors: dict[str, Tensor] = {}
    for index, layer in enumerate(cache.layers):
        if not isinstance(getattr(layer, "keys", None), Tensor):
            raise UnsupportedError(f"layer {index} of the cache has no keys and values; pass use_cache=False")
        tensors |= {f"{prefix}.{index}.key": layer.keys, f"{prefix}.{index}.value": layer.values}
    return tensors


def _leaves(name: str, value: Any) -> dict[str, Tensor]:
    """A tensor by that name, or those within a nested value as NAME.0, NAME.1 and so on."""
    if isinstance(value, Tensor):
        return {name: value}
    return {f"{name}.{i}": leaf for i, leaf in enumerate(pytree.tree_leaves(value)) if isinstance(leaf, Tensor)}


class NamedModel(nn.Module):
    """`inputs` has the example's tensors. `output_names` is empty unless the model names its outputs."""

    def __init__(self, model: nn.Module, keywords: dict[str, Any], output: Any) -> None:
        """`output` is the model's for those keywords. If it has a cache, that becomes the example's past."""
        super().__init__()
        self.model = model
        self.cache_name = cache_name(output)
        cache = output[self.cache_name] if self.cache_name else None
        self.cache_layers = len(getattr(cache, "layers", ()))  # an encoder-decoder's cache has none of its own
        if self.cache_layers:
            keywords = {name: value for name, value in keywords.items() if name not in _CACHE_NAMES}
        elif cache is not None:
            keywords = keywords | {"use_cache": False}
        self.keywords = keywords
        self.inputs = {name: x for keyword, value in keywords.items() for name, x in _leaves(keyword, value).items()}
        if self.cache_layers:
            self._continue_from(cache)
        names = self._named(output) if isinstance(output, Mapping) else ()
        self.output_names = [f"{name}_output" if name in self.inputs else name for name in names]

    def _continue_from(self, cache: Any) -> None:
        """The past is longer than the new positions, or the exporter would take the two lengths for one."""
        new = self.inputs.get("input_ids", self.inputs.get("inputs_embeds"))
        if new is None:
            raise UnsupportedError("a cache needs input_ids or inputs_embeds; pass one, or use_cache=False")
        if new.shape[1] == 1:
            raise InvalidError("a decoder leaves out its causal mask for one position; give an example of two or more")
        length = new.shape[1] + 1
        if "attention_mask" in self.inputs:
            self.inputs["attention_mask"] = self.inputs["attention_mask"].new_ones(len(new), length + new.shape[1])
        for name, x in _tensors_of(cache, PAST).items():
            self.inputs[name] = x.new_zeros(*x.shape[:2], length, x.shape[3])

    def _named(self, output: Mapping[str, Any]) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for name, value in output.items():
            if name == self.cache_name and not isinstance(value, Tensor):
                named |= _tensors_of(value, "present") if self.cache_layers else {}
            else:
                named |= _leaves(name, value)
        return named

    def forward(self, tensors: list[Tensor]) -> Any:
        rest = iter(tensors)
        keywords = pytree.tree_map_only(Tensor, lambda _: next(rest), self.keywords)
        if self.cache_name and self.cache_layers:
            from transformers import DynamicCache

            keywords[self.cache_name] = cache = DynamicCache()
            for index in range(self.cache_layers):
                cache.update(next(rest), next(rest), index)
        output = self.model(**keywords)
        return tuple(self._named(output).values()) if isinstance(output, Mapping) else output
