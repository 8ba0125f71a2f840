"""Tensors as the extension takes them."""

import torch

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


def view(tensor: torch.Tensor, what: str) -> Typed:
    """The tensor's memory. NumPy has no bfloat16 of its own, so that travels as int16."""
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"{what} is on {tensor.device}; expected the CPU")
    code = TYPES[str(tensor.dtype).removeprefix("torch.")]
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True), code
