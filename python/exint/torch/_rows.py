"""The row quantizer, as operators that `torch.compile` can keep in its graphs.

Results are allocated by NumPy, which asks for huge pages: on fresh small ones, faults take longer than the work.
"""

import numpy as np
import torch
from torch import Tensor

from .. import _cuda
from .._arguments import integer
from .._operands import TYPES
from .._rows import decode, encode
from ..errors import InvalidError
from ._tensors import FLOATS, check_tensor, view
from ._threads import host_context


def _quantize(src: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    try:
        if src.is_cuda:
            results = _quantize_shapes(src, bits)
            _cuda.convert_rows(src, *reversed(results), bits=bits, quantizes=True)
            return results
        codes, low, high = encode(view(src, "src"), bits, None, host_context(), unpacked=True)
    except InvalidError as error:
        raise InvalidError(str(error).replace("x has", "src has", 1)) from None
    return torch.from_numpy(high), torch.from_numpy(low), torch.from_numpy(codes)


def _quantize_shapes(src: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    high, low = (src.new_empty((*src.shape[:-1], 1), dtype=torch.float32) for _ in range(2))
    return high, low, src.new_empty(src.shape, dtype=torch.uint8)


def _dequantize(codes: Tensor, max: Tensor, min: Tensor, bits: int) -> Tensor:
    if codes.is_cuda:
        values = _dequantize_shape(codes, max, min, bits)
        _cuda.convert_rows(values, codes, min, max, bits=bits, quantizes=False)
        return values
    out = np.empty(codes.shape, np.float32)
    arrays = view(codes, "codes")[0], view(min, "min")[0], view(max, "max")[0]
    decode(*arrays, bits, None, host_context(), (out, TYPES["float32"]), unpacked=True)
    return torch.from_numpy(out)


def _dequantize_shape(codes: Tensor, max: Tensor, min: Tensor, bits: int) -> Tensor:
    return codes.new_empty(codes.shape, dtype=torch.float32)


torch.library.custom_op("exint::quantize_rows", _quantize, mutates_args=()).register_fake(_quantize_shapes)
torch.library.custom_op("exint::dequantize_rows", _dequantize, mutates_args=()).register_fake(_dequantize_shape)


def _check_rows(rows: Tensor, what: str, *dtypes: torch.dtype) -> None:
    check_tensor(rows, what, *dtypes)
    if rows.ndim == 0 or rows.shape[-1] == 0:
        raise InvalidError(f"{what} has the shape {tuple(rows.shape)}; expected rows that are not empty")


def quantize_rows(src: Tensor, bits: int = 4) -> tuple[Tensor, Tensor, Tensor]:
    """(max, min, codes): each row's extremes as float32 [..., 1], and uint8 codes of `src`'s shape. No gradient."""
    _check_rows(src, "src", *FLOATS)
    high, low, codes = torch.ops.exint.quantize_rows(src.detach(), integer(bits, "bits", 1, 8))
    return high, low, codes


def dequantize_rows(codes: Tensor, max: Tensor, min: Tensor, bits: int = 4) -> Tensor:
    """The float32 values that the result of `quantize_rows` stands for. No gradient."""
    _check_rows(codes, "codes", torch.uint8)
    check_tensor(max, "max", *FLOATS)
    check_tensor(min, "min", *FLOATS)
    bounds = max.detach().float(), min.detach().float()
    values: Tensor = torch.ops.exint.dequantize_rows(codes, *bounds, integer(bits, "bits", 1, 8))
    return values
