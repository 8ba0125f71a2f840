"""The min/max row quantizer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import integer
from ._arrays import Array, Typed, empty, typed
from ._operands import FLOATS, TYPES, shared_context, type_code, writable
from .errors import InvalidError, WrongTypeError

_MAX_RANK = 8


def _few_axes(value: Any) -> Any:
    """Rows do not depend on each other, so more leading axes than the library takes become one."""
    if getattr(value, "ndim", 0) <= _MAX_RANK:
        return value
    return value.reshape(math.prod(value.shape[:-1]), value.shape[-1])


def _typed(value: object, what: str) -> Typed:
    return typed(_few_axes(value), what)


def _settings(bits: int, group_size: int | None) -> tuple[int, int]:
    return integer(bits, "bits", 1, 8), 0 if group_size is None else integer(group_size, "group_size", 1, 2**63 - 1)


def encode(
    x: Typed, bits: int, group_size: int | None, context: "_native.Context", *, unpacked: bool
) -> tuple[Array, Array, Array]:
    """The codes, minima and maxima of an array of any rank."""
    bits, group = _settings(bits, group_size)
    array, code = x
    *leading, length = array.shape or (1,)
    codes = np.empty((*leading, length if unpacked else -(-length * bits // 8)), np.uint8)
    low, high = (np.empty((*leading, -(-length // group) if group else 1), np.float32) for _ in range(2))
    parts = _typed(codes, "codes"), _typed(low, "min"), _typed(high, "max")
    _native.quantize_rows(context, (_few_axes(array), code), *parts, bits, group, unpacked)
    return codes, low, high


def decode(
    codes: Array,
    low: Array,
    high: Array,
    bits: int,
    group_size: int | None,
    context: "_native.Context",
    out: Typed,
    *,
    unpacked: bool,
) -> None:
    parts = _typed(codes, "codes"), _typed(low, "min"), _typed(high, "max")
    target = _few_axes(out[0]), out[1]
    _native.dequantize_rows(context, target, *parts, *_settings(bits, group_size), unpacked)
    if not np.may_share_memory(target[0], out[0]):  # merging its axes made a copy
        out[0][...] = target[0].reshape(out[0].shape)


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """Rows of `length` packed codes. Each of the three arrays has the leading axes of what was quantized."""

    packed: NDArray[np.uint8]
    min: NDArray[np.float32]  # the last axis has an element for each group
    max: NDArray[np.float32]
    bits: int
    length: int
    group_size: int | None = None

    def __post_init__(self) -> None:
        bits, _ = _settings(self.bits, self.group_size)
        size = -(-integer(self.length, "length", 1, 2**63 - 1) * bits // 8)
        if not isinstance(self.packed, np.ndarray) or self.packed.dtype != np.uint8:
            raise WrongTypeError("packed must be a NumPy array of uint8")
        if self.packed.shape[-1:] != (size,):
            raise InvalidError(
                f"packed has the shape {self.packed.shape}, but {self.length} codes of {bits} bits fill {size} bytes"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array that was quantized."""
        return (*self.packed.shape[:-1], self.length)

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + self.min.nbytes + self.max.nbytes

    def codes(self) -> NDArray[np.uint8]:
        """A new array with one code in each byte."""
        bits = np.unpackbits(self.packed, axis=-1, count=self.length * self.bits, bitorder="little")
        return np.packbits(bits.reshape(*self.shape, self.bits), axis=-1, bitorder="little").reshape(self.shape)

    def dequantize(
        self, dtype: DTypeLike | None = None, *, out: Array | None = None, threads: int | None = None
    ) -> Array:
        """The values that the codes stand for: in a new array, of float32 by default, or else in `out`."""
        code = TYPES["float32"] if dtype is None else type_code(dtype, "dtype", FLOATS)
        target = (empty(code, tuple(self.shape)), code) if out is None else writable(out)
        if dtype is not None and target[1] != code:
            raise WrongTypeError(f"out is {target[0].dtype}, but dtype is {dtype}")
        if target[0].shape != self.shape:
            raise InvalidError(f"out has the shape {target[0].shape}; expected {self.shape}")
        decode(
            self.packed, self.min, self.max, self.bits, self.group_size, shared_context(threads), target, unpacked=False
        )
        return target[0]


def quantize_rows(
    x: ArrayLike, bits: int = 4, group_size: int | None = None, *, threads: int | None = None
) -> QuantizedRows:
    """Quantizes each slice along the last axis, or each group of `group_size` in it, between its minimum and maximum.

    `x` is float32, float16 or bfloat16, and must be finite.
    """
    array, code = _typed(x, "x")
    if getattr(x, "ndim", 0) > _MAX_RANK:
        array = array.reshape(np.shape(x))
    return QuantizedRows(
        *encode((array, code), bits, group_size, shared_context(threads), unpacked=False),
        bits,
        array.shape[-1],
        group_size,
    )
