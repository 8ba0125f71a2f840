"""How a session's tensors get to the GPU and back: through pinned memory, or as CUDA tensors that stay there."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import exint
from exint import _cuda, _native
from gpus import IS_MODEL, CudaTensor, needs_gpu, needs_model, new_stream, pinned, pose_as_cupy
from graphs import assert_same, build, load, run, sample
from test_gpu_sessions import network

pytestmark = needs_gpu

MIB = 1 << 20
INPUTS = {"x": sample((2, 4, 6, 5)), "pair": np.float32([4, -1])}

# Each has a step of the CPU's, or none at all, at an edge where the caller's tensors are.
GRAPHS = {
    "on the device": "a = Conv(x, w) y = Add(a, x) z = Mul(x, x)",
    "first on the CPU": "a = Cast<to=11>(x) b = Cast<to=1>(a) y = Conv(b, w) z = Add(pair, pair)",
    "last on the CPU": "a = Conv(x, w) y = Cast<to=11>(a) z = ArgMax(a)",
    "deferred": "z = Conv(x, w) s = Cast<to=7>(pair) y = Reshape(z, s)",
    "shaped by the data": "a = Relu(x) y = NonZero(a) z = ReduceMax<keepdims=0>(x)",
    "without steps": "y = Identity(x) z = Identity(w)",
    "one result twice": "y = Conv(x, w) z = Identity(y)",
}


def model_of(kind):
    return build(GRAPHS[kind], INPUTS, {"w": sample((4, 4, 1, 1))}, outputs=("y", "z"))


@pytest.fixture
def stream(monkeypatch):
    return pose_as_cupy(monkeypatch)


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("layout", ["dense", "strided", "partly the host's"])
def test_cuda_tensors_in_and_out(stream, kind, layout):
    model = model_of(kind)
    session = load(model, device="cuda")
    for seed in range(2):
        inputs = INPUTS | {"x": sample((2, 4, 6, 5), seed=seed)}
        feed = {name: CudaTensor(array) for name, array in inputs.items()}
        if layout == "strided":
            feed["x"] = CudaTensor(inputs["x"].T[::-1], lambda whole: whole[::-1].T)
        elif layout != "dense":
            feed["pair"] = inputs["pair"]
        assert_same([y.get(stream.ptr) for y in session.run(None, feed)], run(model, inputs))
        assert feed["x"].streams == [stream.ptr]
        assert_same(session.run(None, inputs), run(model, inputs))


@pytest.mark.parametrize("kind", GRAPHS)
def test_outputs_with_strides_on_the_device(kind):
    model = model_of(kind)
    session, want = load(model, device="cuda"), run(model, INPUTS)
    outputs = [CudaTensor(np.zeros((*y.shape[::-1], 2), y.dtype), lambda whole: whole[..., 1].T) for y in want]
    targets = [(name, _cuda.borrow(y, "y", 0)[0]) for name, y in zip([b"y", b"z"], outputs, strict=True)]
    _native.run(session._take_session(), session._feed(INPUTS), targets, [])
    assert_same([y.get() for y in outputs], want)


def test_wide_and_empty_inputs(stream):
    x = sample((6, 7), np.int64)
    session = load(build("y = Neg(x)", {"x": x}), device="cuda")
    for view in (lambda a: a[::2].T, lambda a: a[:0]):
        assert_same([session.run(None, {"x": CudaTensor(x, view)})[0].get(stream.ptr)], [-view(x)])


def test_runs_on_other_streams_follow_one_another(stream):
    """The last run is waited for first, while the inputs of the others may still be in the ring."""
    model = build("y = Sub(x, b)", {"x": INPUTS["x"], "b": INPUTS["x"]})
    session, x, feeds, outputs = load(model, device="cuda"), CudaTensor(INPUTS["x"]), [], []
    for seed in range(7):  # more than the ring has bays
        stream.ptr = new_stream()
        feeds.append(INPUTS["x"] - (b := sample((2, 4, 6, 5), seed=seed + 1)))
        outputs.append((session.run(None, {"x": x, "b": b})[0], stream.ptr))
        b[:] = 0
    assert_same([y.get(own) for y, own in reversed(outputs)], feeds[::-1])


def test_another_librarys_tensors_give_arrays():
    model = model_of("on the device")
    feed = {name: CudaTensor(array) for name, array in INPUTS.items()}
    assert_same(load(model, device="cuda").run(None, feed), run(model, INPUTS))


def test_tensors_that_are_refused(stream):
    model, x = model_of("on the device"), CudaTensor(INPUTS["x"])
    session = load(model, device="cuda")
    askew = CudaTensor(INPUTS["x"], lambda whole: np.ndarray((1, 4, 6, 5), np.float32, whole, 2))
    for call, words in [
        (lambda: load(model).run(None, INPUTS | {"x": x}), "input 'x' is a CUDA tensor, which only a session with"),
        (lambda: session.run(None, INPUTS | {"x": askew}), "input 'x': the tensor is on the GPU, and so must be align"),
        (lambda: session.run(None, INPUTS | {"x": CudaTensor(np.float64(INPUTS["x"]))}), "it is float64; expected"),
        (lambda: session.run(None, {"x": x}), "input 'pair' is missing"),
    ]:
        with pytest.raises(exint.Error, match=words):
            call()
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, INPUTS["x"].shape, INPUTS["x"].ctypes.data)
    binding.bind_output("y")
    with pytest.raises(exint.Error, match=r"input 'x': .* is not the first CUDA device's"):
        session.run_with_iobinding(binding)


def test_a_failed_allocation_ends_the_run_cleanly(stream, monkeypatch):
    model = model_of("last on the CPU")
    session = load(model, device="cuda")
    monkeypatch.setattr(sys.modules["cupy"], "empty", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        session.run(None, INPUTS | {"x": CudaTensor(INPUTS["x"])})
    assert_same(session.run(None, INPUTS), run(model, INPUTS))


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_io_binding(kind, devices):
    model = model_of(kind)
    session, x = load(model, device="cuda"), exint.OrtValue.ortvalue_from_numpy(INPUTS["x"], devices[0])
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_cpu_input("pair", INPUTS["pair"])
    binding.bind_output("y", devices[1])
    binding.bind_output("z", devices[0])
    for seed in range(2):
        x.update_inplace(array := sample((2, 4, 6, 5), seed=seed))
        session.run_with_iobinding(binding)
        assert [value.device_name() for value in binding.get_outputs()] == [devices[1], devices[0]]
        assert_same(binding.copy_outputs_to_cpu(), run(model, INPUTS | {"x": array}))


def test_an_output_may_be_its_own_runs_input():
    x = sample((5, 5))
    session = load(build("t = Transpose(x) y = Add(t, t)", {"x": x}), device="cuda")
    tensor, binding = CudaTensor(x), session.io_binding()
    value = exint.OrtValue.from_dlpack(tensor)
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, value.data_ptr())
    binding.bind_ortvalue_output("y", value)
    binding.synchronize_inputs()
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_same([tensor.get(new_stream()), value.numpy()], [8 * x.T] * 2)


@pytest.mark.parametrize("size", [0, 1, 602_112, MIB + 1, 4 * MIB, 21 * MIB + 7])
def test_copies_of_any_size_pass_through_the_ring(size):
    x = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    session = load(build("y = Identity(x)", {"x": x}), device="cuda", threads=3)
    there, back = session.io_binding(), session.io_binding()
    there.bind_cpu_input("x", x)
    there.bind_output("y", "cuda")
    session.run_with_iobinding(there)
    back.bind_ortvalue_input("x", there.get_outputs()[0])
    back.bind_output("y")
    session.run_with_iobinding(back)
    assert np.array_equal(back.get_outputs()[0].numpy(), x)


def test_more_tensors_than_the_ring_has_places():
    inputs = {f"x{i}": sample((3, i + 1)) for i in range(90)}
    model = build(" ".join(f"y{x} = Add({x}, {x})" for x in inputs), inputs, outputs=[f"y{x}" for x in inputs])
    assert_same(run(model, inputs, device="cuda"), [x + x for x in inputs.values()])


def staggered():
    """Its second input is needed late, and its first output is done early. Both are large."""
    inputs = {"x": sample((1, 512)), "late": sample((512, 512), seed=1)}
    nodes = "early = Mul(x, column) part = Slice(late, zero, one) y = Add(part, x)"
    constants = {"column": sample((512, 1)), "zero": [0], "one": [1]}
    return build(nodes, inputs, constants, outputs=("y", "early")), inputs


def test_large_copies_beside_the_steps():
    model, inputs = staggered()
    session = load(model, device="cuda")
    for timed in (False, True, False):
        inputs = {name: array / 2 for name, array in inputs.items()}
        session.steps(inputs, timed=timed)
        assert_same(session.run(None, inputs), run(model, inputs))
    with pinned(inputs["late"]) as late:
        assert_same(session.run(None, inputs | {"late": late}), run(model, inputs))


def test_the_steps_wait_for_a_late_input():
    model, inputs = staggered()
    model.graph.node[0].input[1] = "x"  # a large output's download would wait for the input's stream too
    assert_same(run(model, inputs, device="cuda"), run(model, inputs))


def test_an_early_output_waits_for_its_step():
    """With the inputs on the device, no upload is waited for first."""
    model, inputs = staggered()
    feed = {name: CudaTensor(array) for name, array in inputs.items()}
    assert_same(run(model, feed, device="cuda"), run(model, inputs))


LOGGED = """
import os, sys, numpy as np, exint, test_gpu_transfers as t

