"""Quantized training: its configuration, and its products on NumPy arrays. See `exint.torch` and `exint.jax` too."""

from ._config import AbsMaxCalibration, ConstantCalibration, DotGeneral, DotGeneralRaw, LocalQ, Tensor
from ._numerics import IntNumerics, NoNumerics
from ._numpy import conv_general_dilated, conv_general_dilated_vjp, dot_general, dot_general_vjp, fake_quant, quantize
from ._presets import (
    config_v3,
    config_v4,
    conv_general_dilated_make,
    dot_general_make,
    dot_general_raw_make,
    fully_quantized,
    grouped,
    set_accumulator_dtype,
    set_fwd_numerics,
    set_static_bound,
    set_stochastic_rounding,
    tensor_make,
)
from ._stored import Freezer, QTensor, QuantMode

__all__ = [
    "AbsMaxCalibration",
    "ConstantCalibration",
    "DotGeneral",
    "DotGeneralRaw",
    "Freezer",
    "IntNumerics",
    "LocalQ",
    "NoNumerics",
    "QTensor",
    "QuantMode",
    "Tensor",
    "config_v3",
    "config_v4",
    "conv_general_dilated",
    "conv_general_dilated_make",
    "conv_general_dilated_vjp",
    "dot_general",
    "dot_general_make",
    "dot_general_raw_make",
    "dot_general_vjp",
    "fake_quant",
    "fully_quantized",
    "grouped",
    "quantize",
    "set_accumulator_dtype",
    "set_fwd_numerics",
    "set_static_bound",
    "set_stochastic_rounding",
    "tensor_make",
]
