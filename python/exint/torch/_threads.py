"""A context that works on PyTorch's own threads. Those spin between operators, so a second pool would fight them."""

import ctypes
import functools
import os

import torch

from .. import _native
from .._operands import shared_context


@functools.cache
def _start_of_a_team() -> int | None:
    """The address of GOMP_parallel in the OpenMP library that PyTorch is linked with, if there is one."""
    try:
        return ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value
    except (OSError, AttributeError):
        return None


@functools.lru_cache(maxsize=16)
def _context_for(threads: int, isa: str | None) -> "_native.Context":
    start = _start_of_a_team()
    return _native.create_openmp_context(threads, start) if start else shared_context(threads)


def host_context() -> "_native.Context":
    return _context_for(torch.get_num_threads(), os.environ.get("EXINT_ISA"))
