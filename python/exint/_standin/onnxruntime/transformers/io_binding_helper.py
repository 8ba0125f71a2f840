"""The part of this module that optimum needs to run a model."""

import importlib
from typing import Any

import numpy as np


def _element_name(ort_type: str) -> str:
    """NumPy's and PyTorch's name for the elements of a type such as "tensor(float)"."""
    name = ort_type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return np.dtype(_element_name(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(importlib.import_module("torch"), _element_name(ort_type))
