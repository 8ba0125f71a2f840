"""Programs written for ONNX Runtime. The stand-in takes over a module's name, so it is tried in other processes."""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import exint
from fronts import DIGITS, model_of
from graphs import build

MODEL = DIGITS / "model.onnx"
FEED = {"image": np.ones((1, 1, 8, 8), np.float32)}

PACKAGE = """
import importlib.metadata, importlib.util, json, sys
import numpy as np
import onnxruntime as ort
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions, get_device
from onnxruntime.capi import _pybind_state as C
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidProtobuf, NoSuchFile
from beside import NAME

def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind:
        return True

ort.disable_telemetry_events()
ort.set_default_logger_severity(4)
assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime") == ort.__version__
assert tuple(map(int, ort.__version__.split(".")[:2])) >= (1, 23)
assert get_device() in ("CPU", "GPU") and "CPUExecutionProvider" in C.get_available_providers()
options = SessionOptions()
options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
options.logid, options.enable_mem_reuse, options.use_deterministic_compute = "test", False, True
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
session = InferenceSession(sys.argv[1], options, ["CoreMLExecutionProvider"], disabled_optimizers=[])
session.disable_fallback()
session.set_providers(["CPUExecutionProvider"])
image, stop = np.ones((1, 1, 8, 8), np.float32), ort.RunOptions()
stop.add_run_config_entry("key", "value")
(scores,) = session.run(None, {"image": image}, stop)
stop.terminate = True
print(json.dumps({
    "engine": type(session).__module__.split(".")[0],
    "scores": scores.tolist(),
    "names": [NAME, __name__, session._model_path, sys.argv[2:], stop.get_run_config_entry("key")],
    "providers": session.get_provider_options(),
    "entry": session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"),
    "errors": [
        raises(Fail, session.run, None, {"image": image}, stop),
        raises(InvalidArgument, session.run, None, {"image": image.astype(np.uint8)}),
        raises(InvalidArgument, session.run, None, {"image": image[..., :3]}),
        raises(NoSuchFile, InferenceSession, "absent.onnx"),
        raises(InvalidProtobuf, InferenceSession, b"no model"),
    ],
}))
"""


