"""exint.MatMul and exint.Conv2d against NumPy in 64 bits."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exint
from layouts import any_layout

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.fixture(scope="module", params=exint.available_isas())
def isa(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXINT_ISA", request.param)
        yield


def pick(rng, *options):
    return options[rng.integers(len(options))]


def codes(rng, shape):
    limits = np.iinfo(pick(rng, np.int8, np.uint8))
    values = pick(
        rng, *[np.arange(limits.min, limits.max + 1)] * 3, [limits.min], [limits.max], [limits.min, limits.max]
    )
    return rng.choice(values, shape).astype(limits.dtype)


def zero_point(rng, dtype, shape=None):
    limits = np.iinfo(dtype)
    return pick(rng, 0, limits.min, limits.max, rng.integers(limits.min, limits.max, shape))


def convolve(x, w, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), groups=1):
    x = np.pad(x, [(0, 0), padding[::2], padding[1::2], (0, 0)])
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[1:3], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 3), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nhwcyx,kyxc->nhwk", *part) for part in parts], -1)


def random_epilogue(rng, sums):
    """Options that spread these sums over the output's range, or now and then far beyond it."""
    channels = sums.shape[-1]
    dtype = pick(rng, "int8", "int8", "uint8", "int32", "float32", "float16")
    options = {"output_dtype": dtype}
    if rng.random() < 0.6:
        options["bias"] = pick(rng, rng.integers(-9999, 9999, channels), rng.choice([-(2**31), 2**31 - 1], channels))
    if dtype == "int32":
        return options
    activation = pick(rng, None, "relu", "tanh")
    size = (2 if activation == "tanh" else 150) / (1 + np.abs(sums + options.get("bias", 0)).max(initial=0))
    options["scale"] = pick(rng, size, size, size * rng.uniform(-1, 2, channels), 2.0 ** np.ceil(np.log2(size)), 1e30)
    options["post_scale"] = 127 if activation == "tanh" else pick(rng, 1, 1, 0.7)
    if "int" in dtype:
        options |= {"output_zero_point": zero_point(rng, dtype), "rounding": pick(rng, "even", "zero")}
    return options | {"activation": activation}


def finish(sums, output_dtype, bias=0, scale=1, activation=None, post_scale=1, output_zero_point=0, rounding="even"):
    if output_dtype == "int32":
        return (sums + bias).astype(np.int32)
    with np.errstate(over="ignore"):
        real = np.float32(scale) * (sums + bias).astype(np.float32)
        real = {None: real, "relu": np.maximum(real, 0), "tanh": np.tanh(real)}[activation] * np.float32(post_scale)
        if "float" in output_dtype:
            return real.astype(output_dtype)
    limits = np.iinfo(output_dtype)
    steps = (np.rint if rounding == "even" else np.trunc)(real).astype(np.float64)
    return np.clip(steps + output_zero_point, limits.min, limits.max).astype(output_dtype)


def check_all_algorithms(rng, operator, multiply, x, w, **geometry):
    zeros = {"input_zero_point": zero_point(rng, x.dtype), "weight_zero_point": zero_point(rng, w.dtype, len(w))}
    centred = (w.astype(np.int64).T - zeros["weight_zero_point"]).T
    sums = multiply(x.astype(np.int64) - zeros["input_zero_point"], centred, **geometry)
    epilogue = random_epilogue(rng, sums)
    want = finish(sums, **epilogue)
    options = geometry | zeros | epilogue | {"threads": pick(rng, 1, 2)}
    for algorithm in ["auto", *operator(w, **options).algorithms]:
        out = pick(rng, None, any_layout(rng, np.ones_like(want), writable=True))
        got = operator(any_layout(rng, w), algorithm=algorithm, **options)(any_layout(rng, x), out=out)
        assert out is None or got is out
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if epilogue.get("activation") == "tanh":
            tolerance = {"rtol": 1e-3, "atol": 1e-7} if want.dtype.kind == "f" else {"atol": 1}
            np.testing.assert_allclose(got.astype(float), want.astype(float), **tolerance)
        else:
            np.testing.assert_array_equal(got, want, algorithm)


@seeded
@given(generators)
def test_matmul_is_exact(isa, rng):
    leading = pick(rng, (), (0,), (2, 3), *[(rng.integers(1, 40),)] * 4)
    depth, outputs = pick(rng, 0, 1, *rng.integers(2, 300, 8)), rng.integers(1, 90)
    check_all_algorithms(
        rng, exint.MatMul, lambda a, w: a @ w.T, codes(rng, (*leading, depth)), codes(rng, (outputs, depth))
    )


