"""The configuration. A field's type is checked whenever it is set. The library looks for contradictions when the
configuration is made, and again at each use."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._arguments import choice, integer, items
from .._arrays import type_name
from .._operands import TYPES, type_code
from ..errors import InvalidError, WrongTypeError
from ._numerics import NUMBER_FORMAT, IntNumerics, NoNumerics, Numerics, fields_of
from ._spellings import also_takes, call_library
from ._stored import Preprocess

Flat = list[float]  # see python/native/train.c
FORMAT_LENGTH = 14
PRODUCT_LENGTH = 2 * FORMAT_LENGTH + 2

NOISES = ("jax.uniform", "custom-1")  # exint_noise, after none
_MAYBE = (None, False, True)  # exint_maybe
_FLAGS = ("preserve_zero", "preserve_max_val", "clip", "round", "clip_gradient", "po2_scale", "use_fake_quant")


@dataclass(frozen=True)
class AbsMaxCalibration:
    """The bound is the largest magnitude among the values that share a scale."""


@dataclass(frozen=True)
class ConstantCalibration:
    bound: float

    def __post_init__(self) -> None:
        if not isinstance(self.bound, numbers.Real):
            raise WrongTypeError(f"bound is {self.bound!r}; expected a number")
        Tensor(calibration=self)


@dataclass(frozen=True)
class LocalQ:
    """Cuts a backward product's first contracted axis into equal blocks, each with scales of its own."""

    contraction_axis_shard_count: int

    def __post_init__(self) -> None:
        integer(self.contraction_axis_shard_count, "contraction_axis_shard_count", low=1)


def check(flat: Flat) -> None:
    call_library(_native.train_check, flat)


def bits_number(bits: int | None, what: str = "bits") -> int:
    return 0 if bits is None else integer(bits, what, 1, 22)


