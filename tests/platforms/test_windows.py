"""The Windows build under Wine, beside Linux's. `make test-windows` builds it."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import large
from fronts import DIGITS, save

ROOT = Path(__file__).resolve().parents[2]
BUILD, PYTHON = ROOT / "build/windows", ROOT / "build/windows-python/python.exe"
MODEL, SEVEN, STORED = DIGITS / "model.onnx", DIGITS / "seven.pgm", ROOT / "tests/python/stored"
FOREIGN = "données 模型 🙂"  # in no code page

SHAPES = {
    "quantized/dscnn_kws_logmel_qdq.onnx": (2, 1, 40, 97),
    "quantized/minifasnet_dynamic_int8.onnx": (1, 3, 128, 128),
    "quantized/mobilenet_v2_1.0_224_int8_per_tensor.onnx": (1, 224, 224, 3),
    "quantized/mobilenetv2-12-int8.onnx": (1, 3, 224, 224),
    "quantized/qcdq_mlp.onnx": (1, 4, 16),
    "quantized/ssd_mobilenet_v2_300_ort_qdq.onnx": (1, 3, 300, 300),
    "quantized/yunet_2023mar_int8bq.onnx": (1, 3, 640, 640),
    "float/dscnn_kws_logmel.onnx": (2, 1, 40, 97),
    "float/minifasnet.onnx": (1, 3, 128, 128),
    "float/mnist-8.onnx": (1, 1, 28, 28),
    "float/yolox_nano.onnx": (1, 3, 416, 416),
}


@pytest.fixture(scope="module", autouse=True)
def server():
    """Or Wine would start and stop its services for each command."""
    subprocess.run(["wineserver", "--wait"], check=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent"], check=True, **quiet)
    subprocess.run(["wine", "wineboot"], check=True, **quiet)
    yield
    subprocess.run(["wineserver", "--kill"], check=True)


def spelt(argument):
    """A path as Windows has it. Wine's drive Z is the root."""
    return "Z:" + str(argument).replace("/", "\\") if isinstance(argument, Path) else str(argument)


