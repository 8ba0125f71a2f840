"""For the tests of the GPU library that EXINT_CUDA_LIBRARY names: the real one, or the host model."""

import contextlib
import ctypes
import functools
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

LIBRARY = os.environ.get("EXINT_CUDA_LIBRARY", "")
IS_MODEL = "model" in os.path.basename(LIBRARY)

needs_gpu = pytest.mark.skipif(not LIBRARY, reason="`make test-gpu-model` and `make gpu-check` run these")
needs_model = pytest.mark.skipif(not IS_MODEL, reason="it needs the host model of a GPU")

_pointer, _size = ctypes.c_void_p, ctypes.c_size_t


class _Table(ctypes.Structure):
    """How exint_cuda_table begins."""

    _fields_ = (
        ("interface", ctypes.c_uint),
        ("version", ctypes.c_char_p),
        ("explain", _pointer),
        ("describe", _pointer),
        ("allocate", ctypes.CFUNCTYPE(ctypes.c_int, _size, ctypes.POINTER(_pointer))),
        ("release", ctypes.CFUNCTYPE(None, _pointer)),
        ("locate", _pointer),
        ("copy", ctypes.CFUNCTYPE(ctypes.c_int, _pointer, _pointer, _size, _pointer)),
        ("stream_create", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_pointer))),
        ("stream_destroy", _pointer),
        ("stream_wait", ctypes.CFUNCTYPE(ctypes.c_int, _pointer)),
        ("device_wait", _pointer),
        ("borrow", _pointer),
        ("give_back", _pointer),
        ("allocate_pinned", ctypes.CFUNCTYPE(ctypes.c_int, _size, ctypes.POINTER(_pointer))),
        ("release_pinned", ctypes.CFUNCTYPE(None, _pointer)),
    )


@functools.cache
def _table():
    return _Table.in_dll(ctypes.CDLL(LIBRARY), "exint_cuda")


def new_stream():
    stream = _pointer()
    assert _table().stream_create(stream) == 0
    return stream.value


@contextlib.contextmanager
def pinned(array):
    """A copy of the array in pinned memory."""
    memory = _pointer()
    assert _table().allocate_pinned(array.nbytes, memory) == 0
    try:
        copy = np.ndarray(array.shape, array.dtype, (ctypes.c_char * array.nbytes).from_address(memory.value))
        copy[...] = array
        yield copy
    finally:
        _table().release_pinned(memory)


def _copy(to, source, size, stream=None):
    assert _table().copy(to, source, size, stream) == 0 and _table().stream_wait(stream) == 0


class CudaTensor:
    """A view of a copy of an array on the device. Its DLPack capsules are NumPy's, pointed at that copy."""

    def __init__(self, array, view=lambda whole: whole):
        self._mirror, self._view, self._memory = np.array(array, order="C"), view, _pointer()
        self.streams = []
        assert _table().allocate(max(self._mirror.nbytes, 1), self._memory) == 0
        _copy(self._memory, self._mirror.ctypes.data, self._mirror.nbytes)

    def __del__(self):
        _table().release(self._memory)

    def get(self, stream=None):
        _copy(self._mirror.ctypes.data, self._memory, self._mirror.nbytes, stream)
        return self._view(self._mirror).copy()

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        array = self._view(self._mirror)
        is_bfloat16 = array.dtype.name == "bfloat16"  # which NumPy cannot export
        capsule = (array.view(np.int16) if is_bfloat16 else array).__dlpack__()
        unwrap = ctypes.PYFUNCTYPE(_pointer, ctypes.py_object, ctypes.c_char_p)
        tensor = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        _size.from_address(tensor).value += self._memory.value - self._mirror.ctypes.data
        ctypes.c_int32.from_address(tensor + ctypes.sizeof(_pointer)).value = 2
        if is_bfloat16:
            ctypes.c_uint8.from_address(tensor + ctypes.sizeof(_pointer) + 12).value = 4
        return capsule


def pose_as_cupy(monkeypatch):
    """Has CudaTensor pass for CuPy's array. The result's `ptr` is the current stream."""
    stream = SimpleNamespace(ptr=new_stream())
    cupy = SimpleNamespace(
        ndarray=CudaTensor,
        empty=lambda shape, dtype: CudaTensor(np.zeros(shape, dtype)),
        cuda=SimpleNamespace(get_current_stream=lambda: stream),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return stream
