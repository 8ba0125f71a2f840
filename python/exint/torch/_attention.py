"""MultiheadAttention with projections that multiply in integers. PyTorch's own calls no layer for them."""

import math

import torch
from torch import Tensor, nn

from ..errors import InvalidError, WrongTypeError
from ..train._config import DotGeneral
from ._layers import Quantized

PROJECTIONS = "q_proj", "k_proj", "v_proj"


def parameters_of(attention: nn.MultiheadAttention, index: int) -> tuple[Tensor, Tensor | None]:
    """The weights and the bias of one of the PROJECTIONS."""
    rows = slice(index * attention.embed_dim, (index + 1) * attention.embed_dim)
    packed, bias = attention.in_proj_weight, attention.in_proj_bias
    weight = getattr(attention, f"{PROJECTIONS[index]}_weight") if packed is None else packed[rows]
    return weight, None if bias is None else bias[rows]


class Projection(nn.Module, Quantized):
    """It has a configuration, but the parameters stay the attention's."""

    def __init__(self, attention: nn.MultiheadAttention, index: int, config: DotGeneral) -> None:
        super().__init__()
        self._place = attention, index
        self._configure(config)

    @property
    def weight(self) -> Tensor:
        return parameters_of(*self._place)[0]

    @property
    def bias(self) -> Tensor | None:  # type: ignore[override]
        return parameters_of(*self._place)[1]

    def forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self._multiply(input, weight, bias)

    def extra_repr(self) -> str:
        return self._bits().removeprefix(", ")


def _additive(mask: Tensor, what: str, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if tuple(mask.shape) not in [shape for shape in shapes if len(shape) == mask.ndim]:
        raise InvalidError(f"{what} has the shape {tuple(mask.shape)}; expected {' or '.join(map(str, shapes))}")
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype != torch.bool:
        raise WrongTypeError(f"{what} is {mask.dtype}; expected bool or a float")
    return torch.zeros_like(mask, dtype=like.dtype).masked_fill(mask, -math.inf)


class MultiheadAttention(nn.MultiheadAttention):
    """A projection that is not among its children is in float. So are the products of queries, keys and values."""

    def _mask(self, queries: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None) -> Tensor | None:
        """To be added to scores[batch, head, query, key]."""
        batch, length, mask = queries.shape[0], queries.shape[1], None
        if attn_mask is not None:
            mask = _additive(attn_mask, "attn_mask", queries, (length, keys), (batch * self.num_heads, length, keys))
            mask = mask.unflatten(0, (batch, self.num_heads)) if mask.ndim == 3 else mask
        if padding is not None:
            padding = _additive(padding, "key_padding_mask", queries, (batch, keys))[:, None, None]
            mask = padding if mask is None else mask + padding
        added_keys = (self.bias_k is not None) + self.add_zero_attn
        return nn.functional.pad(mask, [0, added_keys]) if mask is not None and added_keys else mask

    def _heads(self, x: Tensor, learned: Tensor | None, adds_zeros: bool) -> Tensor:
        if learned is not None:
            x = torch.cat([x, learned.to(x.dtype).expand(x.shape[0], 1, -1)], 1)
        x = nn.functional.pad(x, [0, 0, 0, 1]) if adds_zeros else x
        return x.unflatten(-1, (self.num_heads, self.head_dim)).transpose(1, 2)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise InvalidError(
                f"query, key and value have {query.ndim}, {key.ndim} and {value.ndim} axes; expected 2 or 3 each"
            )
        if is_causal and attn_mask is None:
            raise InvalidError("is_causal is only a hint, and needs an attn_mask")
        is_batched = query.ndim == 3
        projected = []
        for index, x in enumerate((query, key, value)):
            x = getattr(self, PROJECTIONS[index], nn.functional.linear)(x, *parameters_of(self, index))
            projected.append(x[None] if not is_batched else x if self.batch_first else x.transpose(0, 1))
        q, k, v = projected
        padding = key_padding_mask if is_batched or key_padding_mask is None else key_padding_mask[None]
        mask, dropout = self._mask(q, k.shape[1], attn_mask, padding), self.dropout if self.training else 0.0
        q = self._heads(q, None, False)
        k, v = self._heads(k, self.bias_k, self.add_zero_attn), self._heads(v, self.bias_v, self.add_zero_attn)

        weights = None
        if need_weights:
            scores = q * self.head_dim**-0.5 @ k.mT
            weights = nn.functional.dropout(
                (scores if mask is None else scores + mask).softmax(-1), dropout, self.training
            )
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout)
        mixed = mixed.transpose(1, 2).flatten(2)
        if not is_batched:
            return self.out_proj(mixed[0]), None if weights is None else weights[0]
        return self.out_proj(mixed if self.batch_first else mixed.transpose(0, 1)), weights