def random_convolution(rng):
    """The shapes of an input and its weights, and their geometry."""
    kernel, stride, dilation = rng.integers(1, 5, 2), rng.integers(1, 4, 2), rng.integers(1, 3, 2)
    groups, inputs, outputs = pick(rng, 1, 1, 2, 3), rng.integers(1, 20), rng.integers(1, 24)
    kind = pick(rng, "any", "winograd", "depthwise")
    if kind == "winograd":
        kernel, stride, dilation, groups = np.array([3, 3]), (1, 1), (1, 1), 1
    if kind == "depthwise":
        groups, inputs, outputs = rng.integers(1, 70), 1, 1
    padding = rng.integers(0, 4, 4)
    sides = np.maximum((kernel - 1) * dilation + 1 - padding[:2] - padding[2:], 1) + rng.integers(0, 11, 2)
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return (pick(rng, 0, *[1, 2, 3] * 4), *sides, groups * inputs), (groups * outputs, *kernel, inputs), geometry


@seeded
@given(generators)
def test_conv2d_is_exact(isa, rng):
    x_shape, w_shape, geometry = random_convolution(rng)
    check_all_algorithms(rng, exint.Conv2d, convolve, codes(rng, x_shape), codes(rng, w_shape), **geometry)


@seeded
@given(generators)
def test_float_conv2d(rng):
    x_shape, w_shape, geometry = random_convolution(rng)
    dtype = pick(rng, np.float32, np.float16, ml_dtypes.bfloat16)
    x, w = (rng.normal(size=shape).astype(dtype) for shape in (x_shape, w_shape))
    bias = rng.normal(size=len(w)).astype(dtype)
    want = np.maximum(0.5 * convolve(x.astype(float), w.astype(float), **geometry) + bias.astype(float), 0)
    options = geometry | {"bias": bias, "scale": 0.5, "activation": "relu"}
    for algorithm in exint.Conv2d(w, **options).algorithms:
        got = exint.Conv2d(any_layout(rng, w), algorithm=algorithm, **options)(any_layout(rng, x))
        assert got.dtype == dtype
        np.testing.assert_allclose(got.astype(float), want, rtol=float(ml_dtypes.finfo(dtype).eps), atol=2e-4)


def test_float_matmul_and_float_bias():
    a, w = np.arange(6).reshape(2, 3), np.arange(-6, 6).reshape(4, 3)
    for dtype in np.float32, np.int8:
        got = exint.MatMul(w.astype(dtype), scale=2, bias=[0.5, 1, 2, 3], output_dtype=np.float32)(a.tolist())
        np.testing.assert_array_equal(got, 2 * a @ w.T + [0.5, 1, 2, 3])


def test_sums_beyond_int32_are_exact(isa):
    a, w = np.full((2, 140_000), 255, np.uint8), np.full((3, 140_000), -128, np.int8)
    assert (exint.MatMul(w, output_dtype="float32")(a) == np.float32(255 * -128 * 140_000)).all()


@pytest.mark.parametrize(
    ("sums", "options", "want"),
    [
        ([99, -99, 5000], {"scale": 0.03, "rounding": "zero"}, [2, -2, 127]),
        ([99, -99, 5000], {"scale": 0.03}, [3, -3, 127]),
        ([7, -7, 0], {"scale": 0.5, "activation": "relu", "rounding": "zero"}, [3, 0, 0]),
        ([70, -70, 0], {"scale": 0.01, "activation": "tanh", "post_scale": 127, "rounding": "zero"}, [76, -76, 0]),
    ],
)
def test_known_values(sums, options, want):
    assert exint.MatMul(np.zeros((3, 1), np.int8), bias=sums, **options)([1]).tolist() == want


def test_algorithms_are_those_that_apply():
    w = np.ones((4, 3, 3, 1), np.int8)
    assert {"direct", "winograd2", "winograd4"} <= set(exint.Conv2d(w).algorithms)
    assert set(exint.Conv2d(w, groups=4).algorithms) - {"split"} == {"direct", "depthwise"}


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_tiny_groups_share_vectors(dtype):
    rng = np.random.default_rng(0)
    w, x = (rng.integers(-128, 128, shape).astype(dtype) for shape in [(128, 3, 3, 2), (1, 14, 14, 128)])
    grouped, direct = (exint.Conv2d(w, groups=64, padding=1, algorithm=name)(x) for name in ["grouped", "direct"])
    np.testing.assert_array_equal(grouped, direct)
    with pytest.raises(ValueError, match="'grouped' does not apply: it needs several groups"):
        exint.Conv2d(w, algorithm="grouped")


def test_arguments_are_copied_and_the_output_may_be_the_input():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((1, 40, 40, 8), (8, 3, 3, 8)))
    scale = np.full(8, 1e-3, np.float32)
    want = finish(convolve(x.astype(np.int64), w.astype(np.int64), padding=(1, 1, 1, 1)), "int8", scale=scale)
    conv = exint.Conv2d(w, padding=1, scale=scale)
    w[...] = scale[...] = 0
    np.testing.assert_array_equal(conv(x, out=x), want)