def log(call):
    call()
    call()
    with open(os.environ["EXINT_MODEL_LOG"], "r+") as file:
        file.truncate()
        call()
        print(*file.read().split())

def photo(x):
    model = t.build("a = Slice(x, zero, one) y = Add(a, a)", {"x": x}, {"zero": [0], "one": [1]})
    return t.load(model, device="cuda"), {"x": x}

def bound(session, feed):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", exint.OrtValue.ortvalue_from_numpy(feed["x"], "cuda"))
    binding.bind_output("y", "cuda")
    return lambda: session.run_with_iobinding(binding)

def queued(session, feed):
    x, y = (exint.OrtValue.ortvalue_from_numpy(array, "cuda")._typed() for array in (feed["x"], feed["x"][:1]))
    native = session._take_session()
    return lambda: t._native.run(native, [(b"x", x)], [(b"y", y)], [])

def plain(session, feed):
    return lambda: session.run(None, feed)

x = np.zeros((3 * 224, 224), np.float32)
with t.pinned(x) as locked:
    model, inputs = t.staggered()
    cases = {
        "photo": lambda: plain(*photo(x)),
        "pinned": lambda: plain(*photo(locked)),
        "bound": lambda: bound(*photo(x)),
        "batch": lambda: plain(*photo(np.tile(x, (64, 1)))),
        "queued": lambda: queued(*photo(x)),
        "staggered": lambda: plain(t.load(model, device="cuda"), inputs),
    }
    log(cases[sys.argv[1]]())
