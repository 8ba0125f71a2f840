"""Threads, devices and instruction sets."""

import sys

from . import _native
from ._arguments import choice, integer

DEVICES = ("cpu", "cuda")  # exint_device


def create_context(threads: int | None, device: str, memory_limit: int | None = None) -> "_native.Context":
    count = 0 if threads is None else integer(threads, "threads", low=0)
    limit = 0 if memory_limit is None else integer(memory_limit, "memory_limit", low=1, high=sys.maxsize)
    return _native.create_context(count, choice(device, "device", DEVICES), limit)


def available_isas() -> list[str]:
    """The instruction sets that this CPU runs, from "portable" up: the values that EXINT_ISA can usefully take."""
    return _native.available_isas()