def wine(program, *arguments, status=0, cwd=None, **variables):
    command = ["wine", program, *map(spelt, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, env=os.environ | variables)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def exint(*arguments, **options):
    return wine(BUILD / "exint.exe", *arguments, **options)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_it_sees_the_processor_that_linux_does(cli):
    ours, theirs = (json.loads(front("info", "--json").stdout) for front in (exint, cli))
    assert (ours["processor"], ours["available_isas"][:4]) == (theirs["processor"], theirs["available_isas"][:4])


@pytest.mark.parametrize("name", SHAPES)
def test_real_models_give_the_bits_of_linux(cli, models, tmp_path, name):
    random, shape = np.random.default_rng(0), SHAPES[name]
    x = random.integers(0, 256, shape, np.uint8) if shape[-1] == 3 else random.normal(size=shape).astype(np.float32)
    operands = models / name, save(tmp_path / "x.npy", x), "--threads", 2, "-o"
    cli("run", *operands, tmp_path / "linux")
    want = contents(tmp_path / "linux")
    assert any(np.unique(np.load(tmp_path / "linux" / file)).size > 1 for file in want)
    for isa in "portable", "avx2", "avx512vnni":
        exint("run", *operands, tmp_path / isa, EXINT_ISA=isa)
        assert contents(tmp_path / isa) == want, isa


@pytest.mark.parametrize("scheme", ["static", "dynamic", "4bit"])
def test_the_quantizer_writes_the_file_that_it_does_on_linux(cli, models, tmp_path, scheme):
    (samples := tmp_path / FOREIGN / "inner").mkdir(parents=True)
    random = np.random.default_rng(0)
    for name in "b", FOREIGN, "A":
        np.save(samples / f"{name}.npy", random.random((1, 1, 28, 28), np.float32))
    operands = models / "float/mnist-8.onnx", "--calibration", samples.parent, "--scheme", scheme, "-o"
    cli("quantize", *operands, tmp_path / "linux.onnx")
    exint("quantize", *operands, tmp_path / "windows.onnx")
    assert (tmp_path / "windows.onnx").read_bytes() == (tmp_path / "linux.onnx").read_bytes()


@pytest.mark.parametrize("folder", [FOREIGN, "/".join(["a long name" * 9] * 4)], ids=["foreign", "long"])
def test_paths(cli, tmp_path, folder):
    (home := tmp_path / folder).mkdir(parents=True)
    model = home / f"{FOREIGN}.onnx"
    has_data = folder == FOREIGN  # Wine cannot follow the links of a long path, which external data needs
    onnx.save(onnx.load(MODEL), model, save_as_external_data=has_data, location=f"{FOREIGN}.data", size_threshold=0)
    cli("run", MODEL, SEVEN, "-o", tmp_path / "linux")
    for _ in range(2):  # the second replaces the first
        exint("run", model, SEVEN, "-o", home / "new" / FOREIGN)
        assert contents(home / "new" / FOREIGN) == contents(tmp_path / "linux")
    exint("run", f"{folder}/{model.name}", SEVEN, "--map-files", "-o", "relative\\deeper\\", cwd=tmp_path)
    assert contents(tmp_path / "relative/deeper") == contents(tmp_path / "linux")
    assert f"{FOREIGN}.x: cannot open the file: No such" in exint("inspect", model.with_suffix(".x"), status=1).stderr


@pytest.mark.parametrize("location", ["..\\weights", "../weights", "Z:weights", "\\weights", "link"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    (home := tmp_path / "home").mkdir()
    onnx.save(onnx.load(MODEL), tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    model = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    os.link(tmp_path / "weights", home / "link")  # which is inside, unlike the others
    path = save(home / "m.onnx", model.SerializeToString())
    result = exint("run", path, SEVEN, status=int(location != "link"))
    assert ("outside the model's folder" in result.stderr) == (location != "link")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_labels(tmp_path, encoding):
    text = "\ufeff" * (encoding == "utf-16-be") + "".join(f"café €{digit}\r\n" for digit in range(10))
    labels = save(tmp_path / "labels.txt", text.encode(encoding))
    assert "café €7" in exint("run", MODEL, SEVEN, "--top", 1, "--labels", labels).stdout


def test_a_compressed_archive(cli, tmp_path):
    np.savez_compressed(tmp_path / "x.npz", image=np.random.default_rng(0).random((3, 1, 8, 8), np.float32))
    for front, name in (cli, "linux"), (exint, "windows"):
        front("run", MODEL, tmp_path / "x.npz", "-o", tmp_path / name)
    assert contents(tmp_path / "windows") == contents(tmp_path / "linux")


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    model = Path(shutil.copy(MODEL, tmp_path))
    assert "would be overwritten" in exint("lower", model, "-o", tmp_path / "MODEL.ONNX", status=1).stderr
    assert contents(tmp_path) == {"model.onnx": MODEL.read_bytes()}


def test_written_text_has_no_carriage_returns_and_is_read_back(tmp_path):
    exint("tune", MODEL, "--threads", 1, "-o", tmp_path / "tuning")
    exint("bench", MODEL, "--runs", 1, "--trace", tmp_path / "trace")
    assert [b"\r" in text for text in contents(tmp_path).values()] == [False, False]
    assert exint("run", MODEL, SEVEN, "--threads", 1, "--tuning", tmp_path / "tuning").stderr.count("ignored") == 0


def test_ctrl_c_while_outputs_are_written_leaves_none(tmp_path):
    """Wine turns SIGINT into Ctrl-C. The outputs are one tensor of 4 MB under 1,000 names, so there is ample time."""
    names, nodes = large.fan(1000, "a", ("Identity",))
    model = large.model_of(large.chain([("Expand", "s"), ("Abs",)], last="a") + nodes, {"s": [2**19, 2]}, names)
    files = save(tmp_path / "m.onnx", model.SerializeToString()), save(tmp_path / "x.npy", large.X["x"])
    command = ["wine", BUILD / "exint.exe", "run", *map(spelt, files), "-o", spelt(tmp_path / "out")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(list(tmp_path.glob("out/*"))) < 2 and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0xC000013A % 256 and "cancelled while writing" in process.stderr.read()
    assert not list((tmp_path / "out").iterdir())


def test_the_dll_exports_the_public_functions_and_needs_only_the_system():
    table = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", BUILD / "exint.dll"], text=True)
    public = re.findall(r"^c function (\w+)", (ROOT / "tests/surface.txt").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"^\s*\[ *\d+\] (\w+)$", table, re.MULTILINE)) == sorted(public) != []
    assert set(re.findall(r"DLL Name: (\S+)", table)) == {"KERNEL32.dll", "msvcrt.dll"}


@pytest.mark.parametrize("language", ["/TC", "/TP"])
def test_a_program_with_the_abi_of_msvc(cli, tmp_path, language):
    """clang-cl stands in for MSVC. GNU's attributes are made an error, as they are there."""
    shutil.copy(BUILD / "exint.dll", tmp_path)
    shutil.copy(MODEL, tmp_path)
    flags = "/c", language, "/W4", "/WX", "/GS-", "/Zl", "/clang:-ffreestanding", f"/I{ROOT / 'include'}"
    source = Path(__file__).with_name("msvc_program.c")
    subprocess.run(["clang", "--driver-mode=cl", *flags, "/Foprogram.obj", "--", source], check=True, cwd=tmp_path)
    kernel32 = "/usr/x86_64-w64-mingw32/lib/libkernel32.a"
    link = "lld-link", "/entry:start", "/subsystem:console", "program.obj", BUILD / "exint.lib", kernel32
    subprocess.run(link, check=True, cwd=tmp_path)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((3, 1, 8, 8), np.float32))
    wine(tmp_path / "program.exe", cwd=tmp_path)
    cli("run", MODEL, tmp_path / "x.npy", "-o", tmp_path)
    assert (tmp_path / "y.npy").read_bytes() == (tmp_path / "probabilities.npy").read_bytes()


PROGRAM = """
import concurrent.futures, pickle, sys, numpy, exint
session = pickle.loads(pickle.dumps(exint.InferenceSession(sys.argv[1], threads=2)))
feed = {"image": numpy.load("x.npy")}
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    numpy.save("y.npy", [outputs[0] for outputs in pool.map(lambda _: session.run(None, feed), range(8))])
try:
    exint.InferenceSession("missing.onnx")
except exint.Error as error:
    print(sys.platform, error)
"""


@pytest.mark.skipif(not PYTHON.exists(), reason="a Python for Windows is fetched with micromamba")
def test_the_python_package(cli, tmp_path):
    shutil.copytree(ROOT / "python/exint", tmp_path / "exint", ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(BUILD / "_native.pyd", tmp_path / "exint")
    model = Path(shutil.copy(MODEL, tmp_path / f"{FOREIGN}.onnx"))
    x = save(tmp_path / "x.npy", np.random.default_rng(0).random((500, 1, 8, 8), np.float32))
    result = wine(PYTHON, "-E", save(tmp_path / "program.py", PROGRAM.encode()), model, cwd=tmp_path)
    assert result.stdout.startswith("win32 missing.onnx: cannot open the file")
    cli("run", MODEL, x, "-o", tmp_path)
    assert np.load(tmp_path / "y.npy").tobytes() == 8 * np.load(tmp_path / "probabilities.npy").tobytes()
