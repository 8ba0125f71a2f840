"""Models with device="cuda". The tests whose names begin with test_cli run in a process of their own."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fronts import DIGITS, save
from gpus import IS_MODEL, needs_gpu, needs_model
from graphs import assert_same, build, load, run, sample


def network(codes=np.uint8):
    """A QDQ network with the steps of a classifier."""
    zero = codes(100 if codes == np.uint8 else -28)
    constants = {"zero": zero, "pads": [0, 0, 1, 0, 0, 0, 0, 1]}
    nodes = []

    def quantized(name, expression, scale):
        constants[f"{name}_s"] = scale
        nodes.append(f"{name}_f = {expression} {name}_q = Q({name}_f, {name}_s, zero)")
        nodes.append(f"{name} = DQ({name}_q, {name}_s, zero)")

    def weights(name, *shape):
        constants[f"{name}_q"] = sample(shape, np.int8)
        constants[f"{name}_s"] = np.float32(np.linspace(0.01, 0.02, shape[0]) / np.prod(shape[1:]) ** 0.5)
        nodes.append(f"{name} = DQ<axis=0>({name}_q, {name}_s)")
        return name

    quantized("a", "Identity(x)", 0.05)
    quantized("b", f"Conv<strides=[2,2], pads=[2,2,2,2]>(a, {weights('w1', 32, 3, 5, 5)})", 0.05)
    quantized("c", "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)", 0.05)
    quantized("d", f"Conv<group=32, pads=[1,1,1,1]>(c, {weights('w2', 32, 1, 3, 3)})", 0.06)
    quantized("e", f"Conv(d, {weights('w3', 32, 32, 1, 1)})", 0.07)
    quantized("f", "Add(e, c)", 0.09)
    quantized("g", "Sigmoid(f)", 0.01)
    quantized("h", "Mul(f, g)", 0.06)
    quantized("i", "Add(h, d)", 0.08)
    quantized("j", f"Conv<pads=[1,1,1,1]>(i, {weights('w4', 9, 32, 3, 3)})", 0.1)
    quantized("k", "Concat<axis=1>(j, h)", 0.1)
    quantized("l", "Pad(k, pads)", 0.1)
    quantized("m", "AveragePool<kernel_shape=[2,2]>(l)", 0.09)
    quantized("n", "GlobalAveragePool(m)", 0.08)
    quantized("o", "Flatten(n)", 0.08)
    quantized("y", f"Gemm<transB=1>(o, {weights('w5', 10, 41)})", 0.06)
    inputs = {"x": sample((2, 3, 24, 20))}
    return build(" ".join(nodes), inputs, constants, outputs=("y", "m")), inputs


def on_cpu(session, inputs):
    return [step.op for step in session.steps(inputs) if step.device == "cpu"]


def with_settings(**settings):
    return {"env": os.environ | {f"EXINT_MODEL_{name.upper()}": str(value) for name, value in settings.items()}}


@pytest.fixture
def files(tmp_path):
    model, inputs = network()
    return save(tmp_path / "model.onnx", model.SerializeToString()), save(tmp_path / "x.npy", inputs["x"])


@needs_gpu
@pytest.mark.parametrize("codes", [np.uint8, np.int8])
def test_a_network_stays_on_the_device_and_has_the_cpus_bits(codes):
    model, inputs = network(codes)
    session = load(model, device="cuda")
    assert on_cpu(session, inputs) == []
    # A larger shape moves the device's memory under the first plan's graph.
    for seed, shape in enumerate([(2, 3, 24, 20), (2, 3, 24, 20), (3, 3, 33, 31), (2, 3, 24, 20), (0, 3, 8, 8)]):
        inputs = {"x": sample(shape, seed=seed)}
        want = run(model, inputs)
        assert_same(session.run(None, inputs), want)
        assert shape[0] == 0 or len(np.unique(want[0])) > 8


@needs_gpu
def test_threads_share_a_model():
    model, _ = network()
    session, feeds = load(model, device="cuda"), [{"x": sample((1, 3, 16, 16 + i % 2), seed=i)} for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for feed, got in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True):
            assert_same(got, run(model, feed))


@needs_gpu
@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a = Conv(x, w) b = LogSoftmax<axis=1>(a) c = Mul(b, a) y = Conv(c, w)", ["LogSoftmax"]),
        ("a = Conv(x, w) b = Sin(a) c = Mul(b, a) y = Conv(c, w)", ["Mul"]),  # a formula, which Sin is part of
        ("a = Conv(x, w) b = Cast<to=11>(x) c = Cast<to=1>(b) y = Concat<axis=1>(c, a, x)", ["Cast", "Cast"]),
        ("a = Conv(x, w) b = Add(a, bias) y = Sub(b, x)", []),
        ("a = Mul(x, bias) b = Add(a, x) y = GlobalAveragePool(b)", []),
        ("c = Conv(x, w) p = Q(c, s0) a = DQ(p, s0) q = Q(x, s0) b = DQ(q, s0) m = Mul(a, b) y = Q(m, s0)", []),
        ("y = Identity(x)", []),
        ("a = Add(x, x) s = Cast<to=7>(pair) y = Reshape(a, s)", ["Cast", "Reshape"]),
    ],
)
def test_steps_that_the_gpu_lacks_run_on_the_cpu(nodes, left):
    inputs = {"x": sample((2, 4, 48, 48)) / 9, "pair": np.float32([4, -1])}
    model = build(nodes, inputs, {"w": sample((4, 4, 1, 1)), "bias": sample((4, 1, 1)), "s0": 0.004})
    session = load(model, device="cuda")
    assert on_cpu(session, inputs) == left
    for _ in range(2):
        inputs["x"] = inputs["x"] / 2
        assert_same(session.run(None, inputs), run(model, inputs))


@needs_gpu
def test_fast_math_takes_float16_and_chooses_by_batch():
    inputs = {"x": sample((1, 256, 14, 14))}
    model = build("y = Conv<pads=[1,1,1,1]>(x, w)", inputs, {"w": sample((256, 256, 3, 3))})
    (want,), fast = run(model, inputs), load(model, device="cuda", math="fast")
    assert_same(run(model, inputs, device="cuda"), [want])
    assert 0 < np.linalg.norm(fast.run(None, inputs)[0] - want) < 2e-3 * np.linalg.norm(want)
    for batch, algorithm in [(1, "winograd2"), (256, "direct")] * IS_MODEL:  # the choice also depends on the device
        steps = fast.steps({"x": np.zeros((batch, 256, 14, 14), np.float32)})
        assert [step.algorithm for step in steps if step.is_product] == [algorithm]


@needs_gpu
def test_cli_runs_and_times_a_network(cli, files, tmp_path):
    for device in ("cpu", "cuda"):
        cli("run", *files, "--device", device, "-o", tmp_path / device)
    for name in ("y.npy", "m.npy"):
        assert (tmp_path / "cuda" / name).read_bytes() == (tmp_path / "cpu" / name).read_bytes()
    assert "Conv" in cli("bench", *files, "--device", "cuda", "--runs", 1, "--profile").stdout


@needs_gpu
def test_cli_shows_the_device_and_what_is_left_to_the_cpu(cli, tmp_path):
    x = {"x": sample((2, 5))}
    model = build("a = Exp(x) y = ArgMax(a)", x)
    arguments = save(tmp_path / "model.onnx", model.SerializeToString()), "--shape", "x=2,5", "--device", "cuda"
    info = json.loads(cli("info", "--json").stdout)
    assert (info["devices"], info["gpu_problem"]) == (["cpu", "cuda"], None)
    lines = cli("inspect", *arguments).stdout.splitlines()
    steps = json.loads(cli("inspect", *arguments, "--json").stdout)["steps"]
    assert [line.split()[1] for line in lines if "on the CPU" in line] == ["ArgMax"]
    assert [step["op"] for step in steps if step["device"] == "cpu"] == ["ArgMax"]
    assert lines[-1] == f"{len(steps) - 1} of {len(steps)} steps on {info['gpu']}"


@needs_gpu
def test_tuning_is_for_one_device(cli, tmp_path):
    model = DIGITS / "model.onnx"
    cli("tune", model, "--device", "cuda", "-o", tmp_path / "tuning")
    assert cli("inspect", model, "--device", "cuda", "--tuning", tmp_path / "tuning").stderr == ""
    assert "it was made for" in cli("inspect", model, "--tuning", tmp_path / "tuning").stderr


@needs_model
def test_cli_replays_one_graph_and_frees_everything(cli, files, tmp_path):
    cli("bench", *files, "--device", "cuda", "--runs", 3, **with_settings(log=tmp_path / "log"))
    events = (tmp_path / "log").read_text().split()
    assert events.count("allocate") == events.count("free")
    assert events.count("pin") == events.count("unpin") == 1
    first = events.index("graph") - 1
    assert events[first : first + 15] == ["upload", "graph", "download", "download", "wait"] * 3


@needs_model
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": "driver"}, "the NVIDIA driver is missing"),
        ({"fault": "device"}, "no CUDA-capable device"),
        ({"fault": "sums"}, "the self-test on Host model failed: a product gave"),
        ({"architecture": 70}, "Host model is sm_70; exint needs"),
        ({"memory": 1000}, "out of memory"),
    ],
)
def test_cli_refuses_an_unfit_device(cli, files, settings, words):
    result = cli("run", *files, "--device", "cuda", status=1, **with_settings(**settings))
    assert words in result.stderr and result.stdout == ""
    info = json.loads(cli("info", "--json", **with_settings(**settings)).stdout)
    assert info["devices"] == ["cpu"] and words in info["gpu_problem"]


@needs_model
def test_cli_on_a_host_that_cannot_pin_memory(cli, files):
    result = cli("run", *files, "--device", "cuda", status=1, **with_settings(fault="pinning"))
    assert "cannot pin 4194304 bytes of the host's memory" in result.stderr


@needs_model
def test_cli_with_too_little_memory_for_a_run(cli, files, tmp_path):
    large = save(tmp_path / "large.npy", sample((9, 3, 64, 64)))
    result = cli(
        "run", files[0], large, "--device", "cuda", status=1, **with_settings(memory=200_000, log=tmp_path / "log")
    )
    assert "bytes on Host model: CUDA: out of memory" in result.stderr
    events = (tmp_path / "log").read_text().split()
    assert events.count("allocate") == events.count("free")


@pytest.mark.parametrize(
    ("library", "words"), [("/nowhere.so", "did not load"), ("libm.so.6", "is not the GPU library")]
)
def test_cli_without_the_library(cli, library, words):
    environment = os.environ | {"EXINT_CUDA_LIBRARY": library}
    result = cli("inspect", DIGITS / "model.onnx", "--device", "cuda", status=1, env=environment)
    assert words in result.stderr and result.stdout == ""
