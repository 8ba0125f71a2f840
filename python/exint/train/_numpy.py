"""Training's products on NumPy arrays of float32, float16 or bfloat16. Noise needs a `seed`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import integer
from .._arrays import Array, typed
from .._operands import FLOATS, shared_context, type_code
from ..errors import WrongTypeError
from ._arrays import Side, call, forward, with_room
from ._config import DotGeneral, DotGeneralRaw, Flat, Format, Tensor, expect
from ._geometry import CONV, DOT, QUANTIZE, Geometry, contraction, flat_for_window, needs_of, steps_shape, window
from ._stored import QTensor, no_gradients

Backward = Callable[[ArrayLike], tuple[Array, Array]]


def _floats(value: object, what: str) -> Array:
    array = typed(value, what)[0]
    type_code(array.dtype, what, FLOATS)
    return array


def _seed(seed: int | None) -> int | None:
    return None if seed is None else integer(seed, "seed", 0, 2**64 - 1)


def quantize(x: ArrayLike, config: Tensor, *, seed: int | None = None, threads: int | None = None) -> QTensor:
    """The codes and steps of `x`. By default all of it shares one scale."""
    expect(config, "config", Tensor)
    format, values = Format(config._flat(), 0), _floats(x, "x")
    axes = -1 if format.shared_axes is None else format.shared_axes
    side = with_room(Side(values), format, steps_shape(values.shape, axes))
    call(shared_context(threads), QUANTIZE, format.flat, [], [side, Side()], None, _seed(seed))
    return QTensor(side.codes, side.steps, format.fraction())


def fake_quant(x: ArrayLike, config: Tensor, *, seed: int | None = None, threads: int | None = None) -> Array:
    """The values that the codes of `x` stand for, in its type."""
    expect(config, "config", Tensor)
    values = _floats(x, "x")
    output = np.empty_like(values)
    call(shared_context(threads), QUANTIZE, config._flat(), [], [Side(values), Side()], output, _seed(seed))
    return output


def _operands(lhs: object, rhs: object) -> list[Array]:
    operands = [_floats(lhs, "lhs"), _floats(rhs, "rhs")]
    if operands[0].dtype != operands[1].dtype:
        raise WrongTypeError(f"lhs is {operands[0].dtype} and rhs is {operands[1].dtype}; expected one type")
    return operands


def _run(
    function: int,
    flat: Flat,
    fwd: DotGeneralRaw,
    geometry: Geometry,
    operands: list[Array],
    seed: int | None,
    threads: int | None,
    differentiates: bool,
) -> tuple[Array, Backward]:
    context, seed = shared_context(threads), _seed(seed)
    hooks = fwd.lhs.preprocess, fwd.rhs.preprocess
    stored = [hook(None) if hook else None for hook in hooks]
    if differentiates and any(stored):
        raise no_gradients()
    sides = [Side(None, q.codes, q.steps) if q else Side(values) for q, values in zip(stored, operands, strict=True)]
    needs = needs_of(function, flat, [differentiates] * 2)
    keeps = [needs[i].codes or bool(hooks[i] and not stored[i]) for i in range(2)]
    dtype = operands[0].dtype
    output, sides = forward(context, function, flat, geometry, sides, keeps, dtype, seed)
    for i, hook in enumerate(hooks):
        if hook and not stored[i]:
            hook(QTensor(sides[i].codes, sides[i].steps, Format(flat, i).fraction()))
    saved = [side if need.values else side._replace(values=None) for side, need in zip(sides, needs, strict=True)]

    def backward(gradient: ArrayLike) -> tuple[Array, Array]:
        """The gradients of lhs and rhs, from that of the output. It may read them, so they must not have changed."""
        lhs, rhs = (side._replace(gradient=np.empty(side.shape, dtype)) for side in saved)
        call(context, function + 1, flat, geometry, [lhs, rhs], _floats(gradient, "the gradient"), seed)
        return lhs.gradient, rhs.gradient

    return output, backward


def _dot(lhs: object, rhs: object, dimension_numbers: Any, config: DotGeneral, *rest: Any) -> tuple[Array, Backward]:
    expect(config, "config", DotGeneral)
    operands = _operands(lhs, rhs)
    geometry = contraction(dimension_numbers, operands[0].ndim, operands[1].ndim)
    return _run(DOT, config._flat(), config.fwd, geometry, operands, *rest)


def dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: Any,
    config: DotGeneral,
    *,
    seed: int | None = None,
    threads: int | None = None,
) -> Array:
    """`dimension_numbers` is ((lhs contracting axes, rhs's), (lhs batch axes, rhs's)), as in `jax.lax.dot_general`."""
    return _dot(lhs, rhs, dimension_numbers, config, seed, threads, False)[0]


def dot_general_vjp(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: Any,
    config: DotGeneral,
    *,
    seed: int | None = None,
    threads: int | None = None,
) -> tuple[Array, Backward]:
    """The output, and a function from its gradient to those of `lhs` and `rhs`."""
    return _dot(lhs, rhs, dimension_numbers, config, seed, threads, True)


def _convolve(
    lhs: object,
    rhs: object,
    config: DotGeneralRaw | DotGeneral,
    differentiates: bool,
    /,
    *,
    strides: Any = 1,
    padding: Any = 0,
    lhs_dilation: Any = 1,
    rhs_dilation: Any = 1,
    groups: int = 1,
    seed: int | None = None,
    threads: int | None = None,
) -> tuple[Array, Backward]:
    fwd = config.fwd if isinstance(config, DotGeneral) else config
    expect(fwd, "config", DotGeneralRaw)
    x, w = _operands(lhs, rhs)
    flat = flat_for_window(config, x.ndim, w.ndim)
    geometry = window(x.shape[1:-1], w.shape[:-2], strides, padding, lhs_dilation, rhs_dilation, groups)
    if x.ndim > 3:
        return _run(CONV, flat, fwd, geometry, [x, w], seed, threads, differentiates)
    output, backward = _run(CONV, flat, fwd, geometry, [x[:, None], w[None]], seed, threads, differentiates)

    def without_rows(gradient: ArrayLike) -> tuple[Array, Array]:
        left, right = backward(np.expand_dims(_floats(gradient, "the gradient"), 1))
        return left[:, 0], right[0]

    return output[:, 0], without_rows


def conv_general_dilated(lhs: ArrayLike, rhs: ArrayLike, config: DotGeneralRaw | DotGeneral, **options: Any) -> Array:
    """Cross-correlates lhs[N, spatial..., C] with rhs[spatial..., C / groups, K], along 1 to 3 spatial axes.

    `strides`, `lhs_dilation` and `rhs_dilation` are a number, or one for each axis. So is `padding`, where an axis
    may also have (before, after); or it is "SAME" or "VALID". The other options are `groups`, `seed` and `threads`.
    """
    return _convolve(lhs, rhs, config, False, **options)[0]


def conv_general_dilated_vjp(
    lhs: ArrayLike, rhs: ArrayLike, config: DotGeneralRaw | DotGeneral, **options: Any
) -> tuple[Array, Backward]:
    """The output, and a function from its gradient to those of `lhs` and `rhs`.

    They are found by a DotGeneral's `dlhs` and `drhs`, or in float for a DotGeneralRaw.
    """
    return _convolve(lhs, rhs, config, True, **options)
