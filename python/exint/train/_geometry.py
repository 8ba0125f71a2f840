"""Contractions and convolutions as the extension takes them: lists of integers, and the shapes that follow."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._arguments import choice, integer, items
from ..errors import InvalidError, UnsupportedError, WrongTypeError
from ._config import PRODUCT_LENGTH, DotGeneral, DotGeneralRaw, Flat, Format, Tensor, group_size_of

QUANTIZE, DOT, DOT_GRADIENTS, CONV, CONV_GRADIENTS = range(5)  # python/native/train.c
Shape = Sequence[int]
Geometry = list[int]


class Shapes(NamedTuple):
    output: Shape
    steps: tuple[Shape, Shape]  # each side's, to broadcast over the output, or as [groups, columns...]


def contraction(dimension_numbers: Any, lhs_rank: int, rhs_rank: int) -> Geometry:
    """From ((lhs contracting, rhs contracting), (lhs batch, rhs batch)), as `jax.lax.dot_general` has them."""
    try:
        (lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch) = dimension_numbers
    except (TypeError, ValueError):
        raise WrongTypeError(f"dimension_numbers is {dimension_numbers!r}; expected two pairs of lists") from None
    lists = []
    for i, axes in enumerate((lhs_contracting, rhs_contracting, lhs_batch, rhs_batch)):
        side, rank = ("rhs", rhs_rank) if i % 2 else ("lhs", lhs_rank)
        lists.append([integer(axis, f"an axis of {side}", -rank, rank - 1) % rank for axis in items(axes, "axes")])
    if len(lists[0]) != len(lists[1]) or len(lists[2]) != len(lists[3]):
        raise InvalidError(f"dimension_numbers is {dimension_numbers!r}; expected as many axes of lhs as of rhs")
    return [len(lists[0]), len(lists[2]), *lists[0], *lists[1], *lists[2], *lists[3]]


def _contraction_shapes(flat: Flat, geometry: Geometry, lhs: Shape, rhs: Shape) -> Shapes:
    depth, count, *axes = geometry
    lhs_batch, rhs_batch = axes[2 * depth : 2 * depth + count], axes[2 * depth + count :]
    batch = [lhs[axis] for axis in lhs_batch]
    rows = [size for axis, size in enumerate(lhs) if axis not in axes[:depth] + lhs_batch]
    columns = [size for axis, size in enumerate(rhs) if axis not in axes[depth : 2 * depth] + rhs_batch]
    steps = batch + rows + [1] * len(columns), batch + [1] * len(rows) + columns
    if size := group_size_of(flat):
        groups = (math.prod([rhs[axis] for axis in axes[depth : 2 * depth]]) + size - 1) // size
        steps = [groups, *rows], [groups, *columns]
    return Shapes(batch + rows + columns, steps)


def _each(value: Any, what: str, count: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise InvalidError(f"{what} is {value!r}; expected one value, or one for each of {count} spatial axes")
    return values


def window(
    sizes: Shape, kernel: Shape, strides: Any, padding: Any, lhs_dilation: Any, rhs_dilation: Any, groups: int
) -> Geometry:
    """For 1 to 3 spatial axes of those sizes; 1 is taken as a single row."""
    count, row = len(sizes), [1] * (2 - len(sizes))
    named = {"strides": strides, "lhs_dilation": lhs_dilation, "rhs_dilation": rhs_dilation}
    step, spacing, dilation = ([integer(n, name, 1) for n in _each(v, name, count)] for name, v in named.items())
    before, after = [0] * len(row), [0] * len(row)
    for i, pad in enumerate(_each(padding, "padding", count)):
        if isinstance(pad, str):
            size, reach = (sizes[i] - 1) * spacing[i] + 1, (kernel[i] - 1) * dilation[i] + 1
            kind = choice(pad.upper(), "padding", ("VALID", "SAME", "SAME_LOWER"))
            total = max((size - 1) // step[i] * step[i] + reach - size, 0) if kind else 0
            pair = sorted([total // 2, total - total // 2], reverse=kind == 2)
        else:
            pair = [integer(n, "padding") for n in _each(pad, "padding", 2)]
        before.append(pair[0])
        after.append(pair[1])
    fields = [*row, *step], [*row, *spacing], [*row, *dilation], before, after
    depth = [field[0] for field in fields] if count == 3 else []
    return [*(n for field in fields for n in field[-2:]), integer(groups, "groups", 1), *depth]


def _with_row(tensor: Tensor, row: int) -> Tensor:
    """For an operand that gains an axis of one element at that place."""
    axes = tensor.calib_shared_axes
    return dataclasses.replace(tensor, calib_shared_axes=axes and [row, *(axis + (axis >= row) for axis in axes)])


def flat_for_window(config: DotGeneralRaw | DotGeneral, lhs_rank: int, rhs_rank: int) -> Flat:
    """A convolution's configuration, for operands that gain an axis for their single row if they have 3."""
    if lhs_rank not in (3, 4, 5) or rhs_rank != lhs_rank:
        raise UnsupportedError(f"lhs has {lhs_rank} axes and rhs {rhs_rank}; expected 3, 4 or 5 each")
    if lhs_rank > 3 or isinstance(config, DotGeneral):
        return config._flat()
    return dataclasses.replace(config, lhs=_with_row(config.lhs, 1), rhs=_with_row(config.rhs, 0))._flat()


