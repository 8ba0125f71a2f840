"""From what a caller feeds a session to what the library reads."""

from collections.abc import Sequence

import numpy as np

from . import _arrays, _cuda
from ._arguments import c_name
from ._arrays import Named
from .errors import WrongTypeError


class Input:
    """An input as the file declares it. The library refuses a name that the model lacks, and what `fit` cannot mend."""

    def __init__(self, name: str, code: int = 1, shape: Sequence[int | str | None] = ()) -> None:
        self._key, self._what = c_name(name, "an input's name"), f"input '{name}'"
        self._code, self._shape = code, shape
        self._dtype = _arrays.DTYPES.get(code)

    def fit(self, value: object, stream: int | None = None) -> Named:
        """A CUDA tensor is taken as it is, and only if there is a stream to use it on."""
        if type(value) is np.ndarray and value.dtype is self._dtype and value.ndim == len(self._shape):
            return self._key, (value, self._code)
        if type(value) is not np.ndarray and _cuda.is_cuda(value):
            if stream is None:
                raise WrongTypeError(f"{self._what} is a CUDA tensor, which only a session with device='cuda' takes")
            return self._key, _cuda.borrow(value, self._what, stream)[0]
        array, code = _arrays.typed(value, self._what, self._code)
        if code != self._code:
            array, code = _arrays.narrowed(array, self._code, self._what) or (array, code)
        if array.ndim + 1 == len(self._shape) and self._admits((1, *array.shape)):
            array = array[None]
        return self._key, (array, code)

    def _admits(self, shape: tuple[int, ...]) -> bool:
        return all(fixed == size for fixed, size in zip(self._shape, shape, strict=True) if isinstance(fixed, int))
