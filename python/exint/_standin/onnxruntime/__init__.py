"""exint under ONNX Runtime's names. `exint.replace_onnxruntime` puts this package on the path."""

from . import capi as capi
from .capi.onnxruntime_inference_collection import *
from .capi.onnxruntime_pybind11_state import *

__version__ = get_version_string()
