"""ONNX Runtime's OrtValue: a dense tensor in the memory of the CPU or the GPU."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _cuda, _native
from ._arguments import choice, integer, items
from ._arrays import Array, Typed
from ._context import DEVICES
from ._operands import shared_context
from .errors import InvalidError, LimitError, UnsupportedError, WrongTypeError

CPU, CUDA = range(len(DEVICES))  # exint_device


class Place(NamedTuple):
    """A dense tensor, as the extension takes it."""

    address: int
    device: int
    code: int
    shape: tuple[int, ...]


def device_index(device_type: object, device_id: object) -> int:
    if integer(device_id, "device_id", low=0) != 0:
        raise UnsupportedError(f"device_id is {device_id}; exint uses device 0, which CUDA_VISIBLE_DEVICES chooses")
    return choice(device_type, "device_type", DEVICES)


def checked_place(address: int, device: int, element_type: object, shape: Sequence[int]) -> Place:
    sizes = tuple(integer(size, "a size in the shape", low=0, high=2**63 - 1) for size in items(shape, "shape"))
    if len(sizes) > _arrays.MAX_RANK:
        raise LimitError(f"the shape has {len(sizes)} axes; exint takes at most {_arrays.MAX_RANK}")
    return Place(address, device, _arrays.code_of(element_type, "element_type"), sizes)


class OrtValue:
    """A dense tensor on the CPU or on CUDA, with the methods of ONNX Runtime's class. Its class methods make one."""

    _place: Place
    _owner: object  # it keeps the memory
    _writable: bool

    @classmethod
    def _at(cls, place: Place, owner: object, *, writable: bool = True) -> "OrtValue":
        value = cls()
        value._place, value._owner, value._writable = place, owner, writable
        return value

    @classmethod
    def _viewing(cls, array: Array, code: int) -> "OrtValue":
        return cls._at(Place(array.ctypes.data, CPU, code, array.shape), array, writable=array.flags.writeable)

    @classmethod
    def _allocated(cls, place: Place) -> "OrtValue":
        address, owner = _native.allocate_tensor(shared_context(1, DEVICES[place.device]), place)
        return cls._at(place._replace(address=address), owner)

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """On the CPU it shares the array's memory, if that is dense. On CUDA it is a copy."""
        device = device_index(device_type, device_id)
        array, code = _arrays.typed(numpy_obj, "the array")
        value = cls._viewing(np.require(array, requirements=("C", "A")), code)
        return value if device == CPU else value._copy_to(device)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Shares the array's memory, and reads it as another type of the same size, such as bfloat16."""
        value, code = cls.ortvalue_from_numpy(data), _arrays.code_of(onnx_element_type, "onnx_element_type")
        if _arrays.size_of(code) != _arrays.size_of(value._place.code):
            raise WrongTypeError(f"{_arrays.type_name(value._place.code)} cannot be read as {_arrays.type_name(code)}")
        value._place = value._place._replace(code=code)
        return value

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """New memory, with any contents. `element_type` is NumPy's, or ONNX's number for it."""
        return cls._allocated(checked_place(0, device_index(device_type, device_id), element_type, shape))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of another library's dense tensor."""
        if not hasattr(data, "__dlpack__"):
            raise WrongTypeError(f"this {type(data).__name__} has no __dlpack__")
        if isinstance(data, np.ndarray) and data.flags.c_contiguous:
            return cls.ortvalue_from_numpy(data)
        capsule = _cuda.lend(data, "the tensor", 0 if _cuda.is_cuda(data) else None)
        (code, shape), (address, device, is_dense) = _native.describe_dlpack(capsule), _native.locate_dlpack(capsule)
        if not is_dense:
            raise InvalidError("an OrtValue is dense, and this tensor is not")
        return cls._at(checked_place(address, device, code, shape), capsule)

    def data_ptr(self) -> int:
        return self._place.address

    def device_name(self) -> str:
        return DEVICES[self._place.device]

    def shape(self) -> list[int]:
        return list(self._place.shape)

    def data_type(self) -> str:
        return f"tensor({_arrays.onnx_name(self._place.code)})"

    def element_type(self) -> int:
        return self._place.code

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._place.shape) * _arrays.size_of(self._place.code)

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def numpy(self) -> Array:
        """A view of a value on the CPU, and a copy of one on CUDA."""
        address, device, code, shape = self._place
        if device != CPU:
            return self._copy_to(CPU).numpy()
        if 0 in shape:
            return _arrays.empty(code, shape)
        dtype = _arrays.dtype_of(code)
        layout = {"version": 3, "data": (address, not self._writable), "shape": shape, "typestr": f"V{dtype.itemsize}"}
        return np.asarray(SimpleNamespace(__array_interface__=layout, owner=self._owner)).view(dtype)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the contents with those of an array or value of the same type and size."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        if not self._writable:
            raise InvalidError("this OrtValue views a read-only array")
        start, target = source._place, self._place
        if math.prod(start.shape) == math.prod(target.shape):
            start = start._replace(shape=target.shape)
        _native.copy_tensor(shared_context(1, DEVICES[max(start.device, target.device)]), start, target)

    def _copy_to(self, device: int) -> "OrtValue":
        copy = OrtValue._allocated(self._place._replace(address=0, device=device))
        copy.update_inplace(self)
        return copy

    def _typed(self) -> Typed:
        return self.__dlpack__(), self._place.code

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self._place.device != CPU:
            raise InvalidError("an OrtValue on CUDA becomes an array only by a copy")
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, *, stream: int | None = None) -> Any:
        """Whatever exint writes to a value is there on return, so any stream may read it."""
        return _native.make_dlpack(self._place, self._owner)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_cuda.DLPACK_CPU if self._place.device == CPU else _cuda.DLPACK_CUDA), 0
