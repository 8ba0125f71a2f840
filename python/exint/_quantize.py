"""Quantizing a float model."""

import math
import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from . import _native
from ._arguments import c_name, c_path, choice, integer, items
from ._progress import Progress, reporting
from ._samples import Path, Sample, Source
from .errors import InvalidError, WrongTypeError

_SCHEMES = ("static", "dynamic", "4bit", "8bit", "auto")  # exint_quantize_scheme
_ACTIVATIONS = {"uint8": 0, "int8": 3, "int16": 5}  # exint_type, or the default


@dataclass(frozen=True)
class KeptLayer:
    """A sensitive layer that was kept in "int16" or "float32", for `min_sqnr` or by default."""

    name: str
    op: str
    type: str


@dataclass(frozen=True)
class QuantizeReport:
    """See `exint_quantize_report` in exint/quantize.h."""

    samples: int
    measured_samples: int
    layers: int
    quantized_layers: int
    float_bytes: int
    quantized_bytes: int
    float_ns: int
    quantized_ns: int
    sqnr: float
    kept: list[KeptLayer]
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    scheme: str = "static"

    def __setstate__(self, state: dict[str, object]) -> None:
        """Older pickles have no notes."""
        vars(self).update({"notes": [], **state})


def _positive(value: object, what: str) -> float:
    """None gives 0, which the library takes as the default."""
    if value is None:
        return 0
    if not isinstance(value, numbers.Real):
        raise WrongTypeError(f"{what} is {value!r}; expected a number")
    if not 0 < float(value) < math.inf:
        raise InvalidError(f"{what} is {value}; expected a number above 0")
    return float(value)


def quantize(
    model: Path | bytes,
    output: Path,
    calibration: Iterable[Sample] = (),
    *,
    scheme: Literal["static", "dynamic", "4bit", "8bit", "auto"] = "static",
    activations: Literal["uint8", "int8", "int16"] = "uint8",
    ranges: Literal["mse", "minmax", "percentile"] | None = None,
    percentile: float | None = None,
    block_size: int | None = None,
    uniform_bits: bool = False,
    standard_onnx: bool = False,
    per_tensor: bool = False,
    per_tensor_activations: bool = False,
    equalize: bool = True,
    bias_correction: bool = True,
    reduce_range: bool = False,
    exclude: Iterable[str] = (),
    min_sqnr: float | None = None,
    progress: Progress = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> QuantizeReport:
    """Writes a quantized copy of a float ONNX model, as `exint quantize` does; docs/quantizing.md has the options.

    `calibration` is read once. Each of its items is a feed, as `InferenceSession.run` takes, or the array of a model
    that has one input. `ranges` is "mse" by default, or "percentile" if one is given.

    `progress` says whether to draw a bar, which by default a terminal or a notebook gets. It may also be a function of
    a stage's name, how much of it is done, and its total.
    """
    path = c_path(output, "output")
    if ranges is None:
        ranges = "mse" if percentile is None else "percentile"
    source = Source(model, threads, memory_limit)
    quantizer = _native.create_quantizer(
        source.model,
        choice(scheme, "scheme", _SCHEMES),
        list(_ACTIVATIONS.values())[choice(activations, "activations", list(_ACTIVATIONS))],
        choice(ranges, "ranges", ("mse", "minmax", "percentile")),
        _positive(percentile, "percentile"),
        0 if block_size is None else integer(block_size, "block_size", low=1),
        per_tensor,
        bias_correction,
        tuple(c_name(name, "an excluded node") for name in items(exclude, "exclude")),
        _positive(min_sqnr, "min_sqnr"),
        per_tensor_activations,
        reduce_range,
        uniform_bits,
        standard_onnx,
        equalize,
    )
    with reporting(progress) as report:
        source.feed_each(calibration, partial(_native.add_to_quantizer, quantizer), "calibrating", report)
        figures, kept, messages, notes, chosen = _native.call_reporting(
            report, _native.save_quantized, (quantizer, path)
        )
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return QuantizeReport(*figures, [KeptLayer(*layer) for layer in kept], messages, notes, _SCHEMES[chosen])
