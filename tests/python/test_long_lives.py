"""A session that lives in a server: its files change under it, and every request has another length."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import exint
from fronts import DIGITS
from graphs import assert_same, build, sample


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
