"""NumPy's .npz files as inputs and as samples."""

import io
import json
import zipfile

import numpy as np
import pytest

from fronts import difference, save
from graphs import build, sample

A, B = np.float32([5, 7]), np.float32([1, 2])


def npz(*unnamed, write=np.savez, **named):
    write(content := io.BytesIO(), *unnamed, **named)
    return content.getvalue()


@pytest.fixture
def subtract(cli, tmp_path):
    """Runs a - b on operands that are (prefix, contents). With `fails`, returns the message."""

    def subtract(*operands, fails=False):
        words = [f"{prefix}{save(tmp_path / f'{i}.npy', contents)}" for i, (prefix, contents) in enumerate(operands)]
        result = cli("run", save(tmp_path / "m.onnx", difference()), *words, "-o", tmp_path, status=int(fails))
        return result.stderr if fails else np.load(tmp_path / "y.npy").tolist()

    return subtract


@pytest.mark.parametrize(
    "operands",
    [
        [("", npz(b=B, labels=np.array(["x"]), a=A))],
        [("", npz(b=B.astype(">f8"), a=A, write=np.savez_compressed))],
        [("", npz(A, B))],
        [("", npz(A)), ("", npz(other=B))],
        [("", B), ("", npz(a=A))],
        [("", npz(a=B, b=B)), ("a=", npz(a=A, b=A))],
    ],
    ids=["named", "compressed", "in order", "one each", "with a .npy file", "overridden"],
)
def test_arrays_find_their_inputs(subtract, operands):
    assert subtract(*operands) == [4, 5]


def test_sizes_of_64_bits(subtract, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    contents = npz(a=A, b=B, write=np.savez_compressed)
    assert b"PK\6\6" in contents and subtract(("", contents)) == [4, 5]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npz(x=A, y=B), "has no array named 'a', as the input is, but 'x', 'y'"),
        (npz(a=A), "no file is given for input 'b'"),
        (npz(), "holds no .npy arrays"),
        (npz(a=A, b=B)[:-30], "cut short"),
        (npz(a=A, b=B).replace(A.tobytes(), B.tobytes()), "damaged"),
    ],
    ids=["other names", "too few", "empty", "cut", "changed"],
)
def test_what_is_wrong_is_named(subtract, contents, cause):
    assert cause in subtract(("", contents), fails=True)


def test_each_way_to_hold_samples_gives_the_same_model(cli, tmp_path):
    xs, zs = ([sample((2, 16), seed=seed + i) * (i + 1) for i in range(5)] for seed in (0, 10))
    model = build("s = Sub(x, z) y = MatMul(s, w)", {"x": xs[0], "z": zs[0]}, {"w": sample((16, 8))})
    path = save(tmp_path / "m.onnx", model.SerializeToString())
    for name in "x", "z", "both":
        (tmp_path / name).mkdir()
    for i, (x, z) in enumerate(zip(xs, zs, strict=True)):
        np.save(tmp_path / f"x/{i}.npy", x)
        np.save(tmp_path / f"z/{i}.npy", z)
        np.savez_compressed(tmp_path / f"both/{i}.npz", z=z, x=x)
    series = save(tmp_path / "xs.npz", npz(*xs)), save(tmp_path / "zs.npz", npz(*zs))

    def quantized(*paths):
        words = [word for source in paths for word in ("--calibration", source)]
        assert json.loads(cli("quantize", path, *words, "-o", tmp_path / "q.onnx", "--json").stdout)["samples"] == 5
        return (tmp_path / "q.onnx").read_bytes()

    assert quantized(tmp_path / "x", tmp_path / "z") == quantized(tmp_path / "both") == quantized(*series)
