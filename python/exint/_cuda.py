"""Other libraries' CUDA tensors, borrowed through DLPack.

DLPack can neither allocate nor name a stream. So results come from PyTorch's or CuPy's own allocator, and work goes on
their current stream; any other library brings its `out`, and has the default stream.
"""

import sys
from typing import Any

from . import _native
from ._arrays import Typed, type_name
from ._operands import shared_context
from .errors import InvalidError, WrongTypeError

DLPACK_CPU, DLPACK_CUDA, _DLPACK_MANAGED = 1, 2, 13  # DLDeviceType
_DEFAULT_STREAM = 1  # what DLPack calls stream 0


def is_cuda(value: object) -> bool:
    try:
        return value.__dlpack_device__()[0] in (DLPACK_CUDA, _DLPACK_MANAGED)  # type: ignore[attr-defined]
    except (AttributeError, TypeError, ValueError, RuntimeError):
        return False


def _library(tensor: object, name: str, class_name: str) -> Any:
    module = sys.modules.get(name)
    return module if module and isinstance(tensor, getattr(module, class_name)) else None


def current_stream(tensor: Any) -> int:
    if torch := _library(tensor, "torch", "Tensor"):
        return int(torch.cuda.current_stream(tensor.device).cuda_stream)
    if cupy := _library(tensor, "cupy", "ndarray"):
        return int(cupy.cuda.get_current_stream().ptr)
    return 0


def can_allocate(like: object) -> bool:
    return bool(_library(like, "torch", "Tensor") or _library(like, "cupy", "ndarray"))


def empty(like: Any, code: int, shape: tuple[int, ...]) -> Any:
    if torch := _library(like, "torch", "Tensor"):
        return torch.empty(shape, dtype=getattr(torch, type_name(code)), device=like.device)
    if cupy := _library(like, "cupy", "ndarray"):
        return cupy.empty(shape, type_name(code))
    raise WrongTypeError(f"exint cannot allocate a CUDA {type(like).__name__}; pass one as out")


def on_host(value: Any) -> Any:
    """A copy of a CUDA tensor of PyTorch's or CuPy's; any other value as it is."""
    if _library(value, "torch", "Tensor") and is_cuda(value):
        return value.detach().cpu()
    return value.get() if _library(value, "cupy", "ndarray") else value


def lend(tensor: Any, what: str, stream: int | None) -> Any:
    """A capsule that the extension can read, ready for work on that stream. The host's tensors have no stream."""
    try:
        plain = tensor.detach() if _library(tensor, "torch", "Tensor") else tensor
        capsule = plain.__dlpack__() if stream is None else plain.__dlpack__(stream=stream or _DEFAULT_STREAM)
        _native.describe_dlpack(capsule)
    except (BufferError, TypeError, ValueError, RuntimeError) as cause:
        raise InvalidError(f"{what}: cannot borrow this {type(tensor).__name__}: {cause}") from cause
    return capsule


def borrow(tensor: Any, what: str, stream: int) -> tuple[Typed, tuple[int, ...]]:
    """The tensor as the extension takes it, ready for work on that stream, and its shape."""
    if not is_cuda(tensor):
        raise WrongTypeError(f"{what} is a {type(tensor).__name__} in the host's memory; expected a CUDA tensor")
    capsule = lend(tensor, what, stream)
    code, shape = _native.describe_dlpack(capsule)
    return (capsule, code), shape


def convert_rows(
    *tensors: Any, bits: int, quantizes: bool, group_size: int | None = None, packed: bool = False
) -> None:
    """Between rows of floats, and their codes, minima and maxima: the four tensors, in that order."""
    stream = current_stream(tensors[0])
    names = "x" if quantizes else "output", "codes", "min", "max"
    reals, codes, low, high = (borrow(tensor, name, stream)[0] for tensor, name in zip(tensors, names, strict=True))
    convert = _native.quantize_rows if quantizes else _native.dequantize_rows
    convert(shared_context(1, "cuda"), reals, codes, low, high, bits, group_size or 0, not packed, stream)
