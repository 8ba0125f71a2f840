import gc
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import exint
from fronts import DIGITS, difference, identity, model_of

MODEL = DIGITS / "model.onnx"


def images(count, seed=0):
    return np.random.default_rng(seed).random((count, 1, 8, 8), np.float32)


def test_code_for_onnxruntime_runs_with_one_import_changed():
    def use(runtime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        assert "CPUExecutionProvider" in runtime.get_available_providers()
        session = runtime.InferenceSession(str(MODEL), sess_options=options, providers=["CPUExecutionProvider"])
        edges = [(value.name, value.type, value.shape) for value in session.get_inputs() + session.get_outputs()]
        return edges, session.get_providers(), session.run([edges[1][0]], {edges[0][0]: images(3)})

    ours, theirs = use(exint), use(onnxruntime)
    assert ours[:2] == theirs[:2]
    np.testing.assert_allclose(ours[2], theirs[2], atol=0.05)


def test_threads_come_from_the_keyword_then_the_options():
    options = exint.SessionOptions(intra_op_num_threads=3)
    assert exint.InferenceSession(MODEL, options).threads == 3
    assert exint.InferenceSession(MODEL, options, threads=1).threads == 1


def test_unavailable_provider_falls_back_with_a_warning():
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = exint.InferenceSession(MODEL, providers=[("CoreMLExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_each_session_reads_the_cap_on_instruction_sets(monkeypatch):
    assert exint.available_isas()[0] == "portable"
    for isa in exint.available_isas():
        monkeypatch.setenv("EXINT_ISA", isa)
        assert exint.InferenceSession(MODEL).isa == isa
    monkeypatch.setenv("EXINT_ISA", "sse9")
    with pytest.raises(exint.Error, match="EXINT_ISA is 'sse9'"):
        exint.InferenceSession(MODEL)


def test_model_keeps_its_own_bytes():
    want = exint.InferenceSession(MODEL).run(None, {"image": images(2)})
    buffer = bytearray(MODEL.read_bytes())
    session = exint.InferenceSession(buffer)
    buffer[:] = bytes(len(buffer))
    gc.collect()
    np.testing.assert_array_equal(session.run(None, {"image": images(2)}), want)


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "float64", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
)
def test_types_come_back_unchanged(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    (y,) = exint.InferenceSession(identity([2, 3], dtype)).run(None, {"x": x})
    np.testing.assert_array_equal(y, x, strict=True)


VIEWS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "empty": lambda x: x[:0],
    "list": lambda x: x.tolist(),
    "memoryview": memoryview,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_is_an_input(view):
    x = view(np.arange(20, dtype=np.float32).reshape(4, 5))
    (y,) = exint.InferenceSession(identity(["m", "n"])).run(None, {"x": x})
    np.testing.assert_array_equal(y, np.array(x, np.float32), strict=True)


def test_inputs_are_neither_copied_nor_kept():
    session, x = exint.InferenceSession(MODEL), images(1000)
    references = sys.getrefcount(x)
    tracemalloc.start()
    session.run(None, {"image": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    assert sys.getrefcount(x) == references
    with pytest.raises(exint.Error, match="image"):
        session.run(None, {})


def test_outputs_belong_to_the_caller():
    session = exint.InferenceSession(identity([3]))
    inputs = [np.full(3, value, np.float32) for value in range(4)]
    outputs = [session.run(None, {"x": x})[0] for x in inputs]
    del session
    np.testing.assert_array_equal(outputs, inputs)
    assert all(y.flags.writeable and not np.shares_memory(x, y) for x, y in zip(inputs, outputs, strict=True))


def test_output_shape_may_change_with_an_inputs_values():
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    model = model_of([node], [("x", "float32", [6]), ("shape", "int64", [2])], [("y", "float32", None)])
    session, x = exint.InferenceSession(model), np.arange(6, dtype=np.float32)
    for shape in ([2, 3], [2, 3], [3, 2], [1, 6], [1, 6]):
        np.testing.assert_array_equal(session.run(None, {"x": x, "shape": shape})[0], x.reshape(shape), strict=True)


def test_an_output_asked_for_twice_comes_twice():
    session = exint.InferenceSession(identity([1]))
    for value in range(3):
        assert [y.tolist() for y in session.run(["y", "y"], {"x": [value]})] == [[value], [value]]


def test_outputs_are_chosen_by_name():
    session = exint.InferenceSession(MODEL, extra_outputs=["image_QuantizeLinear_Output"])
    names = [output.name for output in session.get_outputs()]
    assert names == ["probabilities", "image_QuantizeLinear_Output"]
    x = images(2)
    codes, probabilities = session.run(names[::-1], {"image": x})
    np.testing.assert_array_equal(codes, np.rint(x / np.float32(1 / 255)).astype(np.uint8), strict=True)
    assert probabilities.shape == (2, 10)


def test_threads_share_a_session():
    session = exint.InferenceSession(MODEL, threads=2)
    feeds = [{"image": images(1 + seed % 5, seed)} for seed in range(200)]
    want = [session.run(None, feed) for feed in feeds]
    with ThreadPoolExecutor(6) as pool:
        for got, expected in zip(pool.map(lambda feed: session.run(None, feed), feeds), want, strict=True):
            np.testing.assert_array_equal(got, expected)


def test_a_run_releases_the_gil():
    """With switching all but off, the other thread gets to run only while this one is inside the library."""
    session, x = exint.InferenceSession(MODEL, threads=1), images(500)
    gate, passed = threading.Event(), []
    other = threading.Thread(target=lambda: passed.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        for _ in range(1000):
            if not passed:
                session.run(None, {"image": x})
        assert passed
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_session_works_after_an_interrupt():
    session, x = exint.InferenceSession(MODEL), images(2000)
    want = session.run(None, {"image": x})
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            while True:
                session.run(None, {"image": x})
    finally:
        signal.signal(signal.SIGALRM, previous)
    np.testing.assert_array_equal(session.run(None, {"image": x}), want)


def test_steps_describe_the_plan():
    session = exint.InferenceSession(MODEL)
    products = [step for step in session.steps() if step.is_product]
    assert [(step.name, step.is_integer) for step in products] == [("conv1", True), ("conv2", True), ("dense", True)]
    assert [step.multiply_adds for step in products] == [64 * 9 * 16, 64 * 9 * 16 * 32, 512 * 10]
    timed = [step for step in session.steps({"image": images(7)}, timed=True) if step.is_product]
    assert [step.multiply_adds for step in timed] == [7 * step.multiply_adds for step in products]
    assert timed[0].start_ns < timed[1].start_ns < timed[2].start_ns
    unlowered = exint.InferenceSession(MODEL, lowering=False).steps()
    assert [step.is_integer for step in unlowered if step.is_product] == [False] * 3


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"path_or_bytes": "absent.onnx"}, OSError, "absent.onnx"),
        ({"path_or_bytes": "a\0b"}, ValueError, "null character"),
        ({"path_or_bytes": b"<!DOCTYPE html><html>"}, ValueError, "HTML"),
        ({"path_or_bytes": 7}, TypeError, "path"),
        ({"threads": -1}, ValueError, "threads is -1"),
        ({"threads": 10**30}, ValueError, "threads"),
        ({"threads": 1.5}, TypeError, "threads is 1.5"),
        ({"device": "tpu"}, ValueError, "device is 'tpu'"),
        ({"math": "sloppy"}, ValueError, "math is 'sloppy'"),
        ({"sess_options": ["CPUExecutionProvider"]}, TypeError, "sess_options"),
        ({"providers": "CPUExecutionProvider"}, TypeError, "providers"),
        ({"providers": ["Nonesuch"]}, ValueError, "Nonesuch"),
        ({"extra_outputs": "conv1.out"}, TypeError, "extra_outputs"),
        ({"extra_outputs": ["nonesuch"]}, ValueError, "nonesuch"),
    ],
)
def test_bad_session_arguments(arguments, kind, message):
    with pytest.raises(kind, match=message) as raised:
        exint.InferenceSession(**{"path_or_bytes": MODEL} | arguments)
    assert isinstance(raised.value, exint.Error)


ONES = np.ones(2, np.float32)


@pytest.mark.parametrize(
    ("names", "feed", "kind", "message"),
    [
        (None, {"a": ONES}, ValueError, "'b'"),
        (None, {"a": ONES, "b": ONES, "c": ONES}, ValueError, "'c'"),
        (None, {"a": ONES, "b\0": ONES}, ValueError, "name"),
        (None, {"a": ONES, 1: ONES}, TypeError, "name"),
        (None, {"a": ONES, "b": np.ones(2, np.int32)}, TypeError, "'b'.*int32"),
        (None, {"a": ONES, "b": np.ones(2, np.complex64)}, TypeError, "'b'.*complex64"),
        (None, {"a": ONES, "b": None}, TypeError, "'b'.*NoneType"),
        (None, {"a": ONES, "b": [[1], [1, 2]]}, TypeError, "'b'"),
        (None, {"a": ONES, "b": ONES[None]}, ValueError, "'b'"),
        (None, {"a": ONES, "b": ONES.reshape([1] * 8 + [2])}, ValueError, "'b' has 9 axes"),
        (None, [ONES, ONES], TypeError, "input_feed"),
        (["z"], {"a": ONES, "b": ONES}, ValueError, "no output 'z'"),
        ("y", {"a": ONES, "b": ONES}, TypeError, "output_names"),
    ],
)
def test_bad_run_arguments_leave_the_session_usable(names, feed, kind, message):
    session = exint.InferenceSession(difference())
    with pytest.raises(kind, match=message) as raised:
        session.run(names, feed)
    assert isinstance(raised.value, exint.Error)
    assert session.run(None, {"b": ONES, "a": 3 * ONES})[0].tolist() == [2, 2]


def test_a_list_is_not_truncated_to_integers():
    with pytest.raises(TypeError, match="not all int64"):
        exint.InferenceSession(identity([1], "int64")).run(None, {"x": [1.5]})
