"""The engines behind one interface. Each is imported when first loaded, so that a fresh process holds only one."""

import importlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

from numpy.typing import NDArray

if TYPE_CHECKING:
    import onnx

Array = NDArray[Any]
Feed = Mapping[str, Array]
Infer = Callable[[Feed], Sequence[Array]]
Run = Callable[[], Sequence[Array]]


@dataclass(frozen=True)
class Case:
    """A model and values for its inputs."""

    name: str
    model: Path
    x: Array  # the first input
    others: Feed = field(default_factory=dict)

    # If there are any, each run takes the next of these groups of calls. Its first call ever is on the inputs above.
    traffic: Sequence[Sequence[Feed]] = ()

    keeps_float32: bool = False  # OpenVINO would take bfloat16 where the processor has it

    def groups(self, first_input: str) -> Sequence[Sequence[Feed]]:
        return self.traffic or [[{first_input: self.x, **self.others}]]


def _runner(infer: Infer, groups: Sequence[Sequence[Feed]]) -> Run:
    """A run gives the outputs of its first call."""
    upcoming = itertools.cycle(groups)
    return lambda: list(map(infer, next(upcoming)))[0]  # noqa: RUF015


def _exint_session(model: Path, threads: int) -> Any:
    import exint

    return exint.InferenceSession(model, threads=threads)


def onnxruntime_session(model: Path | str | bytes, threads: int, *, exact: bool = False, optimize: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _openvino(case: Case, threads: int) -> Run:
    """At its fastest: compiled for the shape if there is only one, and with no copy of the input or outputs."""
    import openvino

    core = openvino.Core()
    model = core.read_model(case.model)
    groups = case.groups(model.inputs[0].any_name)
    if not case.traffic:
        model.reshape({name: list(array.shape) for name, array in groups[0][0].items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if case.keeps_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    shares = {"share_inputs": True, "share_outputs": not case.traffic}  # a later call would overwrite them
    return _runner(lambda feed: request.infer(feed, **shares).to_tuple(), groups)


@dataclass(frozen=True)
class Engine:
    package: str
    session: Callable[[Path, int], Any] | None  # with ONNX Runtime's interface; None for OpenVINO
    is_rival: bool = False  # a peer in its default mode
    can_be_capped: bool = True


ENGINES = {
    "exint": Engine("exint", _exint_session),
    "ort": Engine("onnxruntime", onnxruntime_session, is_rival=True, can_be_capped=False),
    "ort-exact": Engine("onnxruntime", partial(onnxruntime_session, exact=True), can_be_capped=False),
    "openvino": Engine("openvino", None, is_rival=True),
}

ONEDNN_ISAS = {"avx2": "AVX2", "avxvnni": "AVX2_VNNI", "avx512": "AVX512_CORE", "avx512vnni": "AVX512_CORE_VNNI"}


def engine_of(spec: str) -> Engine:
    """`spec` is an engine's name, then any number of ":VARIABLE=value" to have in the environment as it loads."""
    return ENGINES[spec.split(":")[0]]


def _environment_of(spec: str) -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, [setting.split("=", 1) for setting in spec.split(":")[1:]])


def open_session(spec: str, model: Path, threads: int) -> Any:
    create = engine_of(spec).session
    assert create
    with _environment_of(spec):
        return create(model, threads)


def load(spec: str, case: Case, threads: int) -> Run:
    if not engine_of(spec).session:
        with _environment_of(spec):
            return _openvino(case, threads)
    session = open_session(spec, case.model, threads)
    return _runner(partial(session.run, None), case.groups(session.get_inputs()[0].name))


def version(spec: str) -> str:
    return str(importlib.import_module(engine_of(spec).package).__version__).split("-")[0]


def cap_instruction_set(isa: str) -> None:
    """For the rest of the process, which must not have loaded an OpenVINO model yet."""
    os.environ.update(EXINT_ISA=isa, ONEDNN_MAX_CPU_ISA=ONEDNN_ISAS[isa])


def multiply_adds(case: Case) -> int:
    session = _exint_session(case.model, 1)
    feeds = case.groups(session.get_inputs()[0].name)[0]
    return sum(step.multiply_adds for feed in feeds for step in session.steps(feed))


def reference_outputs(model: "onnx.ModelProto", x: Array, **others: Array) -> Sequence[Array]:
    """ONNX Runtime where it cannot saturate: on the file's own float operators, or in its exact mode if it has none."""
    has_integer_operators = any(node.op_type.startswith("QLinear") for node in model.graph.node)
    session = onnxruntime_session(
        model.SerializeToString(), 1, exact=has_integer_operators, optimize=has_integer_operators
    )
    outputs: Sequence[Array] = session.run(None, {session.get_inputs()[0].name: x, **others})
    return outputs
