"""A session that lives in a server: its files change under it, and every request has another length."""

import ctypes
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import exint
from fronts import DIGITS
from graphs import assert_same, build, load, sample


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("has_temporary_folder", [True, False])
@pytest.mark.parametrize("is_external", [False, True])
def test_nothing_that_happens_to_the_files_matters(is_external, has_temporary_folder, tmp_path, monkeypatch):
    x, w = {"x": np.eye(300, dtype=np.float32)}, sample((300, 4000))
    path, copies = tmp_path / "m.onnx", tmp_path / "copies"
    model = build("y = MatMul(x, w) z = Gather(w, row)", x, {"w": w, "row": [7]}, outputs=("y", "z"))
    onnx.save(model, path, save_as_external_data=is_external, location="weights")
    files = list(tmp_path.iterdir())
    if has_temporary_folder:
        copies.mkdir()
    monkeypatch.setenv("TMPDIR", str(copies))
    session = exint.InferenceSession(path)
    assert is_mapped(copies) == has_temporary_folder and not list(copies.glob("*"))
    for file in files:
        file.write_bytes(bytes(file.stat().st_size))
    assert_same(session.run(None, x), [w, w[7:8]])
    for file in files:
        os.truncate(file, 0)
    session.save(tmp_path / "saved.onnx")
    assert_same(exint.InferenceSession((tmp_path / "saved.onnx").read_bytes()).run(None, x), [w, w[7:8]])
    del session
    assert not is_mapped(copies)


def test_mapping_is_an_option(tmp_path, cli):
    path, feed = tmp_path / "m.onnx", {"image": sample((1, 1, 8, 8))}
    path.write_bytes((DIGITS / "model.onnx").read_bytes())
    copied = exint.InferenceSession(path)
    assert not is_mapped(path)
    mapped = exint.InferenceSession(path, map_files=True)
    assert is_mapped(path)
    assert_same(mapped.run(None, feed), copied.run(None, feed))
    assert cli("run", path, DIGITS / "seven.pgm", "--map-files").stdout == cli("run", path, DIGITS / "seven.pgm").stdout


def masked_sums(**options):
    """A plan for n elements holds a constant of 4 n * n bytes, as a transformer's holds its mask."""
    nodes = "n = Shape(x) s = Concat<axis=0>(n, n) a = Expand(one, s) m = Trilu(a) p = Mul(m, x) y = ReduceSum(p, axis)"
    model = build(nodes, {"x": np.ones(1, np.float32)}, {"one": 1.0, "axis": [1]})
    return load(model, threads=1, **options)


def assert_serves(session, length, step=1):
    (y,) = session.run(None, {"x": np.ones(length * step, np.float32)[::step]})
    np.testing.assert_array_equal(y[:, 0], np.arange(length, 0, -1))


@pytest.mark.parametrize("step", [1, 2])
def test_plans_give_way_under_a_memory_cap(step):
    session = masked_sums(memory_limit=16 << 20)
    for length in range(1000, 1012):
        assert_serves(session, length, step)
    with pytest.raises(exint.errors.LimitError, match="memory cap"):
        assert_serves(session, 3000, step)
    assert_serves(session, 1012, step)


def test_the_plans_of_idle_callers_give_way_too():
    session = masked_sums(memory_limit=14 << 20)
    assert_serves(session, 1000)
    session._idle.append(exint._native.create_session(session._model))  # as if two threads had called at once
    assert_serves(session, 1001)


def test_spare_plans_have_a_bound_in_bytes():
    def resident_bytes():
        ctypes.CDLL(None).malloc_trim(0)  # after other tests, malloc may hold on to what has been freed
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    session = masked_sums()
    assert_serves(session, 3600)
    before = resident_bytes()
    for length in range(3599, 3594, -1):  # 49 MiB each
        assert_serves(session, length)
    assert resident_bytes() - before < 128 << 20