"""


@needs_model
@pytest.mark.parametrize(
    ("case", "calls"),
    [
        ("photo", "upload upload upload graph download wait"),
        ("pinned", "upload graph download wait"),
        ("bound", "copy graph copy mark wait"),
        ("batch", "upload mark " * 4 + "wait upload mark " * 5 + "wait upload graph download wait"),
        ("queued", "follow copy graph copy mark"),
        (
            "staggered",
            "upload graph mark "  # the early output is done
            "mark upload upload upload upload mark follow graph "  # the late input comes on the side
            "follow download mark download mark download mark wait download mark wait "  # and the early output goes
            "download mark follow wait wait wait wait",
        ),
    ],
)
def test_the_calls_of_a_repeated_run(tmp_path, case, calls):
    environment = os.environ | {"EXINT_MODEL_LOG": tmp_path / "log", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", LOGGED, case], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip() == calls


def require(name):
    if IS_MODEL:
        pytest.skip("it needs a real GPU")
    module = pytest.importorskip(name)
    if not module.cuda.is_available():
        pytest.skip(f"this {name} has no CUDA")
    return module


def test_pytorch_on_a_busy_stream():
    torch = require("torch")
    model, inputs = network()
    session, source, want = load(model, device="cuda"), torch.from_numpy(inputs["x"]).cuda(), run(model, inputs)
    torch.cuda.synchronize()
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()] * 2:
        with torch.cuda.stream(stream):
            x = torch.zeros_like(source, memory_format=torch.channels_last)
            torch.cuda._sleep(20_000_000)  # so a run that ignored the stream would read zeros
            outputs = session.run(None, {"x": x.copy_(source).requires_grad_()})
            assert all(y.is_cuda for y in outputs)
            assert_same([y.cpu().numpy() for y in outputs], want)
    with pytest.raises(exint.Error, match="only a session with device='cuda'"):
        load(model).run(None, {"x": source})


def test_pytorch_does_not_wait_for_a_run():
    torch = require("torch")
    model, inputs = network()
    session, feed = load(model, device="cuda"), {"x": torch.from_numpy(inputs["x"]).cuda()}
    session.run(None, feed)
    gc.collect()  # freeing a session would wait for the device
    torch.cuda._sleep(1_000_000_000)
    outputs = session.run(None, feed)
    assert not torch.cuda.current_stream().query()
    assert_same([y.cpu().numpy() for y in outputs], run(model, inputs))


@pytest.mark.parametrize("kind", GRAPHS)
def test_pytorch_from_several_threads(kind):
    torch = require("torch")
    model = model_of(kind)
    session = load(model, device="cuda")

    def check(seed):
        inputs = INPUTS | {"x": sample((2, 4, 6, 5), seed=seed)}
        with torch.cuda.stream(torch.cuda.Stream()):
            outputs = session.run(None, {name: torch.from_numpy(array).cuda() for name, array in inputs.items()})
            assert_same([y.cpu().numpy() for y in outputs], run(model, inputs))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(16)))


def test_pytorch_with_io_binding_and_pinned_memory():
    torch = require("torch")
    model, inputs = staggered()
    session, want = load(model, device="cuda"), run(model, inputs)
    x, late = torch.from_numpy(inputs["x"]).cuda(), torch.from_numpy(inputs["late"]).pin_memory()
    early, binding = torch.empty(512, 512).pin_memory(), session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, tuple(x.shape), x.data_ptr())
    binding.bind_ortvalue_input("late", exint.OrtValue.ortvalue_from_numpy(late.numpy()))
    binding.bind_output("y", "cuda")
    binding.bind_output("early", "cpu", 0, np.float32, tuple(early.shape), early.data_ptr())
    session.run_with_iobinding(binding)
    y = torch.from_dlpack(binding.get_outputs()[0])
    assert y.data_ptr() == binding.get_outputs()[0].data_ptr() == exint.OrtValue.from_dlpack(y).data_ptr()
    assert_same([y.cpu().numpy(), early.numpy()], want)


def test_cupy():
    cupy = require("cupy")
    model, inputs = network()
    session, want = load(model, device="cuda"), run(model, inputs)
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        with stream:
            outputs = session.run(None, {"x": cupy.asarray(inputs["x"])})
            assert all(isinstance(y, cupy.ndarray) for y in outputs)
            assert_same([y.get() for y in outputs], want)
    value = exint.OrtValue.ortvalue_from_numpy(inputs["x"], "cuda")
    assert_same([cupy.from_dlpack(value).get(), exint.OrtValue.from_dlpack(outputs[0]).numpy()], [inputs["x"], want[0]])
