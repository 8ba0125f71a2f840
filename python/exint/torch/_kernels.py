"""A convolution's weights as PyTorch has them, and as training's kernel: [spatial..., channels / groups, outputs].

A transposed convolution is an ordinary one of a spread-out input, by the mirrored kernel.
"""

from torch import Tensor


def _turned(weight: Tensor, groups: int) -> Tensor:
    """Between [channels, outputs / groups, ...] and [outputs, channels / groups, ...], either way."""
    return weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(2, weight.ndim)))


def kernel_of(weight: Tensor, groups: int, is_transposed: bool) -> Tensor:
    return (_turned(weight, groups) if is_transposed else weight).permute(*range(2, weight.ndim), 1, 0)


def weight_of(kernel: Tensor, groups: int, is_transposed: bool) -> Tensor:
    weight = kernel.permute(-1, -2, *range(kernel.ndim - 2))
    return _turned(weight, groups) if is_transposed else weight
