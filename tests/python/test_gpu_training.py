"""Training on CUDA tensors. Each call of exint.train is repeated on the device, and must write the same bits."""

import copy
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import exint
import test_train_conv as convolutions
from exint import _cuda, _native, train
from exint._arrays import typed
from exint._operands import shared_context
from exint.train._geometry import CONV, CONV_GRADIENTS, DOT, DOT_GRADIENTS, QUANTIZE
from gpus import IS_MODEL, CudaTensor, needs_gpu, needs_model, new_stream
from test_train_products import FLOAT, INTEGER, both_passes, each_side, float_sums, normal
from training import MATMUL, F

pytestmark = needs_gpu

run_natively = _native.train


def on_device(array):
    """A copy with the same strides."""
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True) if array.size]
    offset, strides = -sum(min(reach, 0) for reach in reaches), array.strides if array.size else None

    def view(whole):
        return np.ndarray(array.shape, array.dtype, whole, offset, strides)

    whole = np.zeros(sum(map(abs, reaches)) + array.itemsize, np.uint8)
    view(whole)[...] = array
    return CudaTensor(whole, view)


def assert_same_bits(found, expected, what):
    """NaN payloads aside."""
    numbers = expected == expected
    np.testing.assert_array_equal(found == found, numbers, what)
    np.testing.assert_array_equal(*(a[numbers].view(f"u{a.itemsize}") for a in (found, expected)), what)


class Twin:
    """Stands in for the extension's `train`. `change` may alter the list of tensors that a call is given."""

    def __init__(self):
        self.stream, self.calls, self.change = new_stream(), 0, lambda function, tensors: None

    def __call__(self, context, function, flat, geometry, lhs, rhs, output, bias, seed, stream):
        def run(context, t, stream):
            run_natively(context, function, flat, geometry, t[:4], t[4:8], t[8], t[9], seed, stream)

        host = [*lhs, *rhs, output, bias]
        self.change(function, host)
        for i in (
            (3, 7) if function in (DOT_GRADIENTS, CONV_GRADIENTS) else [8] + [i for i in (1, 2, 5, 6) if host[i & 4]]
        ):
            if host[i]:
                host[i][0][...] = 77  # fresh memory may hold an earlier call's result
        pairs = {i: (t[0], on_device(t[0])) for i, t in enumerate(host) if t}
        borrowed = [t and _cuda.borrow(pairs[i][1], "", self.stream)[0] for i, t in enumerate(host)]
        run(shared_context(1, "cuda"), borrowed, self.stream)
        for array, tensor in pairs.values() if IS_MODEL else ():  # whose streams run only once they are waited for
            assert_same_bits(tensor.get(), array, "the call waited, or used the default stream")
        run(context, host, stream)
        for i, (array, tensor) in pairs.items():
            assert_same_bits(tensor.get(self.stream), array, f"tensor {i} of function {function}, {array.shape}")
        self.calls += 1


@pytest.fixture
def twin(monkeypatch):
    monkeypatch.setattr(_native, "train", made := Twin())
    yield made
    assert made.calls > 0


def fake_quantization():
    return each_side(float_sums(train.fully_quantized()), po2_scale=True, use_fake_quant=True)


def bfloat16_sums():
    config = train.fully_quantized(fwd_bits=None, bwd_bits=1)
    train.set_accumulator_dtype(config, *["bfloat16"] * 3)
    return config


CONFIGS = INTEGER | {f"float {name}": make for name, make in FLOAT.items()}
CONFIGS |= {"fake": fake_quantization, "bfloat16 sums": bfloat16_sums}
SHAPES = [
    ((70, 67), (67, 21), MATMUL),
    ((530, 5), (530, 9), (((0,), (0,)), ((), ()))),
    ((3, 6, 4, 5, 2), (2, 7, 3, 4), (((4, 2), (0, 3)), ((0,), (2,)))),
    ((37,), (37,), (((0,), (0,)), ((), ()))),
    ((5,), (3, 2), (((), ()), ((), ()))),
    ((4, 0), (0, 3), MATMUL),
    ((0, 4), (4, 3), MATMUL),
]
LAYOUTS = [np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: a[::-1].copy()[::-1], lambda a: a]


@pytest.mark.parametrize("name", CONFIGS)
def test_products_and_gradients(twin, name):
    for lhs, rhs, axes in SHAPES:
        both_passes(normal(lhs, 1), normal(rhs, 2), axes, CONFIGS[name](), seed=7)


