"""Each way to `pip install`, into a new environment. These fetch NumPy and the build's tools."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
import sys, numpy, exint
assert exint.__file__.startswith(sys.prefix), exint.__file__
numpy.save(sys.argv[1], exint.InferenceSession("model.onnx").run(None, {"image": numpy.load("x.npy")})[0])
"""


@pytest.fixture(scope="module")
def building(outside):
    """Variables for a build. It goes as deep into the sources as the checkout's own, so that ccache knows the two
    for the same."""
    return {
        "CMAKE_ARGS": os.environ.get("CMAKE_FLAGS", ""),
        "CC": "cc",
        "SKBUILD_BUILD_DIR": "build/wheel",
        "TMPDIR": outside,
        "CCACHE_BASEDIR": outside,
    }


@pytest.fixture(scope="module")
def source(run, outside):
    """The working tree as a repository of its own, with an extension left over from `make python`."""
    folder = outside / "source"
    for name in run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    (folder / "python/exint/_native.abi3.so").write_text("stale")
    for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "all"]:
        run("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", *command)
    return folder


@pytest.fixture(scope="module")
def distributions(run, source, outside, building):
    """An sdist, and a wheel that is built from it."""
    run(sys.executable, "-m", "build", "--outdir", "dist", source, **building)
    return {"sdist": next(outside.glob("dist/*.tar.gz")), "wheel": next(outside.glob("dist/*.whl"))}


@pytest.mark.parametrize(("way", "compiler"), [("wheel", "cc"), ("sdist", "cc"), ("folder", "cc"), ("git", "clang")])
def test_python_and_the_command_give_the_checkouts_bits(
    run, source, distributions, building, scores, tmp_path, way, compiler
):
    requirement = (distributions | {"folder": source, "git": f"git+{source.as_uri()}"})[way]
    programs = tmp_path / "mon environnement é/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    run(*pip, "install", "--no-compile", requirement, **building | {"CC": compiler})
    run(programs / "python", "-c", PROGRAM, tmp_path / "python.npy")
    run(programs / "exint", "run", "model.onnx", "x.npy", "-o", tmp_path)
    assert np.load(tmp_path / "python.npy").tobytes() == np.load(tmp_path / "probabilities.npy").tobytes()
    assert np.load(tmp_path / "python.npy").tobytes() == scores.tobytes()


def test_the_wheel_holds_the_package_and_the_command_alone(distributions, source):
    assert "-cp311-abi3-" in distributions["wheel"].name
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        names = {name for name in wheel.namelist() if not name.endswith("/") and ".dist-info/" not in name}
        metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("/METADATA"))).decode()
    package = {str(path.relative_to(source / "python")) for path in source.glob("python/exint/**/*") if path.is_file()}
    assert [name.partition("/")[2] for name in names ^ package] == ["scripts/exint"]
    for extra in "torch", "jax":
        assert any(line.startswith(f"Requires-Dist: {extra}") and "extra ==" in line for line in metadata.splitlines())
