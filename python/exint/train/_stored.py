"""Codes that outlive a call, and the hook that keeps them."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidError


@dataclass(frozen=True)
class QTensor:
    """A quantized operand, in the arrays of the library that made it.

    `steps` broadcasts over a product's output, or, from `quantize`, over `codes`. Without `preserve_zero`, int8 codes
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


class Freezer:
    """A `preprocess` hook. TRAIN does nothing, CONVERT stores each call's codes, and SERVE supplies them."""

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

    def __call__(self, quantized: QTensor | None) -> QTensor | None:
        if self._mode is QuantMode.CONVERT and quantized is not None:
            self.stored = quantized
        if self._mode is not QuantMode.SERVE:
            return None
        if self.stored is None:
            raise InvalidError("there are no codes to serve: run once in the mode 'convert' first")
        return self.stored


def no_gradients() -> InvalidError:
    return InvalidError("a product of stored codes (the mode 'serve') has no backward pass")
