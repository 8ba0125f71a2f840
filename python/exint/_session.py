"""Loading and running models."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from . import _arrays, _cuda, _native
from ._arguments import c_name, c_path, choice, integer, items
from ._arrays import Array, Named, Typed
from ._binding import IOBinding
from ._calls import call_in_background, call_with
from ._context import create_context
from ._inputs import Input
from ._onnxruntime import PROVIDERS, ModelMetadata, NodeArg, SessionOptions, device_for
from ._state import State, create_state
from ._values import OrtValue
from .errors import InvalidError, LimitError, UnsupportedError, WrongTypeError

_Parts = tuple[tuple[bytes, bytes], ...]  # the names and contents of a model's files
_PICKLE_VERSION = 1


@dataclass(frozen=True)
class Step:
    """One step of a plan; see `exint_step_info` in exint/session.h."""

    op: str
    name: str
    algorithm: str
    inputs: str
    outputs: str
    fused: list[str]
    is_product: bool
    is_integer: bool
    why_float: str | None
    multiply_adds: int
    start_ns: int
    duration_ns: int
    device: str


def _source(path_or_bytes: object) -> tuple[bytes, _Parts]:
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return b"", ((b"", bytes(path_or_bytes)),)
    if not isinstance(path_or_bytes, str | os.PathLike):
        raise WrongTypeError(f"the model is a {type(path_or_bytes).__name__}; expected a path or the file's bytes")
    return c_path(path_or_bytes, "the path"), ()


def _contents(path: bytes) -> bytes:
    return Path(os.fsdecode(path)).read_bytes() if path else b""


@contextmanager
def _as_file(contents: bytes) -> Iterator[bytes]:
    if not contents:
        yield b""
        return
    with tempfile.NamedTemporaryFile(prefix="unpickled-") as file:
        file.write(contents)
        file.flush()
        yield os.fsencode(file.name)


def _activation_type(all_integer: object) -> int:
    codes = {"uint8": 2, "int8": 3, "int16": 5}
    if all_integer is False or all_integer is None:
        return 0
    return list(codes.values())[choice("uint8" if all_integer is True else all_integer, "all_integer", list(codes))]


class InferenceSession:
    """A loaded ONNX model, used like ONNX Runtime's class of this name. Many threads may call `run` at once.

    `threads` and `device` take precedence over `sess_options` and `providers`. `math="fast"` allows algorithms that
    round differently. `extra_outputs` names inner values, which then follow the file's outputs. `lowering=False`
    runs each of the file's operators as it is written. `seed` makes random operators repeat their numbers.

    `integer_io` makes inputs and outputs integer codes. `all_integer` adds the rewrites that change results, and names
    the type that float constants get (True means "uint8"). `changes` lists what those two did. With `strict`, a run
    fails if a product stays in float.

    `map_files` saves copying a very large model's files, which must then stay unchanged while the session lives.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        device: Literal["cpu", "cuda"] = "cpu",
        math: Literal["exact", "fast"] = "exact",
        extra_outputs: Iterable[str] = (),
        lowering: bool = True,
        tuning: str | os.PathLike[str] | None = None,
        integer_io: bool = False,
        all_integer: bool | Literal["uint8", "int8", "int16"] = False,
        strict: bool = False,
        memory_limit: int | None = None,
        seed: int | None = None,
        map_files: bool = False,
    ) -> None:
        if sess_options is not None and not hasattr(sess_options, "intra_op_num_threads"):
            raise WrongTypeError(f"sess_options is {sess_options!r}; expected a SessionOptions")
        if threads is None and sess_options is not None:
            threads = sess_options.intra_op_num_threads
        options = {
            "math": choice(math, "math", ("exact", "fast")),
            "lowering": lowering,
            "extra_outputs": tuple(c_name(name, "an extra output") for name in items(extra_outputs, "extra_outputs")),
            "integer_io": integer_io,
            "all_integer": _activation_type(all_integer),
            "strict": strict,
            "seed": 0 if seed is None else integer(seed, "seed", 1, 2**64 - 1),
        }
        chosen = device_for(providers) if providers is not None and device == "cpu" else device
        tuning_path = b"" if tuning is None else c_path(tuning, "tuning")
        context = {"threads": threads, "device": chosen, "memory_limit": memory_limit}
        self._load(*_source(path_or_bytes), tuning_path, context, options, map_files)

    def _load(
        self,
        path: bytes,
        parts: _Parts,
        tuning: bytes,
        context: dict[str, Any],
        options: dict[str, Any],
        map_files: bool = False,
    ) -> None:
        foreign = set(vars(self))
        self._device = context["device"]
        self._context = create_context(**context)
        self._model = _native.load_model(self._context, path, parts, tuning=tuning, map_files=map_files, **options)
        self._settings = {"context": context, "options": options, "tuning": _contents(tuning)}
        for warning in _native.list_warnings(self._model):
            warnings.warn(warning, stacklevel=3)
        self._inputs, self._outputs = _native.describe_model(self._model)
        self._overridable = _native.list_overridable(self._model)
        self._by_input = {name: Input(name, code, shape) for name, code, shape, *_ in self._inputs + self._overridable}
        self._output_index = {name: index for index, (name, *_) in enumerate(self._outputs)}
        self._all_outputs = list(range(len(self._outputs)))
        self._idle: list[_native.Session] = []  # each caller takes one for a call; pop and append are atomic
        self._own = {*vars(self), "_own"} - foreign

    def __getstate__(self) -> dict[str, Any]:
        """The bytes that were loaded, not their paths, which another machine may lack or have other files at."""
        added = {name: value for name, value in vars(self).items() if name not in self._own}
        return {"version": _PICKLE_VERSION, "parts": _native.list_parts(self._model), "added": added, **self._settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise UnsupportedError(f"the pickle has version {state['version']}; this exint reads {_PICKLE_VERSION}")
        with _as_file(state["tuning"]) as tuning:
            self._load(b"", tuple(state["parts"]), tuning, state["context"], state["options"])
        vars(self).update(state["added"])

    @property
    def threads(self) -> int:
        return _native.describe_context(self._context)[0]

    @property
    def isa(self) -> str:
        """The instruction set in use, such as "avx512vnni"."""
        return _native.describe_context(self._context)[1]

    @property
    def changes(self) -> list[str]:
        """A line for each change that `integer_io` or `all_integer` made."""
        return _native.list_changes(self._model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the lowered graph as an ONNX file, as `exint lower` does."""
        _native.save_model(self._model, c_path(path, "path"))

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(*value) for value in self._inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Further inputs, which the file gives a value. A feed may have them too."""
        return [_node_arg(*value) for value in self._overridable]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(*value) for value in self._outputs]

    def get_providers(self) -> list[str]:
        return [PROVIDERS[self._device]]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Moves the session to the first available provider. No other thread may be using it."""
        device = "cpu" if providers is None else device_for(providers)
        if device != self._device:
            state, moved = InferenceSession.__getstate__(self), object.__new__(InferenceSession)
            moved.__setstate__({**state, "context": {**state["context"], "device": device}})
            vars(self).update(vars(moved))

    def get_modelmeta(self) -> ModelMetadata:
        fields = _native.describe_metadata(self._model)
        return ModelMetadata(*fields[:-1], dict(fields[-1]))

    @overload
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array], run_options: object = None
    ) -> list[Array]: ...

    @overload
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]: ...

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The named outputs, or all of them, as new arrays. The inputs are read in place.

        If an input is a CUDA tensor of PyTorch's or CuPy's, so are the outputs, on that library's current stream.
        """
        if run_options is not None:
            return call_with(run_options, InferenceSession.run, self, output_names, input_feed)
        wanted = self._all_outputs if output_names is None else self._indexes(output_names)
        session = self._take_session()
        try:
            if self._device == "cuda" and (tensors := _cuda_tensors(input_feed)):
                return self._run_on_cuda_tensors(session, input_feed, wanted, tensors)
            return self._making_room(_native.run, session, self._feed(input_feed), [], wanted)
        finally:
            self._idle.append(session)

    def _making_room(self, run: Callable[..., list[Array]], *arguments: object) -> list[Array]:
        try:
            return run(*arguments)
        except LimitError:
            if not self._idle:
                raise
        self._idle.clear()  # other callers' plans count toward the memory cap too
        return run(*arguments)

    def create_state(
        self,
        pairs: Mapping[str, str] | None = None,
        *,
        max_length: int | None = None,
        cache_bits: Literal[8, 4] | None = None,
    ) -> State:
        """An empty sequence for `advance`. `pairs` maps each past's name to its present's, if they are not the usual
        ones. `cache_bits` keeps keys and values as codes, which changes the results."""
        return create_state(self._model, len(self._outputs), pairs, max_length, cache_bits)

    def advance(
        self,
        states: State | Sequence[State],
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        last_only: bool = False,
    ) -> list[Array]:
        """Extends each state by its row of the inputs, and returns the outputs that are no presents.

        Masks and positions may be left out. With `last_only`, the first output is that of the last position alone.
        A call that fails leaves the states as they were.
        """
        batch = [states] if isinstance(states, State) else items(states, "states")
        if not all(isinstance(state, State) for state in batch):
            raise WrongTypeError("states must be a State, or a list of them")
        handles, wanted = tuple(state._handle for state in batch), batch[0]._results if batch else []
        feed, session = self._feed(input_feed), self._take_session()
        try:
            return call_with(run_options, self._making_room, _native.advance, session, handles, feed, wanted, last_only)
        finally:
            self._idle.append(session)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: object = None,
    ) -> None:
        """Returns at once. Another thread runs, and calls `callback(outputs, user_data, message)`. The message is empty
        unless the run failed. The input arrays must not change until then."""
        feed = dict(input_feed)
        call_in_background(lambda: self.run(output_names, feed, run_options), callback, user_data)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        """As `run`, with the outputs as values on the CPU."""
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue.ortvalue_from_numpy(_cuda.on_host(y)) for y in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        """Runs on the bound tensors, and waits for the result. Those on CUDA are used on the default stream."""
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise InvalidError("iobinding must come from this session's io_binding()")
        session = self._take_session()
        try:
            call_with(run_options, iobinding._run, session)
        finally:
            self._idle.append(session)

    def _run_on_cuda_tensors(
        self, session: "_native.Session", input_feed: Mapping[str, Any], wanted: list[int], tensors: list[Any]
    ) -> list[Any]:
        like = next(filter(_cuda.can_allocate, tensors), None)
        if like is None:
            arrays = _native.run(session, self._feed(input_feed), [], wanted)
            _native.wait_for_run(session)  # nothing ties these inputs' lives to the stream
            return arrays
        stream, outputs = _cuda.current_stream(like), {}

        def allocate(index: int, code: int, shape: tuple[int, ...]) -> Typed:
            """Even for an output that is not wanted, which would otherwise be brought to the host."""
            outputs[index] = _cuda.empty(like, code, shape)
            return _cuda.lend(outputs[index], "an output", stream), code

        _native.run(session, self._feed(input_feed, stream), [], [], stream, allocate)
        if any(type(tensor) is not type(like) for tensor in tensors):
            _native.wait_for_run(session)
        return [outputs[index] for index in wanted]

    def steps(self, input_feed: Mapping[str, Any] | None = None, *, timed: bool = False) -> list[Step]:
        """The plan for these inputs, by default zeros with 1 for each open axis. `timed` runs it once."""
        feed = self._feed(self._zeros() if input_feed is None else input_feed)
        session = self._take_session()
        try:
            return [Step(*fields) for fields in _native.list_steps(session, feed, timed)]
        finally:
            self._idle.append(session)

    def tune(self, path: str | os.PathLike[str], input_feed: Mapping[str, Any] | None = None) -> None:
        """Times the ways to run each layer on these inputs, and writes the fastest to a file for `tuning=`."""
        feed = self._feed(self._zeros() if input_feed is None else input_feed)
        _native.tune(_native.create_session(self._model), feed, c_path(path, "the path"))

    def _take_session(self) -> "_native.Session":
        try:
            return self._idle.pop()
        except IndexError:
            return _native.create_session(self._model, self._device == "cpu")

    def _zeros(self) -> dict[str, Array]:
        return {
            name: np.zeros([size if isinstance(size, int) else 1 for size in shape], _arrays.dtype_of(code))
            for name, code, shape, *_ in self._inputs
        }

    def _feed(self, input_feed: Mapping[str, Any], stream: int = 0) -> list[Named]:
        try:
            given = input_feed.items()
        except AttributeError:
            raise WrongTypeError(f"input_feed is a {type(input_feed).__name__}; expected a dict of arrays") from None
        usable = stream if self._device == "cuda" else None
        return [(self._by_input.get(name) or Input(name)).fit(value, usable) for name, value in given]

    def _input(self, name: str) -> Input:
        if not isinstance(name, str) or name not in self._by_input:
            raise InvalidError(
                f"the model has no input {name!r}; its inputs are {[arg.name for arg in self.get_inputs()]}"
            )
        return self._by_input[name]

    def _indexes(self, output_names: Sequence[str]) -> list[int]:
        names = output_names if type(output_names) is list else items(output_names, "output_names")
        for name in names:
            if not isinstance(name, str) or name not in self._output_index:
                raise InvalidError(f"the model has no output {name!r}; its outputs are {list(self._output_index)}")
        return [self._output_index[name] for name in names] or self._all_outputs


def _cuda_tensors(input_feed: Mapping[str, Any]) -> list[Any]:
    values = input_feed.values() if isinstance(input_feed, Mapping) else ()
    return [value for value in values if type(value) is not np.ndarray and _cuda.is_cuda(value)]


def _node_arg(name: str, code: int, shape: list[int | str | None], scale: float, zero_point: int) -> NodeArg:
    return NodeArg(
        name, f"tensor({_arrays.onnx_name(code)})", list(shape), scale or None, zero_point if scale else None
    )