@pytest.mark.parametrize("dtype", [F, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("use_fwd_quant", [True, False])
def test_shards_of_batches_with_clipped_gradients(twin, dtype, use_fwd_quant):
    config = train.fully_quantized(dlhs_local_aqt=3, drhs_local_aqt=2, use_fwd_quant=use_fwd_quant)
    each_side(config, "fwd", clip_gradient=True, calibration=train.ConstantCalibration(1.5))
    both_passes(normal((2, 14, 19), 1, dtype), normal((2, 19, 15), 2, dtype), (([2], [1]), ([0], [0])), config, seed=5)


def with_layouts(first, bias_type):
    """Gives every tensor other strides, those that are written included, and a forward call a bias."""

    def change(function, tensors):
        for i, t in enumerate(tensors):
            if t and t[0].ndim > 1 and t[0].flags.writeable:
                tensors[i] = LAYOUTS[(first + i) % 4](t[0].copy()), t[1]
        if function in (DOT, CONV):
            tensors[9] = typed(normal(2 * tensors[8][0].shape[-1], 4, bias_type)[::2], "bias")

    return change


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("dtype", [F, ml_dtypes.bfloat16])
def test_layouts_and_bias(twin, first, dtype):
    x, w, g = normal((22, 35), 1, dtype), normal((35, 18), 2, dtype), normal((22, 18), 3, dtype)
    twin.change = with_layouts(first, dtype)
    both_passes(x, w, MATMUL, train.config_v3(), g, seed=1)
    both_passes(x, w, MATMUL, train.config_v3(), np.broadcast_to(g[:1, :1], g.shape), seed=1)
    for images, kernel in [((2, 5, 4, 16), (2, 3, 8, 6)), ((1, 5, 1, 2), (2, 1, 1, 2))]:
        x, w, config = normal(images, 1, dtype), normal(kernel, 2, dtype), train.conv_general_dilated_make(2, 8, 8)
        config.lhs.preprocess = train.Freezer("convert")
        train.conv_general_dilated(x, w, config, groups=2)


@pytest.mark.parametrize("columns", [5, 65])
def test_the_larger_tiles(twin, columns):
    """On the model's 108 processors, these take the tall tile and the large one."""
    x, w = normal((108, 65, 3), 1), normal((108, columns, 3), 2)
    train.dot_general(x, w, (([2], [2]), ([0], [0])), train.dot_general_make(8, 8))


@pytest.mark.parametrize("preserve_zero", [True, False])
def test_sums_beyond_int32(twin, preserve_zero):
    x = np.full((2, 140_001), -1, F)
    x[1, ::7] = 0.3
    config = each_side(train.dot_general_make(8, 8), "fwd", preserve_zero=preserve_zero)
    assert train.dot_general(x, x.T, MATMUL, config)[0, 0] * 127.5**2 > 2**31


@pytest.mark.parametrize("name", ["fully_quantized", "1 bit", "constant", "float v3", "float no clip", "fake"])
def test_extreme_values(twin, name):
    x, w, g = normal((7, 70), 1), normal((70, 6), 2), normal((7, 6), 3)
    x[3], x[4], x[5] = 0, 1e-45, x[5] * 1e30
    both_passes(x, w, MATMUL, CONFIGS[name](), g, seed=1)
    x[1, 69], w[3, 2], g[4, 5] = np.nan, -np.inf, np.inf
    both_passes(x, w, MATMUL, CONFIGS[name](), g, seed=1)


@pytest.mark.parametrize("bits", [(8, 8), (1, 8), (None, 4), (8, 12)])
def test_stored_codes(twin, bits):
    x, w, config = normal((3, 10, 30), 1), normal((3, 30, 9), 2), train.dot_general_make(*bits)
    config.fwd.lhs.preprocess, config.fwd.rhs.preprocess = hooks = train.Freezer(), train.Freezer()
    for mode in ("convert", "serve"):
        hooks[0].mode = hooks[1].mode = mode
        train.dot_general(x, w, (([2], [1]), ([0], [0])), config)


@pytest.mark.parametrize("axes", [[], [1], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("options", [{"bits": 6, "noise": "custom-1"}, {"bits": 11, "preserve_zero": False}])
def test_one_tensor(twin, axes, options):
    x, config = normal((5, 33, 18), 1, np.float16), train.Tensor(calib_shared_axes=axes, **options)
    train.quantize(x, config, seed=3)
    train.fake_quant(x, config, seed=3)


WINDOWS = [
    ((2, 6, 7, 32), (3, 3, 16, 10), {"padding": 1, "groups": 2}),
    ((3, 9, 8, 3), (3, 2, 3, 20), {"padding": 1, "strides": 2}),
    *convolutions.CASES[2:],
    ((2, 4, 4, 0), (3, 3, 0, 5), {}),
    ((0, 4, 4, 2), (3, 3, 2, 5), {}),
]


@pytest.mark.parametrize(("lhs", "rhs", "options"), WINDOWS)
@pytest.mark.parametrize("bits", [(8, 8), (1, None)])
def test_convolutions_and_gradients(twin, lhs, rhs, options, bits):
    config = train.conv_general_dilated_make(2, *bits)
    config.lhs.clip_gradient = True
    output, backward = train.conv_general_dilated_vjp(*convolutions.operands(lhs, rhs), config, **options)
    backward(normal(output.shape, 3))


@pytest.mark.parametrize(("lhs", "rhs", "options"), WINDOWS)
def test_quantized_gradients_of_convolutions(twin, lhs, rhs, options):
    x, w = convolutions.operands(lhs, rhs)
    output, backward = train.conv_general_dilated_vjp(x, w, train.fully_quantized(), seed=1, **options)
    backward(normal(output.shape, 3))


def test_convolutions_with_other_shared_axes(twin):
    x, w, config = normal((2, 5, 5, 3), 1), normal((2, 2, 3, 7), 2), train.conv_general_dilated_make(2, 8, 8)
    config.lhs.calib_shared_axes = config.rhs.calib_shared_axes = [0, 1, 2, 3]
    train.conv_general_dilated(x, w, config)
    config.lhs.calib_shared_axes, config.dg_accumulator_dtype = [3], None
    config.lhs.use_fake_quant = config.lhs.po2_scale = config.rhs.po2_scale = True
    train.conv_general_dilated(x, w, config)


def test_tensors_that_are_refused():
    def quantize(values, device="cuda"):
        run_natively(
            shared_context(1, device), QUANTIZE, train.Tensor(8)._flat(), [], [values, *none], [None, *none], *none, 0
        )

    x, none = normal((4, 4), 1), [None] * 3
    with pytest.raises(exint.Error, match="lhs is in the host's memory; training on 'cuda' takes that device's"):
        quantize(typed(x, "x"))
    for view, device, message in [
        (lambda a: a, "cpu", "lhs is not on the context's device"),
        (lambda a: np.ndarray(3, F, a, 2), "cuda", "lhs is on the GPU, and so must be aligned"),
        (lambda a: np.ndarray((2**16, 2**15), F, a, 0, (0, 0)), "cuda", r"2\^31 elements or more"),
    ]:
        tensor = CudaTensor(x, view)
        with pytest.raises(exint.Error, match=message):
            quantize(_cuda.borrow(tensor, "x", 0)[0], device)


ONE_STEP = """
import os, exint, test_gpu_training as t

def noted(context, *arguments):
    on_gpu = context is t.shared_context(1, "cuda")
    with open(os.environ["EXINT_MODEL_LOG"], "a", buffering=1) as log:
        log.write("begin\\n" * on_gpu)
        try:
            exint_train(context, *arguments)
        finally:
            log.write("end\\n" * on_gpu)

exint_train, t.run_natively, t._native.train = t.run_natively, noted, t.Twin()
t.both_passes(t.normal((2, 3), 1), t.normal((3, 4000), 2), t.MATMUL, t.train.fully_quantized(), seed=1)
"""


@needs_model
@pytest.mark.parametrize("memory", [2**30, 300_000])
def test_calls_only_queue_work_and_give_all_memory_back(tmp_path, memory):
    settings = {"EXINT_MODEL_LOG": tmp_path / "log", "EXINT_MODEL_MEMORY": str(memory)}
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", ONE_STEP], env=environment, capture_output=True, text=True)
    if memory < 2**30:
        assert "cannot allocate 256000 bytes on Host model: CUDA: out of memory" in result.stderr
    else:
        assert result.returncode == 0, result.stderr
    calls = (tmp_path / "log").read_text().split("begin\n")[1:]
    events = [event for call in calls for event in call.split("end\n")[0].splitlines()]
    assert set(events) <= {"kernel", "borrow", "give back"}
    assert events.count("borrow") == events.count("give back") > 0


@pytest.fixture
def torch():
    if IS_MODEL:
        pytest.skip("it needs a real GPU")
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with module.cuda.stream(module.cuda.Stream()):
        yield module


def step(torch, model, x):
    """The output, and the gradients of the input and the weights."""
    torch.manual_seed(1)
    y = model(x := x.clone().requires_grad_())
    y.backward(torch.linspace(-1, 1, y.numel()).view(y.shape).to(y))
    return [t.detach().cpu() for t in (y, x.grad, model.weight.grad)]


def on_both(torch, layer, config, x):
    model = exint.torch.convert(layer.to(x.dtype), config)
    return step(torch, copy.deepcopy(model).cuda(), x.cuda()), step(torch, model, x)


@pytest.mark.parametrize("make", [train.fully_quantized, train.config_v3])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_linear(torch, make, dtype):
    x = torch.from_numpy(normal((3, 700, 500), 1)).to(getattr(torch, dtype))
    torch.testing.assert_close(*on_both(torch, torch.nn.Linear(500, 1100), make(), x), rtol=0, atol=0)


@pytest.mark.parametrize("clips", [True, False])
def test_pytorch_conv2d(torch, clips):
    """Without clip_gradient the gradients are cuDNN's, which may round to TF32."""
    config = each_side(train.dot_general_make(8, 8), "fwd", clip_gradient=clips)
    x = torch.from_numpy(normal((4, 32, 14, 14), 1))
    found, expected = on_both(torch, torch.nn.Conv2d(32, 48, 3, padding=1), config, x)
    assert torch.equal(found[0], expected[0])
    for a, b in zip(found[1:], expected[1:], strict=True):
        assert (a - b).norm() <= (0 if clips else 1e-2) * b.norm()


def test_pytorch_refuses_a_bias_on_the_host(torch):
    layer = exint.torch.convert(torch.nn.Linear(4, 4), train.fully_quantized()).cuda()
    layer.bias = torch.nn.Parameter(torch.zeros(4))
    with pytest.raises(exint.Error, match="bias is a .* in the host's memory"):
        layer(torch.ones(2, 4).cuda())