def expect(value: object, what: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        names = " or ".join("None" if kind is type(None) else kind.__name__ for kind in kinds)
        raise WrongTypeError(f"{what} is {value!r}; expected {names}")


@dataclass(slots=True)
class Tensor:
    """How one operand is quantized; docs/training.md explains the fields. `bits=None` leaves it in float."""

    bits: int | None = None
    preserve_zero: bool | None = None  # None: true, unless there is 1 bit
    preserve_max_val: bool = False
    clip: bool = True
    round: bool = True
    noise: str | None = None
    clip_gradient: bool = False
    calibration: AbsMaxCalibration | ConstantCalibration = AbsMaxCalibration()
    calib_shared_axes: Sequence[int] | None = None
    po2_scale: bool = False
    scale_stop_grad: bool = True
    use_fake_quant: bool = False
    use_fwd_quant: bool | None = None
    preprocess: Preprocess | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "preserve_zero" and value is None:
            value = self.bits != 1
        if name in (*_FLAGS, "scale_stop_grad") or (name == "use_fwd_quant" and value is not None):
            expect(value, name, bool)
        elif name == "calibration":
            expect(value, name, AbsMaxCalibration, ConstantCalibration)
        elif name == "bits":
            value = bits_number(value) or None
        elif name == "noise" and value is not None:
            choice(value, name, NOISES)
        elif name == "calib_shared_axes" and value is not None:
            value = tuple(integer(axis, "an axis of calib_shared_axes", 0, 7) for axis in items(value, name))
        elif name == "preprocess" and value is not None and not callable(value):
            raise WrongTypeError(f"preprocess is {value!r}; expected a function or a Freezer")
        object.__setattr__(self, name, value)

    def __post_init__(self) -> None:
        check(self._flat())

    @classmethod
    def make(cls, bits: int | None) -> "Tensor":
        return cls(bits)

    @property
    def numerics(self) -> Numerics:
        """The fields from `bits` to `clip_gradient`, as one value that may be assigned."""
        if self.bits is None:
            return NoNumerics(self.noise)
        return IntNumerics(*(getattr(self, name) for name in NUMBER_FORMAT))

    @numerics.setter
    def numerics(self, numerics: Numerics) -> None:
        checked = Tensor(**fields_of(numerics))
        for name in NUMBER_FORMAT:
            setattr(self, name, getattr(checked, name))

    def _flat(self) -> Flat:
        axes = self.calib_shared_axes
        bound = self.calibration.bound if isinstance(self.calibration, ConstantCalibration) else None
        return [
            float(self.bits or 0),
            *[1.0 if getattr(self, name) else 0.0 for name in _FLAGS],
            *((0.0, 0.0) if axes is None else (1.0, float(sum({1 << axis for axis in axes})))),
            0.0 if self.noise is None else 1.0 + NOISES.index(self.noise),
            *((0.0, 0.0) if bound is None else (1.0, float(bound))),
            0.0 if self.use_fwd_quant is None else 1.0 + self.use_fwd_quant,
        ]


Tensor.__init__ = also_takes(numerics=fields_of)(Tensor.__init__)  # type: ignore[method-assign]


def tensor_from(flat: Flat) -> Tensor:
    bits, *flags, has_axes, axes, noise, is_constant, bound, use_fwd_quant = flat[:FORMAT_LENGTH]
    named: dict[str, Any] = {name: bool(flag) for name, flag in zip(_FLAGS, flags, strict=True)}
    return Tensor(
        int(bits) or None,
        noise=(None, *NOISES)[int(noise)],
        calibration=ConstantCalibration(bound) if is_constant else AbsMaxCalibration(),
        calib_shared_axes=[axis for axis in range(8) if int(axes) >> axis & 1] if has_axes else None,
        use_fwd_quant=_MAYBE[int(use_fwd_quant)],
        **named,
    )


def _accumulator_name(dtype: Any) -> str | None:
    """Takes a name, or a type of NumPy's, JAX's or PyTorch's."""
    if dtype is None:
        return None
    plain = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    return type_name(type_code(plain, "dg_accumulator_dtype", ("int32", "float32", "float16", "bfloat16")))


@dataclass(slots=True)
class DotGeneralRaw:
    """One product, or a convolution."""

    lhs: Tensor = field(default_factory=Tensor)
    rhs: Tensor = field(default_factory=Tensor)
    dg_accumulator_dtype: Any = None
    local_aqt: LocalQ | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("lhs", "rhs"):
            expect(value, name, Tensor)
        elif name == "local_aqt" and value is not None:
            expect(value, name, LocalQ)
        object.__setattr__(self, name, _accumulator_name(value) if name == "dg_accumulator_dtype" else value)

    def __post_init__(self) -> None:
        check(self._flat())

    @classmethod
    def make(cls, *arguments: Any, **options: Any) -> "DotGeneralRaw":
        """`dot_general_raw_make`."""
        from ._presets import dot_general_raw_make

        return dot_general_raw_make(*arguments, **options)

    @classmethod
    def make_conv_general_dilated(cls, *arguments: Any, **options: Any) -> "DotGeneralRaw":
        """`conv_general_dilated_make`."""
        from ._presets import conv_general_dilated_make

        return conv_general_dilated_make(*arguments, **options)

    @property
    def local_q(self) -> LocalQ | None:
        """FJFormer's name for `local_aqt`."""
        return self.local_aqt

    @local_q.setter
    def local_q(self, value: LocalQ | None) -> None:
        self.local_aqt = value

    def _flat(self) -> Flat:
        name = self.dg_accumulator_dtype
        shards = 0 if self.local_aqt is None else self.local_aqt.contraction_axis_shard_count
        return [*self.lhs._flat(), *self.rhs._flat(), float(0 if name is None else TYPES[name]), float(shards)]


DotGeneralRaw.__init__ = also_takes(local_q="local_aqt")(DotGeneralRaw.__init__)  # type: ignore[method-assign]


def product_from(flat: Flat) -> DotGeneralRaw:
    accumulator, shards = map(int, flat[2 * FORMAT_LENGTH : PRODUCT_LENGTH])
    sides = tensor_from(flat), tensor_from(flat[FORMAT_LENGTH:])
    return DotGeneralRaw(*sides, type_name(accumulator) if accumulator else None, LocalQ(shards) if shards else None)


@dataclass(slots=True)
class DotGeneral:
    """The forward product, and those that give the gradients of its left and right operands."""

    fwd: DotGeneralRaw = field(default_factory=DotGeneralRaw)
    dlhs: DotGeneralRaw = field(default_factory=DotGeneralRaw)
    drhs: DotGeneralRaw = field(default_factory=DotGeneralRaw)
    group_size: int | None = None  # how many neighbours along the forward sum share a scale; None: all of them

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "group_size":
            expect(value, name, DotGeneralRaw)
        elif value is not None:
            value = integer(value, name, low=1)
        object.__setattr__(self, name, value)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A stored configuration may be older than `group_size`."""
        for name, value in {"group_size": None, **state[1]}.items():
            setattr(self, name, value)

    @classmethod
    def make(cls, *arguments: Any, **options: Any) -> "DotGeneral":
        """`dot_general_make`."""
        from ._presets import dot_general_make

        return dot_general_make(*arguments, **options)

    def __post_init__(self) -> None:
        check(self._flat())

    def _flat(self) -> Flat:
        for name, product in (("dlhs", self.dlhs), ("drhs", self.drhs)):
            if product.lhs.preprocess is not None or product.rhs.preprocess is not None:
                raise InvalidError(f"{name} has a preprocess hook, but only the forward operands can have one")
        return [*self.fwd._flat(), *self.dlhs._flat(), *self.drhs._flat(), float(self.group_size or 0)]


def config_from(flat: Flat) -> DotGeneral:
    fwd, dlhs, drhs = (product_from(flat[i * PRODUCT_LENGTH :]) for i in range(3))
    return DotGeneral(fwd, dlhs, drhs, group_size_of(flat) or None)


def group_size_of(flat: Flat) -> int:
    """Of a whole configuration; 0 if it has none."""
    return int(flat[3 * PRODUCT_LENGTH])


class Format:
    """What the fronts must know of one of a flat configuration's formats: 0 and 1 are forward, 2 and 3 dlhs's."""

    def __init__(self, flat: Flat, index: int) -> None:
        start = index // 2 * PRODUCT_LENGTH + index % 2 * FORMAT_LENGTH
        self.flat = list(flat[start : start + FORMAT_LENGTH])
        bits, zero, _, _, _, clips, _, _, has_axes, axes, noise, _, _, use_fwd_quant = self.flat
        self.is_quantized = bits != 0
        self.has_noise = self.is_quantized and noise != 0
        self.clips_gradient = self.is_quantized and clips != 0
        self.takes_codes = use_fwd_quant == 2
        self.shared_axes = int(axes) if has_axes else None
        self.preserves_zero = zero != 0

    def by_rows(self) -> Flat:
        """The same without noise, for a matrix with a scale for each row."""
        has_axes, axes, noise = 1.0, 2.0, 0.0
        return [*self.flat[:8], has_axes, axes, noise, *self.flat[11:]]

    def codes_type(self) -> int:
        return _native.train_codes_type(self.flat)

    def fraction(self) -> float:
        return 0.5 if not self.preserves_zero and self.codes_type() == TYPES["int8"] else 0.0
