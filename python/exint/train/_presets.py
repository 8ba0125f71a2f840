"""Presets, and setters that change a configuration in place. A setter that fails changes nothing."""

import dataclasses
from collections.abc import Callable
from typing import Any

from .. import _native
from .._arguments import choice, integer
from ..errors import InvalidError
from ._config import (
    NOISES,
    ConstantCalibration,
    DotGeneral,
    DotGeneralRaw,
    LocalQ,
    Tensor,
    bits_number,
    check,
    config_from,
    expect,
)
from ._numerics import IntNumerics, NoNumerics, Numerics
from ._spellings import also_takes

_MAKE, _FULLY_QUANTIZED, _V3 = range(3)
_takes_cfg = also_takes(cfg="config")
_takes_local_q = also_takes(dlhs_local_q="dlhs_local_aqt", drhs_local_q="drhs_local_aqt")
Shards = LocalQ | int | None


def _local(shards: Shards) -> LocalQ | None:
    return shards if shards is None or isinstance(shards, LocalQ) else LocalQ(shards)


def _change(config: DotGeneral, edit: Callable[[DotGeneral], None]) -> None:
    expect(config, "config", DotGeneral)
    trial = config_from(config._flat())
    edit(trial)
    check(trial._flat())
    edit(config)


def _preset(which: int, dlhs_shards: Shards, drhs_shards: Shards, **bits: int | None) -> DotGeneral:
    first, second, third = [*(bits_number(value, name) for name, value in bits.items()), 0][:3]
    config = config_from(_native.train_preset(which, first, second, third))
    config.dlhs.local_aqt, config.drhs.local_aqt = _local(dlhs_shards), _local(drhs_shards)
    return config


def tensor_make(bits: int | None) -> Tensor:
    return Tensor(bits)


@also_takes(local_q="local_aqt")
def dot_general_raw_make(
    lhs_bits: int | None = None, rhs_bits: int | None = None, local_aqt: Shards = None
) -> DotGeneralRaw:
    return dataclasses.replace(dot_general_make(lhs_bits, rhs_bits).fwd, local_aqt=_local(local_aqt))


def conv_general_dilated_make(
    spatial_dimensions: int = 2, lhs_bits: int | None = None, rhs_bits: int | None = None
) -> DotGeneralRaw:
    """A scale for each sample on the left, and for each output channel on the right."""
    count = integer(spatial_dimensions, "spatial_dimensions", 1, 3)
    config = dot_general_raw_make(lhs_bits, rhs_bits)
    config.lhs.calib_shared_axes = list(range(1, count + 2))
    config.rhs.calib_shared_axes = list(range(count + 1))
    return config


@_takes_local_q
def dot_general_make(
    lhs_bits: int | None = None,
    rhs_bits: int | None = None,
    bwd_bits: int | None = None,
    use_fwd_quant: bool = True,
    dlhs_local_aqt: Shards = None,
    drhs_local_aqt: Shards = None,
) -> DotGeneral:
    """No noise, and nothing quantized unless bits are given."""
    expect(use_fwd_quant, "use_fwd_quant", bool)
    config = _preset(_MAKE, dlhs_local_aqt, drhs_local_aqt, lhs_bits=lhs_bits, rhs_bits=rhs_bits, bwd_bits=bwd_bits)
    _set_use_fwd_quant(config, use_fwd_quant)
    return config


def _set_use_fwd_quant(config: DotGeneral, value: bool) -> None:
    for saved in (config.dlhs.rhs, config.drhs.rhs):
        saved.use_fwd_quant = None if saved.use_fwd_quant is None else value


@_takes_local_q
def fully_quantized(
    *,
    fwd_bits: int | None = 8,
    bwd_bits: int | None = 8,
    use_fwd_quant: bool = True,
    use_stochastic_rounding: bool | None = True,
    vjp_lhs_stochastic_rounding: bool | None = None,
    vjp_rhs_stochastic_rounding: bool | None = None,
    use_dummy_static_bound: bool = False,
    dlhs_local_aqt: Shards = None,
    drhs_local_aqt: Shards = None,
) -> DotGeneral:
    """All three products in integers. To set the two `vjp_` options, pass `use_stochastic_rounding=None`."""
    pair = vjp_lhs_stochastic_rounding, vjp_rhs_stochastic_rounding
    names = "vjp_lhs_stochastic_rounding and vjp_rhs_stochastic_rounding"
    if use_stochastic_rounding is not None and pair != (None, None):
        raise InvalidError(f"{names} need use_stochastic_rounding=None")
    if use_stochastic_rounding is None and None in pair:
        raise InvalidError(f"use_stochastic_rounding is None, so set both {names}")
    if pair == (True, True):
        raise InvalidError(f"{names} are both true; pass use_stochastic_rounding=True for that")
    expect(use_fwd_quant, "use_fwd_quant", bool)
    config = _preset(_FULLY_QUANTIZED, dlhs_local_aqt, drhs_local_aqt, fwd_bits=fwd_bits, bwd_bits=bwd_bits)
    _set_use_fwd_quant(config, use_fwd_quant)
    left, right = pair if use_stochastic_rounding is None else (use_stochastic_rounding,) * 2
    set_stochastic_rounding(config, bool(left), bool(right))
    if use_dummy_static_bound:
        set_static_bound(config)
    return config


