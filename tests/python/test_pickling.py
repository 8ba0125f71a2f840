import copy
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import exint
from fronts import DIGITS

MODEL = DIGITS / "model.onnx"
FEED = {"image": np.random.default_rng(0).random((3, 1, 8, 8), np.float32)}


def again(session):
    return pickle.loads(pickle.dumps(session))


def assert_same(first, second, feed=FEED):
    assert (first.get_inputs(), first.get_outputs()) == (second.get_inputs(), second.get_outputs())
    assert first.steps(feed) == second.steps(feed)
    assert [y.tobytes() for y in first.run(None, feed)] == [y.tobytes() for y in second.run(None, feed)]


@pytest.fixture(params=[True, False], ids=["one file", "a file each"])
def scattered(request, tmp_path):
    """The demo's model, with its weights in external files."""
    path = tmp_path / "model/model.onnx"
    path.parent.mkdir()
    options = {"save_as_external_data": True, "all_tensors_to_one_file": request.param, "size_threshold": 64}
    onnx.save(onnx.load(MODEL), path, **options)
    assert path.stat().st_size < MODEL.stat().st_size / 2
    return path


@pytest.mark.parametrize("source", [MODEL, MODEL.read_bytes()], ids=["path", "bytes"])
@pytest.mark.parametrize(
    "options",
    [{"lowering": False}, {"extra_outputs": ["image_QuantizeLinear_Output"]}, {"math": "fast", "all_integer": "int8"}],
)
def test_options_survive(source, options):
    session = exint.InferenceSession(source, exint.SessionOptions(intra_op_num_threads=3), **options)
    session.run(None, FEED)
    for twin in again(session), again(again(session)), copy.deepcopy(session):
        assert_same(twin, session)
        assert (twin.threads, twin.changes) == (3, session.changes)


def test_integer_inputs_survive():
    session = exint.InferenceSession(MODEL, integer_io=True)
    assert_same(again(session), session, {"image": np.uint8(FEED["image"] * 255)})


def test_a_worker_needs_no_file(scattered):
    session = exint.InferenceSession(scattered)
    shutil.rmtree(scattered.parent)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (got,) = pool.submit(session.run, None, FEED).result()
    assert got.tobytes() == exint.InferenceSession(MODEL).run(None, FEED)[0].tobytes()


def test_a_pickle_holds_what_was_loaded_and_not_what_the_path_now_has(scattered):
    session = exint.InferenceSession(scattered)
    for file in scattered.parent.iterdir():
        size = file.stat().st_size
        file.unlink()
        file.write_bytes(bytes(size))
    assert_same(again(session), exint.InferenceSession(MODEL))


def test_an_unpickled_session_saves_the_same_file(scattered, tmp_path):
    session = exint.InferenceSession(scattered)
    session.save(tmp_path / "first.onnx")
    shutil.rmtree(scattered.parent)
    again(session).save(tmp_path / "second.onnx")
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


@pytest.mark.filterwarnings("error")
def test_a_tuning_travels(scattered, tmp_path, monkeypatch):
    exint.InferenceSession(scattered, threads=1).tune(tmp_path / "tuning")
    session = exint.InferenceSession(scattered, threads=1, tuning=tmp_path / "tuning")
    (tmp_path / "tuning").unlink()
    assert_same(again(again(session)), session)
    if session.isa != "portable":
        monkeypatch.setenv("EXINT_ISA", "portable")
        with pytest.warns(UserWarning, match=f"made for 'kernels {session.isa}'"):
            again(session)


class Named(exint.InferenceSession):
    def __init__(self, name):
        self._name = name
        super().__init__(MODEL)
        self.classes = 10


def test_a_subclass_keeps_its_attributes():
    twin = again(again(Named("digits")))
    assert (type(twin), twin._name, twin.classes) == (Named, "digits", 10)


def test_a_stored_pickle_of_version_1_opens():
    stored = Path(__file__).parent / "stored"
    session = pickle.loads((stored / "version-1.pickle").read_bytes())
    feed = {"x": np.arange(648).astype(np.uint8).reshape(1, 8, 9, 9)}
    assert_same(session, exint.InferenceSession(stored / "tuned.onnx"), feed)


def test_a_later_version_is_refused():
    state = exint.InferenceSession(MODEL).__getstate__() | {"version": 2}
    with pytest.raises(exint.errors.UnsupportedError, match="version 2"):
        object.__new__(exint.InferenceSession).__setstate__(state)
