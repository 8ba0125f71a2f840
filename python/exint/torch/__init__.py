"""exint on PyTorch's tensors. Nothing is compiled against PyTorch: `pip install exint[torch]` takes any recent one."""

from ._convert import convert, set_mode
from ._export import export
from ._layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Linear
from ._products import matmul
from ._report import LayerReport, Report, report
from ._rows import dequantize_rows, quantize_rows
from ._static import prepare_static

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LayerReport",
    "Linear",
    "Report",
    "convert",
    "dequantize_rows",
    "export",
    "matmul",
    "prepare_static",
    "quantize_rows",
    "report",
    "set_mode",
]
