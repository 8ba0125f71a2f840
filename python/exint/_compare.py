"""Finding where a quantized model loses accuracy."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from . import _native
from ._arguments import c_path
from ._progress import Progress, reporting
from ._samples import Path, Sample, Source
from .errors import InvalidError


@dataclass(frozen=True)
class ComparedLayer:
    """See `exint_layer_error` in exint/quantize.h."""

    name: str
    op: str
    tensor: str
    position: int
    own_sqnr: float
    total_sqnr: float
    clipped: float
    low: float
    high: float
    min: float
    max: float
    spread: float = math.nan


@dataclass(frozen=True)
class CompareReport:
    """See `exint_compare_report` in exint/quantize.h. The layer with the worst error of its own is first."""

    samples: int
    sqnr: float
    top1_agreement: float
    unmatched_tensors: int
    layers: list[ComparedLayer]


def compare(
    float_model: Path | bytes,
    quantized_model: Path | bytes,
    inputs: Iterable[Sample],
    *,
    html: Path | None = None,
    progress: Progress = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> CompareReport:
    """Measures each layer of a model that any tool has quantized, as `exint compare` does.

    `inputs` are samples; they and `progress` are as in `quantize`. `html` names a page to write.
    """
    page = b"" if html is None else c_path(html, "html")
    source = Source(float_model, threads, memory_limit)
    comparison = _native.create_comparison(source.model, Source(quantized_model, 1, memory_limit).model)
    with reporting(progress) as report:
        source.feed_each(inputs, partial(_native.add_to_comparison, comparison), "comparing", report)
    result = _native.finish_comparison(comparison, page)
    if result is None:
        raise InvalidError("there are no inputs to compare the models on")
    figures, layers = result
    return CompareReport(*figures, [ComparedLayer(*layer) for layer in layers])