@_takes_local_q
def config_v3(
    *,
    fwd_bits: int | None = 8,
    dlhs_bits: int | None = 8,
    drhs_bits: int | None = None,
    use_dummy_static_bound: bool = False,
    rng_type: str = "jax.uniform",
    dlhs_local_aqt: Shards = None,
    drhs_local_aqt: Shards = None,
    fwd_accumulator_dtype: Any = "auto",
    dlhs_accumulator_dtype: Any = "auto",
    drhs_accumulator_dtype: Any = "auto",
) -> DotGeneral:
    """The forward product and the input's gradient in integers. An accumulator of "auto" follows from the bits."""
    config = _preset(_V3, dlhs_local_aqt, drhs_local_aqt, fwd_bits=fwd_bits, dlhs_bits=dlhs_bits, drhs_bits=drhs_bits)
    set_stochastic_rounding(config, True, False, NOISES[choice(rng_type, "rng_type", NOISES)])
    given = fwd_accumulator_dtype, dlhs_accumulator_dtype, drhs_accumulator_dtype
    pairs = zip(given, (config.fwd, config.dlhs, config.drhs), strict=True)
    set_accumulator_dtype(config, *(p.dg_accumulator_dtype if str(dtype) == "auto" else dtype for dtype, p in pairs))
    if use_dummy_static_bound:
        set_static_bound(config)
    return config


def config_v4(**options: Any) -> DotGeneral:
    """`config_v3`, but it refuses 1 bit."""
    for name in ("fwd_bits", "dlhs_bits", "drhs_bits"):
        if options.get(name) == 1:
            raise InvalidError(f"{name} is 1, which config_v4 does not take")
    return config_v3(**options)


def grouped(bits: int = 4, group_size: int = 32, *, lhs_bits: int | None = 8, bwd_bits: int | None = 8) -> DotGeneral:
    """Weights with a scale for each group along the sum, as MatMulNBits has them.

    The input is in float, or in 8 bits and the same groups. Gradients are those of the float product, with noise.
    """
    config = dot_general_make(lhs_bits, bits, bwd_bits, use_fwd_quant=False)
    config.fwd.lhs.preserve_max_val = lhs_bits is not None
    config.group_size = group_size
    set_stochastic_rounding(config, True, False)
    return config


@_takes_cfg
def set_stochastic_rounding(
    config: DotGeneral,
    vjp_lhs_stochastic_rounding: bool,
    vjp_rhs_stochastic_rounding: bool,
    implementation: str = "jax.uniform",
) -> None:
    """Sets or clears noise on the gradient (left) and on the saved tensor (right), in both backward products."""
    choice(implementation, "implementation", NOISES)

    def edit(target: DotGeneral) -> None:
        for product in (target.dlhs, target.drhs):
            product.lhs.noise = implementation if vjp_lhs_stochastic_rounding else None
            product.rhs.noise = implementation if vjp_rhs_stochastic_rounding else None

    _change(config, edit)


@_takes_cfg
def set_static_bound(config: DotGeneral, bound: float = 1.0) -> None:
    """Makes all six calibrations constant."""

    def edit(target: DotGeneral) -> None:
        for product in (target.fwd, target.dlhs, target.drhs):
            product.lhs.calibration = product.rhs.calibration = ConstantCalibration(bound)

    _change(config, edit)


@_takes_cfg
def set_accumulator_dtype(config: DotGeneral, fwd_dtype: Any, dlhs_dtype: Any, drhs_dtype: Any) -> None:
    def edit(target: DotGeneral) -> None:
        for product, dtype in ((target.fwd, fwd_dtype), (target.dlhs, dlhs_dtype), (target.drhs, drhs_dtype)):
            product.dg_accumulator_dtype = dtype

    _change(config, edit)


@_takes_cfg
def set_fwd_numerics(config: DotGeneral, fwd_numerics: Numerics | Tensor) -> None:
    """Gives both forward operands that number format. The accumulator and `use_fwd_quant` stay if they still fit."""
    expect(fwd_numerics, "fwd_numerics", IntNumerics, NoNumerics, Tensor)
    numerics = fwd_numerics.numerics if isinstance(fwd_numerics, Tensor) else fwd_numerics

    def edit(target: DotGeneral) -> None:
        new = target.fwd.lhs
        new.numerics = target.fwd.rhs.numerics = numerics
        if target.fwd.dg_accumulator_dtype == "int32" and not (2 <= (new.bits or 0) <= 8 and new.clip and new.round):
            target.fwd.dg_accumulator_dtype = None
        for saved in (target.dlhs.rhs, target.drhs.rhs):
            saved.use_fwd_quant = None if new.bits is None else bool(saved.use_fwd_quant)

    _change(config, edit)
