"""Tuning, through the command line and Python."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

import exint
from fronts import DIGITS, identity, model_of, save

MODEL = DIGITS / "model.onnx"
STORED = Path(__file__).parent / "stored"


def checksum(lines):
    """As docs/tuning.md defines it."""
    state = 0
    for line in lines:
        data = line.encode()
        whole, rest = data[: len(data) // 8 * 8], data[len(data) // 8 * 8 :]
        for word in np.frombuffer(whole + rest.ljust(7, b"\0") + bytes([len(rest) + 1]), "<u8").tolist():
            state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
            state ^= state >> 32
    return state


def write(path, lines):
    path.write_text("\n".join([*lines, f"checksum {checksum(lines):016x}", ""]))
    return path


def convolution(dtype):
    weights = np.random.default_rng(0).integers(-99, 99, (8, 8, 3, 3)).astype("int8" if dtype == "uint8" else dtype)
    nodes = [
        helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(weights)),
        helper.make_node("ConvInteger" if dtype == "uint8" else "Conv", ["x", "w"], ["y"], pads=[1] * 4),
    ]
    return model_of(nodes, [("x", dtype, [1, 8, 9, 9])], [("y", "int32" if dtype == "uint8" else dtype, None)])


def header_for(model, tmp_path):
    exint.InferenceSession(model, threads=1).tune(tmp_path / "made")
    return (tmp_path / "made").read_text().splitlines()[:5]


def algorithm_of(session):
    return next(step.algorithm for step in session.steps() if step.is_product)


def layer(algorithm, dtype):
    return f"layer {algorithm} 2 {dtype} batch=1 groups=1 inputs=8 outputs=8 y=9,9,3,1,1,1 x=9,9,3,1,1,1"


@pytest.fixture
def tuning(cli, tmp_path):
    cli("tune", MODEL, "-o", tmp_path / "digits.tuning", "--threads", 1)
    return tmp_path / "digits.tuning"


def test_a_tuned_model_gives_the_same_bits(cli, tmp_path):
    report = json.loads(cli("tune", MODEL, "-o", tmp_path / "t", "--json").stdout)
    assert 0 <= report["changed_layers"] <= report["layers"] > 0
    assert (tmp_path / "t").read_text().count("\nlayer ") == report["changed_layers"]
    tuned = cli("run", MODEL, DIGITS / "seven.pgm", "--json", "--tuning", tmp_path / "t")
    assert (tuned.stdout, tuned.stderr) == (cli("run", MODEL, DIGITS / "seven.pgm", "--json").stdout, "")


@pytest.mark.parametrize("algorithm", ["direct", "winograd2", "winograd4"])
def test_a_tuning_decides_the_algorithm(algorithm, tmp_path):
    model, feed = convolution("uint8"), {"x": np.random.default_rng(1).integers(0, 256, (1, 8, 9, 9), "uint8")}
    path = write(tmp_path / "t", [*header_for(model, tmp_path), layer(algorithm, "uint8")])
    session = exint.InferenceSession(model, threads=1, tuning=path)
    assert algorithm_of(session) == algorithm
    np.testing.assert_array_equal(session.run(None, feed), exint.InferenceSession(model).run(None, feed))


@pytest.mark.parametrize(("math", "algorithm"), [("exact", "direct"), ("fast", "winograd2")])
def test_a_tuning_cannot_change_exact_floats(math, algorithm, tmp_path):
    model = convolution("float32")
    path = write(tmp_path / "t", [*header_for(model, tmp_path), layer("winograd2", "float32")])
    assert algorithm_of(exint.InferenceSession(model, threads=1, math=math, tuning=path)) == algorithm


@pytest.mark.parametrize("line", ["model 0123456789abcdef", "processor Other", "kernels other", "threads 77"])
def test_a_tuning_for_something_else_is_ignored(line, tmp_path):
    model = convolution("uint8")
    usual = algorithm_of(exint.InferenceSession(model, threads=1))
    header = [line if old.split()[0] == line.split()[0] else old for old in header_for(model, tmp_path)]
    path = write(tmp_path / "t", [*header, layer("direct" if usual != "direct" else "winograd2", "uint8")])
    with pytest.warns(UserWarning, match=f"ignoring the tuning file .* made for '{line}'"):
        assert algorithm_of(exint.InferenceSession(model, threads=1, tuning=path)) == usual


def test_the_command_warns_of_another_model(cli, tuning, tmp_path):
    result = cli("inspect", save(tmp_path / "other.onnx", identity([2])), "--tuning", tuning, "--threads", 1)
    assert re.fullmatch("exint: warning: ignoring the tuning file .*digits.tuning.*'model .*\n", result.stderr)


def test_a_stored_file_of_version_1_opens():
    with pytest.warns(UserWarning, match="made for 'processor Any'"):
        exint.InferenceSession(STORED / "tuned.onnx", tuning=STORED / "version-1.tuning")


@pytest.mark.parametrize("end", [b"\r\n", b" \t\n  \n"])
def test_line_ends_blanks_and_a_byte_order_mark_are_no_damage(cli, tuning, end):
    tuning.write_bytes(b"\xef\xbb\xbf" + tuning.read_bytes().replace(b"\n", end) + end)
    assert cli("inspect", MODEL, "--tuning", tuning, "--threads", 1).stderr == ""


def test_any_damage_is_an_error(tuning):
    whole = tuning.read_bytes().rstrip()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            tuning.write_bytes(damaged)
            with pytest.raises(exint.Error, match=r"tuning file .*digits\.tuning: it"):
                exint.InferenceSession(MODEL, threads=1, tuning=tuning)


def test_bad_files_are_named(cli, tuning, tmp_path):
    lines = tuning.read_text().splitlines()[:5]
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (MODEL, "not a tuning file"),
        (write(tmp_path / "later", ["exint-tuning 2"]), "its version is '2'"),
        (write(tmp_path / "odd", [*lines, layer("magic", "uint8")]), "does not know: 'layer magic"),
    ]:
        assert cause in cli("inspect", MODEL, "--tuning", path, "--threads", 1, status=1).stderr


def test_the_output_is_required_and_never_the_model(cli, tmp_path):
    assert "-o FILE" in cli("tune", MODEL, status=2).stderr
    model = save(tmp_path / "model.onnx", MODEL.read_bytes())
    cli("tune", model, "-o", model, status=1)
    with pytest.raises(exint.Error, match="not a tuning already has this name"):
        exint.InferenceSession(model).tune(model)
    assert model.read_bytes() == MODEL.read_bytes()


def test_progress_is_shown_on_a_terminal_only(cli, cli_path, tmp_path):
    assert cli("tune", MODEL, "-o", tmp_path / "t").stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([cli_path, "tune", MODEL, "-o", tmp_path / "t"], stderr=terminal, stdout=subprocess.PIPE, check=True)
    assert re.match(rb"\rtuning \[ *\] +0%", os.read(screen, 4096))
    os.close(screen)
    os.close(terminal)
