"""exint on PyTorch's tensors. Nothing is compiled against PyTorch: `pip install exint[torch]` takes any recent one."""

from ._export import export
from ._layers import Conv2d, Linear, convert, set_mode
from ._products import matmul
from ._rows import dequantize_rows, quantize_rows

__all__ = ["Conv2d", "Linear", "convert", "dequantize_rows", "export", "matmul", "quantize_rows", "set_mode"]
