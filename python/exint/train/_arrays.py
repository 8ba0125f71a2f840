"""One forward or backward call on NumPy arrays, for this package's own functions and for JAX's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._arrays import Array, Typed, dtype_of, typed
from ._config import Flat, Format
from ._geometry import Geometry, shapes_of
from ._spellings import call_library


class Side(NamedTuple):
    """exint_train_operand."""

    values: Any = None
    codes: Any = None
    steps: Any = None
    gradient: Any = None

    @property
    def shape(self) -> Any:
        return (self.codes if self.values is None else self.values).shape


def _typed(array: Array | None, what: str) -> Typed | None:
    return None if array is None else typed(array, what)


def call(
    context: "_native.Context",
    function: int,
    flat: Flat,
    geometry: Geometry,
    sides: Sequence[Side],
    output: Array | None,
    seed: int | None,
) -> None:
    lhs, rhs = ([_typed(array, name) for array in side] for side, name in zip(sides, ("lhs", "rhs"), strict=True))
    call_library(
        _native.train, context, function, flat, geometry, lhs, rhs, _typed(output, "the output"), None, seed, 0
    )


def with_room(side: Side, format: Format, steps_shape: Sequence[int]) -> Side:
    """Adds arrays for the side's codes and steps."""
    codes = np.empty_like(side.values, dtype_of(format.codes_type()))
    return Side(side.values, codes, np.empty(steps_shape, np.float32))


def forward(
    context: "_native.Context",
    function: int,
    flat: Flat,
    geometry: Geometry,
    sides: Sequence[Side],
    keeps: Sequence[bool],
    dtype: Any,
    seed: int | None,
) -> tuple[Array, list[Side]]:
    """The output, and the sides with the codes of those that are to be kept."""
    shapes = shapes_of(function, flat, geometry, sides[0].shape, sides[1].shape)
    filled = [with_room(side, Format(flat, i), shapes.steps[i]) if keeps[i] else side for i, side in enumerate(sides)]
    output = np.empty(shapes.output, dtype)
    call(context, function, flat, geometry, filled, output, seed)
    return output, filled
