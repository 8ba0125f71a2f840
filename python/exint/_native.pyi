from collections.abc import Callable
from typing import Any, NewType, TypeAlias, TypeVar

from ._arrays import Array, Named, Typed
from ._values import Place

Context = NewType("Context", object)
Model = NewType("Model", object)
Session = NewType("Session", object)
State = NewType("State", object)
Operator = NewType("Operator", object)

_Value = tuple[str, int, list[int | str | None], float, int]
_Result = TypeVar("_Result")

version: str

# context.c
def create_context(threads: int, device: int, memory_limit: int, /) -> Context: ...
def describe_context(context: Context, /) -> tuple[int, str]: ...
def call_watching(run_options: object, function: Callable[..., _Result], arguments: tuple[Any, ...], /) -> _Result: ...
def call_reporting(
    report: Callable[[str, int, int], object] | None, function: Callable[..., _Result], arguments: tuple[Any, ...], /
) -> _Result: ...
def available_isas() -> list[str]: ...
def cpu_name() -> str: ...

# model.c
def load_model(
    context: Context,
    path: bytes,
    parts: tuple[tuple[bytes, bytes], ...],
    math: int,
    lowering: bool,
    extra_outputs: tuple[bytes, ...],
    tuning: bytes,
    integer_io: bool,
    all_integer: int,
    strict: bool,
    map_files: bool,
    seed: int = 0,
) -> Model: ...
def describe_model(model: Model, /) -> tuple[list[_Value], list[_Value]]: ...
def describe_metadata(model: Model, /) -> tuple[str, str, str, str, str, int, list[tuple[str, str]]]: ...
def list_changes(model: Model, /) -> list[str]: ...
def list_overridable(model: Model, /) -> list[_Value]: ...
def list_parts(model: Model, /) -> list[tuple[bytes, bytes]]: ...
def save_model(model: Model, path: bytes, /) -> None: ...
def list_warnings(model: Model, /) -> list[str]: ...

# session.c
def create_session(model: Model, recycles: bool = False, /) -> Session: ...
def run(
    session: Session,
    feed: list[Named],
    targets: list[Named],
    wanted: list[int],
    stream: int = 0,
    allocate: Callable[[int, int, tuple[int, ...]], Typed | None] | None = None,
    /,
) -> list[Array]: ...
def wait_for_run(session: Session, /) -> None: ...
def list_steps(session: Session, feed: list[Named], timed: bool, /) -> list[tuple[Any, ...]]: ...
def tune(session: Session, feed: list[Named], path: bytes, /) -> None: ...

# state.c
def create_state(model: Model, names: tuple[bytes, ...], max_length: int, cache_bits: int, /) -> State: ...
def fork_state(state: State, model: Model, /) -> State: ...
def truncate_state(state: State, length: int, /) -> None: ...
def state_length(state: State, /) -> int: ...
def state_keeps(state: State, output: int, /) -> bool: ...
def advance(
    session: Session, states: tuple[State, ...], feed: list[Named], wanted: list[int], last_only: bool, /
) -> list[Array]: ...

# operators.c. A geometry is strides, dilations, pads and groups, or empty for a matrix product. An epilogue is output
# channels, scale, bias, activation, post_scale, rounding, and the input's and output's zero points.
Epilogue: TypeAlias = tuple[int, Typed | None, Typed | None, int, float, int, int, int]

def create_operator(
    context: Context, weights: Typed, zeros: Typed, algorithm: bytes, geometry: tuple[int, ...], /
) -> Operator: ...
def list_algorithms(operator: Operator, /) -> list[str]: ...
def conv_output_shape(operator: Operator, x: Typed, /) -> tuple[int, ...]: ...
def run_operator(
    operator: Operator, x: Typed, out: Typed | None, output_type: int, epilogue: Epilogue, stream: int = 0, /
) -> Array: ...

# rows.c
def quantize_rows(
    context: Context,
    x: Typed,
    codes: Typed,
    min: Typed,
    max: Typed,
    bits: int,
    group_size: int,
    unpacked: bool,
    stream: int = 0,
    /,
) -> None: ...
def dequantize_rows(
    context: Context,
    out: Typed,
    codes: Typed,
    min: Typed,
    max: Typed,
    bits: int,
    group_size: int,
    unpacked: bool,
    stream: int = 0,
    /,
) -> None: ...

# train.c. A side is its values, codes, steps and gradient.
def train_preset(which: int, first_bits: int, second_bits: int, third_bits: int, /) -> list[float]: ...
def train_check(flat: list[float], /) -> None: ...
def train_codes_type(flat: list[float], /) -> int: ...
def train(
    context: Context,
    function: int,
    flat: list[float],
    geometry: list[int],
    lhs: list[Typed | None],
    rhs: list[Typed | None],
    output: Typed | None,
    bias: Typed | None,
    seed: int | None,
    stream: int,
    /,
) -> None: ...

# openmp.c
def create_openmp_context(threads: int, gomp_parallel: int, /) -> Context: ...

# dlpack.c
def describe_dlpack(capsule: object, /) -> tuple[int, tuple[int, ...]]: ...
def locate_dlpack(capsule: object, /) -> tuple[int, int, bool]: ...
def make_dlpack(place: Place, owner: object, /) -> Any: ...

# tensor.c
def allocate_tensor(context: Context, place: Place, /) -> tuple[int, object]: ...
def copy_tensor(context: Context, source: Place, target: Place, /) -> None: ...
def wait_for_device(context: Context, /) -> None: ...

# quantize.c
Quantizer = NewType("Quantizer", object)
Comparison = NewType("Comparison", object)

def create_quantizer(
    model: Model,
    scheme: int,
    activations: int,
    ranges: int,
    percentile: float,
    block_size: int,
    per_tensor: bool,
    bias_correction: bool,
    exclude: tuple[bytes, ...],
    min_sqnr: float,
    per_tensor_activations: bool,
    reduce_range: bool,
    uniform_bits: bool,
    standard_onnx: bool,
    equalize: bool,
    /,
) -> Quantizer: ...
def add_to_quantizer(quantizer: Quantizer, session: Session, feed: list[Named], /) -> None: ...
def save_quantized(
    quantizer: Quantizer, path: bytes, /
) -> tuple[
    tuple[int, int, int, int, int, int, int, int, float], list[tuple[str, str, str]], list[str], list[str], int
]: ...
def create_comparison(float_model: Model, quantized_model: Model, /) -> Comparison: ...
def add_to_comparison(comparison: Comparison, session: Session, feed: list[Named], /) -> None: ...
def finish_comparison(
    comparison: Comparison, html: bytes, /
) -> tuple[tuple[int, float, float, int], list[tuple[Any, ...]]] | None: ...
