"""Quantized neural networks with exact sums, and the same bits on every processor."""

import importlib as _importlib
import typing as _typing

from . import _native, train
from ._binding import IOBinding
from ._compare import ComparedLayer, CompareReport, compare
from ._context import available_isas
from ._onnxruntime import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ._operators import Conv2d, MatMul
from ._quantize import KeptLayer, QuantizeReport, quantize
from ._replace import replace_onnxruntime
from ._rows import QuantizedRows, quantize_rows
from ._session import InferenceSession, Step
from ._state import State
from ._values import OrtValue
from .errors import Error

__version__ = _native.version

__all__ = [
    "CompareReport",
    "ComparedLayer",
    "Conv2d",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "KeptLayer",
    "MatMul",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "QuantizeReport",
    "QuantizedRows",
    "RunOptions",
    "SessionOptions",
    "State",
    "Step",
    "available_isas",
    "compare",
    "get_available_providers",
    "get_device",
    "quantize",
    "quantize_rows",
    "replace_onnxruntime",
    "train",
]

if not _typing.TYPE_CHECKING:  # a type checker would then accept any name

    def __getattr__(name: str) -> object:
        """`exint.torch` and `exint.jax` are imported when first used, as those libraries are optional."""
        if name not in ("torch", "jax"):
            raise AttributeError(f"module 'exint' has no attribute {name!r}")
        return _importlib.import_module(f"exint.{name}")
