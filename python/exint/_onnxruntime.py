"""The names that code written for ONNX Runtime uses around its sessions."""

import enum
import warnings
from dataclasses import KW_ONLY, dataclass, field

from ._arguments import items
from ._context import create_context
from .errors import Error, InvalidError, UnsupportedError, WrongTypeError

PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


def _look_up(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidError(f"no entry was added for {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. The others tune what exint decides for itself."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2
    _: KW_ONLY
    log_verbosity_level: int = 0
    logid: str = ""
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    execution_order: int = 0
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Kept, to no effect: the keys name ONNX Runtime's internals."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _look_up(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Ignored: each plan is made for the sizes of its inputs."""

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Likewise."""


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Only `terminate` has an effect: while it is set, from any thread, the runs that have these options fail."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Kept, to no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _look_up(self._entries, key)


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says about itself; see `exint_metadata` in exint/model.h."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the file declares it. An axis is a size, a symbol, or None."""

    name: str
    type: str
    shape: list[int | str | None]
    scale: float | None = None  # where `integer_io` has made it codes, q stands for (q - zero_point) * scale
    zero_point: int | None = None


def _is_available(device: str) -> bool:
    """To ask about CUDA is to load its library."""
    if device == "cpu":
        return True
    try:
        create_context(1, device)
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    return [name for device, name in PROVIDERS.items() if _is_available(device)]


def get_device() -> str:
    return "GPU" if _is_available("cuda") else "CPU"


def device_for(providers: object) -> str:
    """The device of the first provider that is available. A list that names none is an error."""
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in items(providers, "providers")]
    devices = {name: device for device, name in PROVIDERS.items()}
    for position, name in enumerate(names):
        if not isinstance(name, str):
            raise WrongTypeError(f"providers holds {name!r}; expected a name, or a name and its options")
        if name in devices and _is_available(devices[name]):
            if position > 0:
                warnings.warn(f"{', '.join(names[:position])} not available; using {name}", stacklevel=3)
            return devices[name]
    if names:
        raise UnsupportedError(f"providers is {names}; the available ones are {get_available_providers()}")
    return "cpu"
