"""The options, functions and exceptions."""

import enum

from exint import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    errors,
    get_available_providers,
    get_device,
)
from exint._onnxruntime import PROVIDERS
from exint._replace import set_seed

# The exceptions are left out, as `NotImplemented` would hide Python's own.
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

Fail = RuntimeException = errors.Error
InvalidArgument = errors._ArgumentError
InvalidGraph = InvalidProtobuf = errors.InvalidError
NoSuchFile = errors.FileError
NotImplemented = errors.UnsupportedError


class _NeverRaised(errors.Error):
    """What cannot happen in exint."""


EngineError = EPFail = ModelLoaded = NoModel = NotFound = _NeverRaised


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def get_version_string() -> str:
    """The release whose interface this follows. The egg-info file names it too."""
    return "1.32.0"


def get_all_providers() -> list[str]:
    return list(PROVIDERS.values())


def _do_nothing(*arguments: object, **keywords: object) -> None:
    """exint keeps no log, sends no telemetry, and loads its CUDA library by itself."""


set_default_logger_severity = set_default_logger_verbosity = _do_nothing
enable_telemetry_events = disable_telemetry_events = preload_dlls = _do_nothing
