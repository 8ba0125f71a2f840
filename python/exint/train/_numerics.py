"""AQT's objects for a number format. They are another view of a `Tensor`'s fields."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ..errors import WrongTypeError


@dataclass(frozen=True)
class NoNumerics:
    """Leaves the operand in float, where noise has no effect."""

    noise_fn: str | None = None

    def replace(self, **changes: Any) -> "NoNumerics":
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class IntNumerics:
    """`noise_fn` is the name of a noise. `dtype` has no effect, as the codes' type follows from the other fields."""

    bits: int
    preserve_zero: bool | None = None
    preserve_max_val: bool = False
    clip: bool = True
    round: bool = True
    noise_fn: str | None = None
    clip_gradient: bool = False
    dtype: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.preserve_zero is None:
            object.__setattr__(self, "preserve_zero", self.bits != 1)

    def replace(self, **changes: Any) -> "IntNumerics":
        return dataclasses.replace(self, **changes)


Numerics = IntNumerics | NoNumerics
NUMBER_FORMAT = ("bits", "preserve_zero", "preserve_max_val", "clip", "round", "noise", "clip_gradient")


def fields_of(numerics: Numerics) -> dict[str, Any]:
    """The same format as fields of a `Tensor`."""
    if isinstance(numerics, NoNumerics):
        return {"bits": None, "noise": numerics.noise_fn}
    if not isinstance(numerics, IntNumerics):
        raise WrongTypeError(f"numerics is {numerics!r}; expected IntNumerics or NoNumerics")
    return {name: getattr(numerics, "noise_fn" if name == "noise" else name) for name in NUMBER_FORMAT}