def spatial_axes(geometry: Geometry) -> list[Geometry]:
    """Each axis of a window as its stride, its two dilations, and its padding before and after."""
    planes = [geometry[0:10:2], geometry[1:10:2]]
    return [geometry[11:], *planes] if len(geometry) > 11 else planes


def steps_shape(shape: Shape, shared_axes: int) -> Shape:
    return [1 if shared_axes >> axis & 1 else size for axis, size in enumerate(shape)]


def _window_shapes(flat: Flat, geometry: Geometry, lhs: Shape, rhs: Shape) -> Shapes:
    sizes = []
    for i, (stride, spacing, dilation, before, after) in enumerate(spatial_axes(geometry)):
        room = max((lhs[1 + i] - 1) * spacing + 1, 0) + before + after - (rhs[i] - 1) * dilation - 1
        sizes.append(max(room // stride + 1, 0))
    left, right = Format(flat, 0).shared_axes, Format(flat, 1).shared_axes
    all_but_last = (1 << len(rhs) - 1) - 1
    left, right = all_but_last << 1 if left is None else left, all_but_last if right is None else right
    return Shapes([lhs[0], *sizes, rhs[-1]], (steps_shape(lhs, left), steps_shape(rhs, right)))


def shapes_of(function: int, flat: Flat, geometry: Geometry, lhs: Shape, rhs: Shape) -> Shapes:
    return (_contraction_shapes if function == DOT else _window_shapes)(flat, geometry, lhs, rhs)


class Needs(NamedTuple):
    """What a backward pass needs of one forward operand."""

    values: bool
    codes: bool


def quantizes_gradient(flat: Flat, side: int) -> bool:
    """Whether the product for that side's gradient quantizes an operand. A convolution may be given `fwd` alone."""
    return len(flat) > PRODUCT_LENGTH and any(Format(flat, 2 + 2 * side + i).is_quantized for i in range(2))


def needs_of(function: int, flat: Flat, wanted: Sequence[bool]) -> list[Needs]:
    """`wanted` tells which of the two gradients will be asked for."""
    needs = []
    for side in range(2):
        own = Format(flat, side)
        passes_through = function == CONV and not quantizes_gradient(flat, 1 - side)
        as_codes = own.is_quantized if passes_through else Format(flat, 3 if side else 5).takes_codes
        as_codes = as_codes and not (function == DOT and group_size_of(flat))
        is_used = wanted[1 - side]
        needs.append(Needs((is_used and not as_codes) or (wanted[side] and own.clips_gradient), is_used and as_codes))
    return needs


def has_noise(flat: Flat) -> bool:
    """Whether any pass needs a seed."""
    return any(Format(flat, index).has_noise for index in range(6 if len(flat) > PRODUCT_LENGTH else 2))
