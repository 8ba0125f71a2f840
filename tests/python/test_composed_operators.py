"""Operators that are put together from the steps of others, each against ONNX Runtime or ONNX's reference."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, run, sample
from test_graph_operators import check, run_reference

X = {"x": sample((2, 3, 7, 6))}
LABELS = np.abs(sample((2, 7, 6), np.int64)) % 3


@pytest.mark.parametrize(
    ("nodes", "constants", "opset"),
    [
        ("y = Shrink<bias=0.5, lambd=1.5>(x)", {}, 21),
        ("r = Round(x) y = Hardmax<axis=1>(r)", {}, 21),
        ("r = Round(x) y = Hardmax<axis=2>(r)", {}, 11),
        ("y = MeanVarianceNormalization(x)", {}, 13),
        ("y = MeanVarianceNormalization<axes=[1,3]>(x)", {}, 13),
        ("y = LpPool<kernel_shape=[3,2], pads=[1,0,0,1]>(x)", {}, 18),
        ("y = LpPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1, p=3>(x)", {}, 18),
        ("y = GlobalLpPool<p=1>(x)", {}, 18),
        ("y = GlobalLpPool<p=3>(x)", {}, 18),
        ("y = CenterCropPad<axes=[-1,2]>(x, s)", {"s": [9, 4]}, 21),
        ("y = Compress<axis=-2>(x, c)", {"c": [False, True, True]}, 21),
        ("y = Compress(x, c)", {"c": sample((200,), bool)}, 21),
        ("m = Reshape(x, s) y = EyeLike<k=-2>(m)", {"s": [21, 12]}, 21),
        ("m = Reshape(x, s) y = EyeLike<k=30, dtype=7>(m)", {"s": [21, 12]}, 21),
        ("y = AffineGrid(t, s)", {"t": sample((2, 2, 3)), "s": [2, 1, 4, 5]}, 21),
        ("y = AffineGrid<align_corners=1>(t, s)", {"t": sample((1, 3, 4)), "s": [1, 1, 2, 3, 4]}, 21),
        ("y = SoftmaxCrossEntropyLoss<ignore_index=1>(x, l, w)", {"l": LABELS, "w": [1.0, 2.0, 0.5]}, 13),
        ('y = NegativeLogLikelihoodLoss<reduction="none">(x, l)', {"l": LABELS}, 13),
    ],
)
def test_against_onnx_runtime(nodes, constants, opset):
    check(nodes, X, constants, 1e-5, opset=opset)


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("n = Neg(x) y = SwiGLU<alpha=0.7>(x, n)", {}),
        ('n = Neg(x) y = GeGLU<approximate="tanh">(x, n)', {}),
        ("y = CumProd<exclusive=1, reverse=1>(x, a)", {"a": 2}),
        ("y = LogCumSumExp<axis=-1>(x)", {}),
    ],
)
def test_against_the_reference(nodes, constants):
    check(nodes, X, constants, 1e-5, run_reference, opset=29)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_log_cum_sum_exp_rounds_once(axis):
    x = sample((2, 300, 3)) * 9
    want = np.logaddexp.accumulate(x.astype(np.float64), axis).astype(np.float32)
    assert_same(run(build(f"y = LogCumSumExp<axis={axis}>(x)", {"x": x}, opset=29), {"x": x}), [want])


def test_log_cum_sum_exp_keeps_small_terms():
    x = np.float64([[0, -50, -51], [-300, -np.inf, 0], [0, -720, -800], [-np.inf, -np.inf, 1e300]])
    (got,) = run(build("y = LogCumSumExp<axis=1>(x)", {"x": x}, opset=29), {"x": x})
    np.testing.assert_allclose(got, np.logaddexp.accumulate(x, 1), rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_shifts_of_every_count(dtype):
    inputs = {"x": sample((40, 1), dtype), "n": np.arange(-2, 67).astype(dtype)}
    for direction, shift in [("LEFT", np.left_shift), ("RIGHT", np.right_shift)]:
        model = build(f'y = BitShift<direction="{direction}">(x, n)', inputs, opset=28)
        assert_same(run(model, inputs), [shift(inputs["x"], inputs["n"])])


def test_bit_cast_reads_the_values_and_not_their_stored_form():
    inputs = {"x": sample((5, 9))}
    codes = np.rint(inputs["x"] * 8).astype(np.int8).T
    nodes = "q = Q(x, s, z) t = Transpose(q) y = BitCast<to=2>(t)"
    check(nodes, inputs, {"s": 0.125, "z": np.int8(0)}, reference=lambda *_: [codes.view(np.uint8)], opset=26)
    check("y = BitCast<to=6>(x)", inputs, reference=lambda *_: [inputs["x"].view(np.int32)], opset=26)


@pytest.mark.parametrize("attributes", ["sorted=1", "sorted=0", "axis=-2", "axis=1, sorted=0"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, bool])
@pytest.mark.parametrize("length", [0, 1, 77])
def test_unique(attributes, dtype, length):
    x = (sample((2, length, 1), np.int32) % 5 - 2).astype(dtype)
    check(f"y, f, n, c = Unique<{attributes}>(x)", {"x": x}, reference=run_reference, outputs=("y", "f", "n", "c"))


def test_unique_counts_all_nans_as_one():
    check("y = Unique(x)", {"x": np.float32([np.nan, 1, -np.inf, np.nan, np.inf])}, reference=run_reference)


@pytest.mark.parametrize("op", ["Hardmax", "EyeLike", "LogCumSumExp", "Shrink"])
def test_empty_inputs_of_a_vast_size(op):
    inputs = {"x": np.zeros((0, 2**34), np.float32)}
    assert run(build(f"y = {op}(x)", inputs, opset=29), inputs)[0].shape == (0, 2**34)


@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        ("y = NegativeLogLikelihoodLoss(x, l)", {"l": LABELS + 1}, "index 3 is out of range"),
        ("y = NegativeLogLikelihoodLoss(x, l)", {"l": LABELS[:1]}, "do not fit"),
        ("y = SoftmaxCrossEntropyLoss(x, l)", {"l": 1}, "do not fit"),
        ("y = SoftmaxCrossEntropyLoss(x, l, w)", {"l": LABELS, "w": [1.0]}, "one for each class"),
        ("y = BitShift(l, l)", {"l": LABELS}, "'direction' is missing"),
        ('y = BitShift<direction="LEFT">(x, x)', {}, "float32"),
        ("y = BitCast<to=7>(x)", {}, "differ in size"),
        ("y = LpPool<kernel_shape=[2,2], p=0>(x)", {}, "p is 0"),
        ("y = MeanVarianceNormalization<axes=[4]>(x)", {}, "axis"),
        ("y = CenterCropPad(x, s)", {"s": [1, 2]}, "expected 4"),
        ("y = CenterCropPad<axes=[0]>(x, s)", {"s": [-1]}, "negative"),
        ("y = Compress<axis=0>(x, c)", {"c": [False, False, True]}, "out of range"),
        ("y = Compress(x, c)", {"c": True}, "expected a list"),
        ("y = EyeLike(x)", {}, "expected a matrix"),
        ("y = AffineGrid(x, s)", {"s": [2, 1, 4, 5]}, "does not fit"),
    ],
)
def test_bad_nodes(nodes, constants, message):
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, X, constants, opset=29), X)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float64])
@pytest.mark.parametrize(
    ("left", "right"),
    [((7, 9), (9, 11)), ((2, 1, 3, 5), (4, 5, 6)), ((5,), (3, 5, 4)), ((3, 1, 5), (5,)), ((3, 0), (0, 5))],
)
def test_matmul_of_wide_numbers_broadcasts_its_stacks(dtype, left, right):
    inputs = {"a": sample(left, dtype), "b": sample(right, dtype)}
    tolerance = 1e-12 if dtype == np.float64 else 0
    assert_same(run(build("y = MatMul(a, b)", inputs), inputs), [inputs["a"] @ inputs["b"]], tolerance)


def test_matmul_of_wide_numbers_does_not_store_its_products():
    inputs = {"a": sample((128, 128), np.int64)}
    assert_same(run(build("y = MatMul(a, a)", inputs), inputs, memory_limit=2 << 20), [inputs["a"] @ inputs["a"]])
