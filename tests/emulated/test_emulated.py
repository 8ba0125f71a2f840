"""The kernels that this machine cannot run itself. `make test-emulated` builds the programs."""

import json
import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
HOST = platform.machine()
NATIVE = Path(os.environ.get("EXINT_CLI", ROOT / "build/release/exint")).resolve().parent
MODELS = Path(os.environ.get("EXINT_SHARED", ROOT.parent / "shared")) / "models"
PERCENT = int(os.environ.get("EXINT_EMULATED_CASES", 100))  # of the checker's usual number

# Each instruction set runs on a CPU that has nothing newer, where a stray instruction is illegal.
CPUS = {
    "portable": ("x86_64", "Nehalem"),
    "avx2": ("x86_64", "Haswell"),
    "neon": ("aarch64", "cortex-a53"),
    "dotprod": ("aarch64", "neoverse-n1"),
    "i8mm": ("aarch64", "max"),
}


def emulated(isa, program):
    architecture, cpu = CPUS[isa]
    build = NATIVE if architecture == HOST else ROOT / "build" / architecture
    # qemu 7.2 reads 16 bytes for a scalar FMA's operand of 4, and so faults on a guard page that hardware leaves alone.
    slack = ["--slack"] if isa == "avx2" and program.startswith("tests/") else []
    return [f"qemu-{architecture}", "-cpu", cpu, build / program, *slack]


def run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "EXINT_ISA"}
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=6 * PERCENT, env=environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def native_isas():
    return json.loads(run(NATIVE / "exint", "info", "--json"))["available_isas"]


@pytest.mark.parametrize("isa", CPUS)
def test_the_best_instruction_set_is_found(isa):
    assert json.loads(run(*emulated(isa, "exint"), "info", "--json"))["isa"] == isa


@pytest.mark.parametrize("isa", CPUS)
def test_kernels(isa):
    """What `make test` has checked on the real CPU is only sampled here, for stray instructions."""
    run(
        *emulated(isa, "tests/check_kernels"),
        "--isa",
        isa,
        "--cases",
        PERCENT // 10 if isa in native_isas() else PERCENT,
    )


def test_portable_kernels_on_arm():
    run(*emulated("neon", "tests/check_kernels"), "--isa", "portable", "--cases", PERCENT // 10)


def test_the_vnni_model_needs_only_avx2():
    run(*emulated("avx2", "tests/check_modelled"), "--isa", "avxvnni", "--cases", PERCENT // 10)


@pytest.mark.parametrize(("isa", "needs"), [("avxvnni", "avx2"), ("avx512vnni", "avx512"), ("amx", "avx512")])
def test_kernels_on_models(isa, needs):
    if needs not in native_isas():
        pytest.skip(f"the model of {isa} needs a CPU with {needs}")
    if isa == "amx" and isa in native_isas():
        pytest.skip("this CPU has AMX, so `make test` checks the real thing")
    run(NATIVE / "tests/check_modelled", "--isa", isa, "--cases", PERCENT)


@pytest.mark.parametrize("model", ["vnni", "amx"])
def test_the_models_themselves(model):
    command = [NATIVE / "tests/check_models"] if HOST == "x86_64" else emulated("avx2", "tests/check_models")
    if (said := run(*command, model)).startswith("skipped"):
        pytest.skip(said.strip())


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (ROOT / "examples/digits/model.onnx", None),
        (MODELS / "quantized/dscnn_kws_logmel_qdq.onnx", (1, 1, 40, 97)),
        (MODELS / "quantized/mobilenetv2-12-int8.onnx", (1, 3, 224, 224)),
        (MODELS / "float/mnist-8.onnx", (1, 1, 28, 28)),
    ],
    ids=["digits", "keywords", "mobilenet", "float"],
)
def test_every_processor_gives_the_same_bits(model, shape, tmp_path):
    if shape and not model.exists():
        pytest.skip(f"no real models in {MODELS}; set EXINT_SHARED")
    source = tmp_path / "input.npy" if shape else model.with_name("seven.pgm")
    if shape:
        np.save(source, np.random.default_rng(0).normal(size=shape).astype(np.float32))

    def outputs(name, *exint):
        run(*exint, "run", model, source, "-o", tmp_path / name, "--threads", 2)
        return {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}

    want = outputs("native", NATIVE / "exint")
    assert want and all(np.ptp(np.load(tmp_path / "native" / name)) > 0 for name in want)
    for isa in CPUS:
        assert outputs(isa, *emulated(isa, "exint")) == want, isa
