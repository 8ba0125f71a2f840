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


def _quantize(
    src: Tensor, bits: int, group_size: int | None = None, packed: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    try:
        if src.is_cuda:
            results = _quantize_shapes(src, bits, group_size, packed)
            _cuda.convert_rows(src, *reversed(results), bits=bits, group_size=group_size, packed=packed, quantizes=True)
            return results
        codes, low, high = encode(view(src, "src"), bits, group_size, host_context(), unpacked=not packed)
    except InvalidError as error:
        raise InvalidError(str(error).replace("x has", "src has", 1)) from None
    return torch.from_numpy(high), torch.from_numpy(low), torch.from_numpy(codes)


def _quantize_shapes(
    src: Tensor, bits: int, group_size: int | None = None, packed: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    *leading, length = src.shape
    groups = (length + group_size - 1) // group_size if group_size else 1
    high, low = (src.new_empty((*leading, groups), dtype=torch.float32) for _ in range(2))
    return high, low, src.new_empty((*leading, (length * bits + 7) // 8 if packed else length), dtype=torch.uint8)


def _dequantize(
    codes: Tensor, max: Tensor, min: Tensor, bits: int, group_size: int | None = None, length: int | None = None
) -> Tensor:
    """The codes are packed if there is a `length`."""
    if codes.is_cuda:
        values = _dequantize_shape(codes, max, min, bits, group_size, length)
        packed = length is not None
        _cuda.convert_rows(values, codes, min, max, bits=bits, group_size=group_size, packed=packed, quantizes=False)
        return values
    out = np.empty((*codes.shape[:-1], length or codes.shape[-1]), np.float32)
    arrays = view(codes, "codes")[0], view(min, "min")[0], view(max, "max")[0]
    decode(*arrays, bits, group_size, host_context(), (out, TYPES["float32"]), unpacked=length is None)
    return torch.from_numpy(out)


def _dequantize_shape(
    codes: Tensor, max: Tensor, min: Tensor, bits: int, group_size: int | None = None, length: int | None = None
) -> Tensor:
    return codes.new_empty((*codes.shape[:-1], codes.shape[-1] if length is None else length), dtype=torch.float32)


torch.library.custom_op("exint::quantize_rows", _quantize, mutates_args=()).register_fake(_quantize_shapes)
torch.library.custom_op("exint::dequantize_rows", _dequantize, mutates_args=()).register_fake(_dequantize_shape)


def _check_rows(rows: Tensor, what: str, *dtypes: torch.dtype) -> None:
    check_tensor(rows, what, *dtypes)
    if rows.ndim == 0 or rows.shape[-1] == 0:
        raise InvalidError(f"{what} has the shape {tuple(rows.shape)}; expected rows that are not empty")


def _settings(bits: int, group_size: int | None) -> tuple[int, int | None]:
    return integer(bits, "bits", 1, 8), None if group_size is None else integer(group_size, "group_size", 1, 2**62)


def quantize_rows(
    src: Tensor, bits: int = 4, group_size: int | None = None, *, packed: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """(max, min, codes): the extremes of each row's groups as float32 [..., groups], and uint8 codes. No gradient.

    The codes have `src`'s shape; or if `packed`, each row is one stream of bits, as in `exint.QuantizedRows`.
    """
    _check_rows(src, "src", *FLOATS)
    high, low, codes = torch.ops.exint.quantize_rows(src.detach(), *_settings(bits, group_size), bool(packed))
    return high, low, codes


def dequantize_rows(
    codes: Tensor,
    max: Tensor,
    min: Tensor,
    bits: int = 4,
    group_size: int | None = None,
    *,
    packed: bool = False,
    length: int | None = None,
) -> Tensor:
    """The float32 values that the result of `quantize_rows` stands for. No gradient.

    Codes of int8 are read as the same bytes of uint8. A packed row has `length` codes; by default, all that fit in it.
    """
    _check_rows(codes, "codes", torch.uint8, torch.int8)
    check_tensor(max, "max", *FLOATS)
    check_tensor(min, "min", *FLOATS)
    bits, group_size = _settings(bits, group_size)
    if length is not None and not packed:
        raise InvalidError("length is for packed codes; pass packed=True")
    if packed:
        length = (
            codes.shape[-1] * 8 // bits if length is None else integer(length, "length", 1, 8 * codes.shape[-1] // bits)
        )
    bounds = max.detach().float(), min.detach().float()
    values: Tensor = torch.ops.exint.dequantize_rows(codes.view(torch.uint8), *bounds, bits, group_size, length)
    return values
