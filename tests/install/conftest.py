"""exint as a user gets it. Everything here runs in folders outside the checkout."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from fronts import DIGITS


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """A folder with the demo's files, and an array for the model."""
    folder = tmp_path_factory.mktemp("outside")
    shutil.copytree(DIGITS, folder, dirs_exist_ok=True)
    np.save(folder / "x.npy", np.random.default_rng(0).random((5, 1, 8, 8), np.float32))
    return folder


@pytest.fixture(scope="session")
def scores(cli, outside):
    """What the checkout's own build makes of that array."""
    cli("run", outside / "model.onnx", outside / "x.npy", "-o", outside / "wanted")
    return np.load(outside / "wanted/probabilities.npy")


@pytest.fixture(scope="session")
def run(outside):
    """Runs a command, with no variable that could lead it back to the checkout. Keywords are variables to add."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}

    def run(*command, **variables):
        environment = inherited | {name: str(value) for name, value in variables.items()}
        result = subprocess.run(command, capture_output=True, text=True, cwd=outside, env=environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
