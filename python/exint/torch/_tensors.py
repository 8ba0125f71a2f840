"""Tensors as the extension takes them."""

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack

from .._arrays import Typed
from .._operands import TYPES
from ..errors import UnsupportedError, WrongTypeError

FLOATS = torch.float32, torch.float16, torch.bfloat16


def check_tensor(value: object, what: str, *dtypes: torch.dtype) -> None:
    """Looks at no elements, so `torch.compile` can trace it."""
    if not isinstance(value, torch.Tensor):
        raise WrongTypeError(f"{what} is a {type(value).__name__}; expected a tensor")
    if value.dtype not in dtypes:
        raise WrongTypeError(f"{what} is {value.dtype}; expected {' or '.join(map(str, dtypes))}")


def _on_cpu(tensor: torch.Tensor, what: str) -> tuple[torch.Tensor, int]:
    if not tensor.is_cpu:
        raise UnsupportedError(f"{what} is on {tensor.device}; expected the CPU")
    return tensor.resolve_neg(), TYPES[str(tensor.dtype).removeprefix("torch.")]


def borrow(tensor: torch.Tensor, what: str) -> Typed:
    """The tensor's memory, through DLPack: after `Tensor.numpy` it could never be resized again, as FSDP does."""
    plain, code = _on_cpu(tensor, what)
    return to_dlpack(plain), code


def view(tensor: torch.Tensor, what: str) -> Typed:
    """The same as an array, for reading. NumPy has no bfloat16 of its own, so that travels as int16."""
    plain, code = _on_cpu(tensor.detach(), what)
    return np.from_dlpack(plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain), code