def python(*words, cwd=None, status=0):
    environment = {**os.environ, "PYTHONPATH": str(Path(exint.__file__).parents[1]), "ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, *map(str, words)], env=environment, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def test_a_script_runs_unchanged_with_onnxruntimes_answers(tmp_path):
    (tmp_path / "beside.py").write_text("NAME = 'beside'")
    (tmp_path / "package.py").write_text(PACKAGE)
    words = tmp_path / "package.py", MODEL, "--help"
    theirs, ours = (
        json.loads(python(*front, *words).stdout.splitlines()[-1]) for front in ([], ["-m", "exint.replace"])
    )
    assert (theirs.pop("engine"), ours.pop("engine")) == ("onnxruntime", "exint")
    np.testing.assert_allclose(ours.pop("scores"), theirs.pop("scores"), atol=0.05)
    assert ours == theirs and all(ours["errors"])


def test_a_module_and_its_spawned_workers_get_the_stand_in(tmp_path):
    (tmp_path / "program.py").write_text("""
import multiprocessing, sys
import onnxruntime
from onnxruntime.transformers.io_binding_helper import TypeHelper

def engine():
    return onnxruntime.InferenceSession.__module__.split(".")[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(engine), TypeHelper.ort_type_to_numpy_type("tensor(float)").__name__)
    sys.exit(int(sys.argv[1]))
""")
    assert python("-m", "exint.replace", "-m", "program", 7, cwd=tmp_path, status=7).stdout == "exint float32\n"


def test_set_seed_makes_later_sessions_repeat_their_numbers(tmp_path):
    onnx.save(build("y = RandomNormalLike(x)", {"x": np.zeros(4, np.float32)}), tmp_path / "noise.onnx")
    (tmp_path / "program.py").write_text("""
import numpy as np, onnxruntime

for seed in None, None, 0, 0, -7:
    if seed is not None:
        onnxruntime.set_seed(seed)
    print(onnxruntime.InferenceSession("noise.onnx").run(None, {"x": np.zeros(4, np.float32)})[0].tolist())
""")
    lines = python("-m", "exint.replace", "program.py", cwd=tmp_path).stdout.splitlines()
    assert [lines.index(line) for line in lines] == [0, 1, 2, 2, 4]


def test_an_earlier_import_is_replaced_with_one_warning():
    done = python(
        "-Walways",
        "-c",
        """
import onnxruntime.capi._pybind_state, exint
exint.replace_onnxruntime()
exint.replace_onnxruntime()
from onnxruntime.capi._pybind_state import Fail, RunOptions
assert Fail is exint.Error and RunOptions is exint.RunOptions
""",
    )
    assert done.stderr.count("UserWarning: onnxruntime is imported already") == 1


def test_a_missing_script_is_named():
    assert "there is no script 'absent.py'" in python("-m", "exint.replace", "absent.py", status=2).stderr


@pytest.mark.parametrize("filled", [False, True])
def test_metadata_is_onnxruntimes(filled):
    model = onnx.load(MODEL)
    del model.metadata_props[:]
    if filled:
        model.domain, model.model_version, model.graph.doc_string = "org.example", 7, "a graph"
        helper.set_model_props(model, {"character": "一\n二\n" * 3000, "empty": ""})
    ours, theirs = (
        engine.InferenceSession(model.SerializeToString()).get_modelmeta() for engine in (exint, onnxruntime)
    )
    assert vars(ours) == {name: getattr(theirs, name) for name in vars(ours)}


def test_terminate_ends_the_run_that_has_those_options_only():
    names = ["x", *(f"y{i}" for i in range(3000))]
    nodes = [helper.make_node("MatMul", [name, "x"], [result]) for name, result in itertools.pairwise(names)]
    chain = model_of(nodes, [("x", "float32", ["n", "n"])], [(names[-1], "float32", ["n", "n"])])
    session, options, results = exint.InferenceSession(chain, threads=1), exint.RunOptions(), queue.Queue()
    session.run_async(None, {"x": np.eye(1000, dtype=np.float32)}, lambda *result: results.put(result), 5, options)
    time.sleep(0.1)
    options.terminate = True
    small = {"x": np.eye(2, dtype=np.float32)}
    assert np.array_equal(session.run(None, small)[0], small["x"])
    outputs, user_data, message = results.get(timeout=60)
    assert (outputs, user_data) == ([], 5) and "cancelled" in message
    for call in session.run, session.run_with_ort_values:
        with pytest.raises(exint.Error, match="terminate"):
            call(None, small, options)
    with pytest.raises(exint.Error, match="terminate"):
        session.run_with_iobinding(session.io_binding(), options)
    options.terminate = False
    assert np.array_equal(session.run(None, small, options)[0], small["x"])


def test_run_async_calls_back_on_another_thread():
    session, results = exint.InferenceSession(MODEL), queue.Queue()
    session.run_async(None, FEED, lambda *result: results.put((*result, threading.current_thread())), "mine")
    outputs, user_data, message, thread = results.get(timeout=60)
    assert np.array_equal(outputs, session.run(None, FEED))
    assert (user_data, message) == ("mine", "") and thread is not threading.current_thread()


def test_naming_the_cpu_provider_does_not_ask_for_cuda(monkeypatch):
    asked, create = [], exint._native.create_context
    monkeypatch.setattr(exint._native, "create_context", lambda *given: asked.append(given[1]) or create(*given))
    session = exint.InferenceSession(MODEL, providers=["CPUExecutionProvider", "CUDAExecutionProvider"])
    session.set_providers(["CPUExecutionProvider"])
    assert asked == [exint._values.CPU]