def test_threads_share_an_operator():
    rng = np.random.default_rng(0)
    w = rng.integers(-128, 128, (16, 3, 3, 16), np.int8)
    inputs = [rng.integers(-128, 128, (1, 3 + i % 20, 30, 16), np.int8) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(inputs, pool.map(exint.Conv2d(w, output_dtype="int32", threads=2), inputs), strict=True):
            np.testing.assert_array_equal(got, convolve(x.astype(np.int64), w.astype(np.int64)))


W, X = np.ones((4, 3, 3, 2), np.int8), np.ones((1, 5, 5, 2), np.int8)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("scale", [np.nan, np.inf, 1e39, [1, 1, np.nan, 1], [1, 2], np.ones((2, 2))], ValueError),
        ("scale", ["1", None, 1j, [[1], [1, 2]]], TypeError),
        ("post_scale", [np.nan, -np.inf, 1e39], ValueError),
        ("post_scale", ["1", 10**400, [1, 1, 1, 1]], TypeError),
        ("bias", [[1, 2, 3], 2**31], ValueError),
        ("bias", [0.5, "1"], TypeError),
        ("activation", ["gelu", 1], ValueError),
        ("rounding", ["up", None], ValueError),
        ("input_zero_point", [256, -129], ValueError),
        ("output_zero_point", [128, 2**40], ValueError),
        ("weight_zero_point", [128, [0, 0, 0, -129], [0, 0]], ValueError),
        ("weight_zero_point", [0.5], TypeError),
        ("output_dtype", ["int16", np.float64, "nothing", int], TypeError),
        ("algorithm", ["fast", "depthwise", "direct\0", 3], ValueError),
        ("stride", [0, -1, (1, 1, 1), 1_000_001], ValueError),
        ("stride", [1.5, "2", None], TypeError),
        ("dilation", [0, 1_000_001], ValueError),
        ("padding", [-1, (1, 1, 1), 1_000_001], ValueError),
        ("groups", [0, 3], ValueError),
        ("threads", [-1, 100000], ValueError),
        ("device", ["tpu"], ValueError),
        ("scael", [1], TypeError),
    ],
)
def test_bad_options_are_named(name, values, kind):
    for value in values:
        with pytest.raises(kind, match=name) as caught:
            exint.Conv2d(W, **{name: value})
        assert isinstance(caught.value, exint.Error)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: exint.MatMul(W), ValueError, "weights has 4 axes"),
        (lambda: exint.Conv2d(W[:0]), ValueError, "weights has no output"),
        (lambda: exint.Conv2d(W[:, :0]), ValueError, "weights has a kernel height of 0"),
        (lambda: exint.Conv2d(W.astype(np.int64)), TypeError, "weights is int64"),
        (lambda: exint.Conv2d(W, stride=2, algorithm="winograd4"), ValueError, "algorithm 'winograd4'.*strides"),
        (lambda: exint.Conv2d(W, output_dtype="int32", scale=2), ValueError, "int32.*scale"),
        (lambda: exint.Conv2d(W, output_dtype="int32", activation="relu"), ValueError, "int32.*activation"),
        (lambda: exint.Conv2d(W.astype("f"), input_zero_point=1), ValueError, "input_zero_point"),
        (lambda: exint.Conv2d(W.astype("f"), output_dtype="int32"), TypeError, "output_dtype"),
        (lambda: exint.Conv2d(W, input_zero_point=200)(X), ValueError, "input_zero_point.*int8"),
        (lambda: exint.Conv2d(W)(X[0]), ValueError, "input has 3 axes"),
        (lambda: exint.Conv2d(W)(X[..., :1]), ValueError, "input has 1 channels"),
        (lambda: exint.Conv2d(W)(X[:, :2]), ValueError, "input has a height of 2"),
        (lambda: exint.Conv2d(W)(X.astype("f")), TypeError, "input is float32; expected uint8 or int8"),
        (lambda: exint.MatMul(W[0, 0])(np.int8(1)), ValueError, "input has 0 axes"),
        (lambda: exint.Conv2d(W)(X, out=np.empty((1, 3, 3, 5), np.int8)), ValueError, "output has the shape"),
        (lambda: exint.Conv2d(W)(X, out=np.empty((1, 3, 3, 4), np.uint8)), TypeError, "out is uint8"),
        (lambda: exint.Conv2d(W)(X, out=np.broadcast_to(np.int8(0), (1, 3, 3, 4))), ValueError, "out is read-only"),
        (lambda: exint.Conv2d(W)(X, out=[]), TypeError, "out must"),
        (lambda: pickle.dumps(exint.Conv2d(W)), TypeError, "Conv2d cannot be pickled"),
    ],
)
def test_bad_arrays_are_named(call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call()
    assert isinstance(caught.value, exint.Error)
