"""ONNX Runtime's inner modules, which packages import from as well."""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state
