"""The Python package, with the library and the extension built under the thread sanitizer."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import exint

images = np.random.default_rng(0).random((40, 1, 8, 8), np.float32)
(want,) = exint.InferenceSession(sys.argv[1], threads=1).run(None, {"image": images})
codes = np.arange(64 * 64).reshape(64, 64).astype(np.int8)
sums = codes.astype(np.int32) @ codes.T


def work(count):
    assert np.array_equal(session.run(None, {"image": images[:count]})[0], want[:count])
    assert np.array_equal(product(codes[:count]), sums[:count])
    assert session.steps({"image": images[:count]}, timed=True)


for _ in range(10):
    session, product = exint.InferenceSession(sys.argv[1], threads=3), exint.MatMul(codes, output_dtype="int32")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(40, 0, -1)))
print(exint.__file__)
"""


def test_many_threads_on_one_session(tmp_path):
    def call(*command, **options):
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    call("cmake", "-S", ".", "-B", "build/thread", "-DEXINT_SANITIZE=thread")
    call("cmake", "--build", "build/thread", "-j", str(os.cpu_count()), "--target", "exint_static")
    package = shutil.copytree(ROOT / "python/exint", tmp_path / "exint", ignore=shutil.ignore_patterns("*.so"))
    flags = ["-shared", "-fPIC", "-g", "-O1", "-fsanitize=thread", "-DPY_SSIZE_T_CLEAN", "-Iinclude"]
    sources = [*ROOT.glob("python/native/*.c"), "build/thread/libexint.a"]
    call("gcc", *flags, "-I", sysconfig.get_path("include"), *sources, "-o", package / "_native.abi3.so")
    runtime = call("gcc", "-print-file-name=libtsan.so")
    settings = {"PYTHONPATH": str(tmp_path), "LD_PRELOAD": runtime, "OPENBLAS_NUM_THREADS": "1"}
    shown = call(sys.executable, "-c", SCRIPT, "examples/digits/model.onnx", env=os.environ | settings)
    assert Path(shown).parent == package
