"""The wheel in dist/, installed where there is no compiler. `make test-wheel` builds it."""

import json
import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fronts import DIGITS

ROOT = Path(__file__).resolve().parents[2]
TAG = f"manylinux_2_28_{platform.machine()}"
C_LIBRARY = {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"}

PROGRAM = """
import sys, numpy, exint
assert exint.__file__.startswith(sys.prefix), exint.__file__
numpy.save("y.npy", exint.InferenceSession(sys.argv[1]).run(None, {"image": numpy.load("x.npy")})[0])
"""


@pytest.fixture(scope="module")
def wheel():
    [path] = ROOT.glob(f"dist/*-cp311-abi3-{TAG}.whl")
    return path


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("wheel") / "environment/bin"


@pytest.fixture(scope="module")
def run(wheel, programs):
    """Runs a program of a new environment, whose own folder is all of the PATH."""
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

    def run(*command, cwd=None):
        return subprocess.check_output(command, env=variables | {"PATH": str(programs)}, cwd=cwd, text=True)

    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-compile", wheel)
    return run


def test_python_gives_the_checkouts_bits(run, cli, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((5, 1, 8, 8), np.float32))
    run("python", "-c", PROGRAM, DIGITS / "model.onnx", cwd=tmp_path)
    cli("run", DIGITS / "model.onnx", tmp_path / "x.npy", "-o", tmp_path)
    assert np.load(tmp_path / "y.npy").tobytes() == np.load(tmp_path / "probabilities.npy").tobytes()


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_the_command_reads_images(run, suffix, tmp_path):
    Image.open(DIGITS / "seven.pgm").save(image := tmp_path / f"seven{suffix}", quality=95)
    result = json.loads(run("exint", "run", DIGITS / "model.onnx", image, "--top", "1", "--json", "-o", tmp_path))
    assert result["outputs"] and np.load(tmp_path / "probabilities.npy").argmax() == 7


@pytest.mark.usefixtures("run")
def test_the_binaries_need_only_the_c_library_of_2018(programs):
    [extension] = programs.parent.glob("lib/*/site-packages/exint/*.so")
    for binary in programs / "exint", extension:
        headers = subprocess.check_output(["objdump", "-p", binary], text=True)
        assert {name for name in re.findall(r"NEEDED +(\S+)", headers) if not name.startswith("ld-linux")} <= C_LIBRARY
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28


def test_it_holds_the_licences_of_what_it_bundles(wheel):
    with zipfile.ZipFile(wheel) as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist() if "/licenses/" in name)
    assert all(name in text for name in ("Independent JPEG Group", "libpng", "Jean-loup Gailly"))
