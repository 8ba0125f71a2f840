"""The operators with device="cuda", on arrays and on CUDA tensors."""

import numpy as np
import pytest

import exint
from exint import _cuda
from gpus import IS_MODEL, CudaTensor, needs_gpu, needs_model, pose_as_cupy
from graphs import assert_same, sample

pytestmark = needs_gpu

CHANNELS = 64
SCALES = np.linspace(2e-4, 6e-4, CHANNELS, dtype=np.float32)
BIAS = sample((CHANNELS,), np.int32) * 50
TANH = {"bias": BIAS, "activation": "tanh", "post_scale": 127}


@pytest.mark.parametrize(
    "epilogue",
    [
        {"scale": 4e-4},
        {"scale": SCALES},
        {"scale": 4e-4, "bias": BIAS, "activation": "relu"},
        {"scale": SCALES, "bias": BIAS, "activation": "relu"},
        {"scale": 4e-6, **TANH},
        {"scale": SCALES / 100, **TANH},
    ],
)
def test_fused_convolutions(epilogue):
    w, x = sample((CHANNELS, 3, 3, 32), np.int8), sample((2, 9, 9, 64), np.int8)
    options = {"stride": 2, "padding": 1, "groups": 2, "rounding": "zero", **epilogue}
    want = exint.Conv2d(w, **options)(x)
    assert len(np.unique(want)) > 100
    assert_same([exint.Conv2d(w, device="cuda", **options)(x)], [want])


@pytest.mark.parametrize("algorithm", ["direct", "winograd2", "winograd4"])
def test_float16_on_tensor_cores(algorithm):
    w, x = (sample((32, 3, 3, 64)) / 20).astype(np.float16), sample((1, 14, 14, 64), np.float16)
    options = {"padding": 1, "output_dtype": "float32"}
    want = exint.Conv2d(w, **options)(x)
    assert_same([exint.Conv2d(w, device="cuda", **options)(x)], [want])
    got = exint.Conv2d(w, device="cuda", algorithm=algorithm, **options)(x)
    assert 0 < np.linalg.norm(got - want) < 2e-3 * np.linalg.norm(want)


def test_algorithms_are_the_devices():
    w = sample((4, 3, 3, 4), np.int8)
    assert exint.Conv2d(w, device="cuda").algorithms == ["direct"]
    with pytest.raises(ValueError, match="'winograd4' does not apply: on the GPU it needs floats"):
        exint.Conv2d(w, device="cuda", algorithm="winograd4")


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[1:, ::2], lambda a: a[::-1].transpose(1, 0, 2)])
def test_cuda_tensors(view):
    w, x = sample((20, 48), np.int8), sample((5, 6, 48), np.uint8)
    options = {"scale": 0.03, "rounding": "zero", "input_zero_point": 128, "output_dtype": "float32"}
    want = exint.MatMul(w, **options)(view(x))
    source, out = CudaTensor(x, view), CudaTensor(np.zeros((5, 6, 20), np.float32), view)
    assert exint.MatMul(CudaTensor(w), **options)(source, out=out) is out
    assert_same([out.get()], [want])
    assert source.streams == out.streams == [1]


def test_results_come_from_the_tensors_library_on_its_stream(monkeypatch):
    stream = pose_as_cupy(monkeypatch)
    w, x = sample((CHANNELS, 3, 3, 5), np.int8), sample((1, 7, 6, 5), np.int8)
    conv, source = exint.Conv2d(w, stride=2, scale=CudaTensor(SCALES), device="cuda"), CudaTensor(x)
    assert_same([conv(source).get(stream.ptr)], [exint.Conv2d(w, stride=2, scale=SCALES)(x)])
    assert source.streams == [stream.ptr]


def test_rows_of_cuda_tensors():
    x = sample((3, 50))
    want = exint.quantize_rows(x, 3)
    parts = [CudaTensor(np.zeros_like(part)) for part in (want.codes(), want.min, want.max)]
    back = CudaTensor(np.zeros_like(x))
    _cuda.convert_rows(CudaTensor(x), *parts, bits=3, quantizes=True)
    _cuda.convert_rows(back, *parts, bits=3, quantizes=False)
    assert_same([part.get() for part in (*parts, back)], [want.codes(), want.min, want.max, want.dequantize()])


def test_wrong_tensors():
    w = sample((4, 4), np.int8)
    matmul, x = exint.MatMul(w, device="cuda"), CudaTensor(w)
    for call, words in [
        (lambda: matmul(x), "cannot allocate a CUDA CudaTensor; pass one as out"),
        (lambda: matmul(x, out=w), "out is a ndarray in the host's memory"),
        (lambda: matmul(x, out=CudaTensor(w.astype(np.int32))), "out is int32; expected int8"),
        (lambda: matmul(x, out=CudaTensor(w[1:])), r"output has the shape \[3,4\]"),
        (lambda: matmul(CudaTensor(w.astype(np.float64)), out=x), "input is float64"),
        (lambda: exint.MatMul(w)(x, out=x), "input is not on the context's device"),
    ]:
        with pytest.raises(exint.Error, match=words):
            call()


@needs_model
def test_too_little_memory_leaves_the_operator_usable():
    w = sample((4096, 1), np.int8)
    matmul = exint.MatMul(w, device="cuda", output_dtype="int32")
    with pytest.raises(exint.Error, match=r"cannot allocate \d+ bytes on Host model: CUDA: out of memory"):
        matmul(np.zeros((300_000, 1), np.int8))
    assert_same([matmul(w[:3])], [w[:3].astype(np.int32) @ w.T])


@pytest.mark.skipif(IS_MODEL, reason="it needs a real GPU")
def test_pytorch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    from exint.torch import dequantize_rows, quantize_rows

    w, x, reals = sample((20, 48), np.int8), sample((9, 48), np.int8), torch.from_numpy(sample((9, 48)))
    with torch.cuda.stream(torch.cuda.Stream()):
        got = exint.MatMul(torch.from_numpy(w).cuda(), scale=1e-3)(torch.from_numpy(x).cuda())
        assert_same([got.cpu().numpy()], [exint.MatMul(w, scale=1e-3)(x)])
        results = []
        for source in (reals, reals.cuda()):
            high, low, codes = quantize_rows(source)
            results.append([part.cpu().numpy() for part in (high, low, codes, dequantize_rows(codes, high, low))])
        assert_same(*results)
