"""Arrays and paths as people have them, through the command line and Python alike."""

import io
import json
import os

import numpy as np
import onnx
import pytest

import exint
from fronts import DIGITS, identity, save

X = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) / 8


@pytest.fixture(params=["cli", "python"])
def run(request, cli, tmp_path):
    """Gives a saved array to a model that copies it. With `fails`, returns the message."""

    def in_python(model, path, fails):
        session, feed = exint.InferenceSession(model), {"x": np.load(path)}
        if not fails:
            return session.run(None, feed)[0]
        with pytest.raises(exint.Error) as raised:
            session.run(None, feed)
        return str(raised.value)

    def on_command_line(model, path, fails):
        result = cli("run", model, path, "-o", tmp_path, status=int(fails))
        return result.stderr if fails else np.load(tmp_path / "y.npy")

    def run(model, array, fails=False):
        front = in_python if request.param == "python" else on_command_line
        return front(save(tmp_path / "m.onnx", model), save(tmp_path / "x.npy", array), fails)

    return run


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("batch", [np.s_[:], 0], ids=["batch", "no batch"])
def test_floats_in_any_order(run, dtype, order, batch):
    np.testing.assert_array_equal(run(identity(["n", 2, 3, 4]), X[batch].astype(dtype, order)), X, strict=True)


@pytest.mark.parametrize("dtype", [">i4", "<i8", ">i8"])
def test_token_ids_without_a_batch_axis(run, dtype):
    ids = np.int32([[101, -(2**31), 2**31 - 1]])
    np.testing.assert_array_equal(run(identity(["n", "m"], "int32"), ids[0].astype(dtype)), ids, strict=True)


def test_narrowing_keeps_what_is_not_finite(run):
    x = np.array([np.inf, -np.inf, np.nan, 1e-300, 0.1])
    np.testing.assert_array_equal(run(identity([5]), x), x.astype(np.float32), strict=True)


@pytest.mark.parametrize(("dtype", "value"), [("float32", 1e39), ("float16", -65520.0), ("int32", 2**31)])
def test_narrowing_refuses_what_does_not_fit(run, dtype, value):
    assert f"holds {value:g}, too large" in run(identity([2], dtype), np.array([1, value]), fails=True)


@pytest.mark.parametrize(
    ("declared", "given", "cause"),
    [
        (["n", 3, 5, 5], (2, 5, 5, 3), "channels last (NHWC), and the model wants them first"),
        ([1, 3, "h", "w"], (7, 5, 3), "channels last (NHWC), and the model wants them first"),
        ([1, 5, 5, 3], (1, 3, 5, 5), "channels first (NCHW), and the model wants them last"),
        ([2, 3, 5, 5], (3, 5, 5), "it has shape [3,5,5]; expected [2,3,5,5]"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_axes_are_never_guessed(run, declared, given, cause, dtype):
    assert cause in run(identity(declared), np.zeros(given, dtype), fails=True)


def test_cli_holds_a_file_to_the_given_shape(cli, tmp_path):
    files = save(tmp_path / "m.onnx", identity(["n", 2, 3, 4])), save(tmp_path / "x.npy", X)
    assert "is float32[5,2,3,4] by --shape" in cli("run", *files, "--shape", "5x2x3x4", status=1).stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_cli_reads_each_version_of_npy(cli, tmp_path, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    cli("run", save(tmp_path / "m.onnx", identity(X.shape)), tmp_path / "x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X, strict=True)


@pytest.mark.parametrize(
    ("write", "array", "cause"),
    [
        (np.savez, np.array(["seven"]), "array 'arr_0': "),
        (np.savetxt, X.ravel(), "neither a .npy file nor an ONNX tensor"),
        (np.save, np.array([{"x": X}]), "dtype '|O'"),
        (np.save, np.array(["seven"]), "dtype '<U5'"),
        (np.save, X.astype(np.complex64), "dtype '<c8'"),
        (np.save, np.zeros(2, [("shape", "f4")]), "dtype 'structured'"),
    ],
)
def test_cli_names_numpys_other_files(cli, tmp_path, write, array, cause):
    write(content := io.BytesIO(), array)
    files = save(tmp_path / "m.onnx", identity(X.shape)), save(tmp_path / "x.npy", content.getvalue())
    assert cause in cli("run", *files, status=1).stderr


NAMES = ["Mes modèles (1)", "e\u0301=100% $HOME 'a'", "模型", os.fsdecode(b"caf\xe9")]


@pytest.mark.parametrize("name", NAMES, ids=["spaces", "signs", "chinese", "latin-1"])
def test_any_name_is_a_path(cli, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    onnx.save(onnx.load(DIGITS / "model.onnx"), tmp_path / "m", save_as_external_data=True, location="les poids é")
    (tmp_path / "les poids é").rename(folder / "les poids é")
    model, tuning = (tmp_path / "m").rename(folder / f"{name}.onnx"), folder / f"{name}.tuning"
    image = save(folder / f"{name}.pgm", (DIGITS / "seven.pgm").read_bytes())
    labels = save(folder / f"{name}.txt", (DIGITS / "labels.txt").read_bytes())

    exint.InferenceSession(model, threads=1).tune(tuning)
    exint.InferenceSession(str(model), threads=1, tuning=str(tuning)).save(folder / f"{name} 2.onnx")
    options = "--labels", labels, "--threads", 1, "--tuning", tuning, "-o", folder / name, "--json"
    result = cli("run", model, image, *options)
    assert (json.loads(result.stdout)["top"][0][0]["label"], result.stderr) == ("seven", "")
    assert np.load(folder / name / "probabilities.npy").argmax() == 7
    cli("run", folder / f"{name} 2.onnx", image)
    with pytest.raises(exint.errors.FileError, match=r"absent\.onnx: .*No such file"):
        exint.InferenceSession(folder / "absent.onnx")
