from exint import IOBinding, OrtValue
from exint._replace import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
