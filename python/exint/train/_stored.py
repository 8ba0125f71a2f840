"""Codes that outlive a call, and the hook that keeps them."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidError


@dataclass(frozen=True)
class QTensor:
    """A quantized operand, in the arrays of the library that made it.

    `steps` broadcasts over a product's output, or, from `quantize`, over `codes`. With a `group_size`, it has a
    row for each group. Without `preserve_zero`, int8 codes
    have a `fraction` of 0.5.
    """

    codes: Any
    steps: Any
    fraction: float = 0.0


Preprocess = Callable[[QTensor | None], QTensor | None]
"""Called with None before the product, when it may return codes to use; if it does not, called again with new ones."""


class QuantMode(enum.Enum):
    TRAIN = "train"
    CONVERT = "convert"
    SERVE = "serve"


def _are_equal(a: QTensor, b: QTensor) -> bool:
    """For any library's arrays. Steps may differ in axes of one element, and be NaN."""
    if a.codes.shape != b.codes.shape:
        return False
    pairs = (a.codes, b.codes), (a.steps.reshape(-1), b.steps.reshape(-1))
    return all(x.shape == y.shape and ((x == y) | (x != x) & (y != y)).all() for x, y in pairs)


class Freezer:
    """A `preprocess` hook. TRAIN does nothing, CONVERT stores each call's codes, and SERVE supplies them.

    It holds one tensor. If one conversion showed it several, it may have several layers, so it then serves only values
    that still have the stored codes, and refuses others.
    """

    _converted: QTensor | None = None  # since the mode was last set to CONVERT
    _doubted: QTensor | None = None  # codes that replaced others within one conversion

    def __init__(self, mode: QuantMode | str = QuantMode.TRAIN, stored: QTensor | None = None) -> None:
        self.mode = mode
        self.stored = stored

    @property
    def mode(self) -> QuantMode:
        return self._mode

    @mode.setter
    def mode(self, mode: QuantMode | str) -> None:
        try:
            self._mode = QuantMode(mode)
        except ValueError:
            raise InvalidError(f"mode is {mode!r}; expected 'train', 'convert' or 'serve'") from None
        self._converted = None

    def _checks_values(self) -> bool:
        return self._mode is QuantMode.SERVE and self.stored is not None and self.stored is self._doubted

    def __call__(self, quantized: QTensor | None) -> QTensor | None:
        if self._mode is QuantMode.CONVERT and quantized is not None:
            last = self._converted
            if last is not None and (last is self._doubted or not _are_equal(last, quantized)):
                self._doubted = quantized
            self.stored = self._converted = quantized
        if self._mode is not QuantMode.SERVE:
            return None
        if self.stored is None:
            raise InvalidError("there are no codes to serve: run once in the mode 'convert' first")
        if not self._checks_values():
            return self.stored
        if quantized is not None and not _are_equal(self.stored, quantized):
            raise shared_freezer()
        return None


def shared_freezer() -> InvalidError:
    return InvalidError(
        "this Freezer converted several tensors, and holds only the last: give each layer its own, and convert again"
    )


def no_gradients() -> InvalidError:
    return InvalidError("a product of stored codes (the mode 'serve') has no backward pass")
