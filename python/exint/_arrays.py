"""NumPy arrays as the extension takes and makes them."""

import contextlib
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidError, LimitError, UnsupportedError, WrongTypeError

Array = NDArray[Any]
Typed = tuple[Array, int]  # an array and its exint_type
Named = tuple[bytes, Typed]

MAX_RANK = 8
_FLOAT32, _INT32, _FLOAT16, _BFLOAT16 = 1, 6, 10, 16
_SHORT_FLOATS = _FLOAT32, _FLOAT16, _BFLOAT16
_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    _BFLOAT16: "bfloat16",
    21: "uint4",
    22: "int4",
    25: "uint2",
    26: "int2",
}
DTYPES = {code: np.dtype(name) for code, name in _NAMES.items() if code < _BFLOAT16}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def type_name(code: int) -> str:
    return _NAMES.get(code, "undefined")


def onnx_name(code: int) -> str:
    name = type_name(code)
    return {"float32": "float", "float64": "double"}.get(name, name)


def dtype_of(code: int) -> np.dtype[Any]:
    if code in DTYPES:
        return DTYPES[code]
    if code != _BFLOAT16:
        raise UnsupportedError(f"NumPy has no arrays of {onnx_name(code)}")
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    except ImportError:
        raise UnsupportedError("bfloat16 arrays need the ml_dtypes package") from None


def code_of(element_type: Any, what: str) -> int:
    """The exint_type of a NumPy type, or of ONNX's number for one."""
    if isinstance(element_type, int) and not isinstance(element_type, bool):
        if element_type in DTYPES or element_type == _BFLOAT16:
            return element_type
    elif element_type is not None:
        with contextlib.suppress(TypeError, ValueError):
            return typed(np.empty(0, element_type), what)[1]
    raise WrongTypeError(f"{what} is {element_type!r}; expected a type of real numbers or booleans")


def size_of(code: int) -> int:
    return 2 if code == _BFLOAT16 else DTYPES[code].itemsize


def empty(code: int, shape: tuple[int, ...], buffer: Any = None) -> Array:
    return np.ndarray(shape, dtype_of(code), buffer)


def typed(value: object, what: str, list_code: int = _FLOAT32) -> Typed:
    """Views `value` without a copy, unless its bytes are swapped or it is a list or number (made a `list_code`)."""
    if type(value) is np.ndarray:
        array = value
    else:
        try:
            is_plain = type(value) in (list, tuple, int, float, bool)
            array = np.asarray(value)
            if is_plain and array.dtype.kind in "biuf":
                array = _as_type(array, dtype_of(list_code))
        except (TypeError, ValueError, RuntimeError) as cause:
            raise WrongTypeError(f"{what}: cannot make an array of this {type(value).__name__}: {cause}") from cause
    if array.ndim > MAX_RANK:
        raise LimitError(f"{what} has {array.ndim} axes; exint takes at most {MAX_RANK}")
    code = _CODES.get(array.dtype)
    if code is not None:
        return array, code
    if array.dtype.name == "bfloat16":
        return array, _BFLOAT16
    if not array.dtype.isnative:
        return typed(array.astype(array.dtype.newbyteorder("=")), what)
    found = type(value).__name__ if array.dtype == object and array is not value else array.dtype
    raise WrongTypeError(f"{what} is of type {found}; expected an array of real numbers or booleans")


def narrowed(array: Array, code: int, what: str) -> Typed | None:
    """NumPy's defaults are float64 and int64, so arrays often have those by accident. None for any other mismatch."""
    if not ((array.dtype == np.float64 and code in _SHORT_FLOATS) or (array.dtype == np.int64 and code == _INT32)):
        return None
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype_of(code))
    lost = narrow != array if code == _INT32 else np.isfinite(narrow) != np.isfinite(array)
    if lost.any():
        raise InvalidError(f"{what} holds {array[lost][0]:g}, too large for {type_name(code)}")
    return narrow, code


def _as_type(array: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, array):
        raise ValueError(f"its values are not all {dtype}")
    return converted
