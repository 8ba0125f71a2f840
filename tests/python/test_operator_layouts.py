"""Operators that choose a loop by their input's shape and order in memory, at sizes on both sides of each choice."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names

TO_PIXELS = "p = Transpose<perm=[0,3,1,2]>(x) "  # makes `p` an image whose channels are last in memory


def check(nodes, inputs, constants=None, *, outputs=("y",), tolerance=0):
    model = build(nodes, inputs, constants, outputs=outputs)
    got = run(model, inputs, threads=1)
    assert_same(got, run_peer(model, inputs), tolerance)
    assert_same(run(model, inputs, threads=3), got)
    return got


def check_both_orders(call, shape, constants=None, dtype=np.float32, tolerance=0):
    """`call` reads `p`. Its bits do not depend on the order in which that lies."""
    x = sample(shape, dtype)
    planar = check(f"p = Identity(x) y = {call}", {"x": x}, constants, tolerance=tolerance)
    pixels = {"x": np.ascontiguousarray(x.transpose(0, 2, 3, 1))}
    assert_same(run(build(f"{TO_PIXELS} y = {call}", pixels, constants), pixels), planar)


@pytest.mark.parametrize("shape", [(2, 1, 30, 70), (1, 3, 9, 2100), (2, 40, 11, 33), (1, 70, 10, 10)])
@pytest.mark.parametrize(
    "window",
    ["kernel_shape=[9,9], pads=[4,4,4,4]", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1"],
)
def test_pooling(shape, window):
    check_both_orders(f"MaxPool<{window}>(p)", shape)
    check_both_orders(f"MaxPool<{window}>(p)", shape, dtype=np.uint8)
    check_both_orders(f"AveragePool<{window}>(p)", shape, tolerance=1e-5)


@pytest.mark.parametrize("shape", [(2, 3, 40, 50), (3, 70, 5, 3)])
def test_reductions(shape):
    check_both_orders("GlobalAveragePool(p)", shape, tolerance=1e-5)
    check_both_orders("GlobalMaxPool(p)", shape)
    for axes in [1], [3], [2, 3], [1, 2], [0, 2, 3], [1, 3]:
        check_both_orders("ReduceSum(p, axes)", shape, {"axes": axes}, tolerance=2e-4)
        check_both_orders("ReduceSum(p, axes)", shape, {"axes": axes}, np.int32)
        check_both_orders("ReduceMin(p, axes)", shape, {"axes": axes}, np.int8)
    for axis in range(4):
        for dtype in np.float32, np.int8, np.int32:
            check_both_orders(f"ArgMax<axis={axis}, select_last_index={axis % 2}>(p)", shape, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(("columns", "k"), [(8, 2), (3000, 1), (3000, 70), (200, 200)])
def test_top_k_keeps_the_earliest_of_equals(columns, k, dtype):
    x = np.round(sample((40, columns)) * 3).astype(dtype)
    for largest in 0, 1:
        check(f"y, i = TopK<largest={largest}>(x, k)", {"x": x}, {"k": [k]}, outputs=("y", "i"))


def test_suppression_among_many_boxes():
    inputs = {"b": np.abs(sample((2, 500, 4))), "s": sample((2, 3, 500))}
    for centred in 0, 1:
        nodes = f"y = NonMaxSuppression<center_point_box={centred}>(b, s, most, overlap)"
        assert len(check(nodes, inputs, {"most": [61], "overlap": [0.3]})[0]) > 100


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
@pytest.mark.parametrize("axis", [0, 1, 3])
def test_elements_at_many_places(axis, dtype):
    x = sample((5, 30, 20, 7), dtype)
    shape = [5, 6, 29, 20]
    places = np.random.default_rng(0).integers(-5, 5, shape)
    check(f"{TO_PIXELS} y = GatherElements<axis={axis}>(p, i)", {"x": x, "i": places})
    for reduction in "add", "max":
        nodes = f'{TO_PIXELS} y = ScatterElements<axis={axis}, reduction="{reduction}">(p, i, u)'
        check(nodes, {"x": x, "i": places, "u": sample(shape, dtype)})


def test_the_first_bad_index_is_named_on_any_number_of_threads():
    inputs = {"x": sample((300, 300)), "i": np.zeros((300, 300), np.int64)}
    inputs["i"][200, 7], inputs["i"][299, 0] = -301, 300
    with pytest.raises(exint.Error, match="index -301 is out of range"):
        run(build("y = GatherElements(x, i)", inputs), inputs, threads=3)


@pytest.mark.parametrize("inner", [1, 9, 40])
def test_running_sums(inner):
    for dtype in np.float32, np.int64, np.float64:
        for form in "exclusive=0", "exclusive=1", "reverse=1", "exclusive=1, reverse=1":
            check(f"y = CumSum<{form}>(x, axis)", {"x": sample((3, 50, inner), dtype)}, {"axis": 1})


def test_rests_of_floats_are_exact():
    x, divisors = sample((4000,)) * 10.0 ** (np.arange(4000, dtype=np.float32) % 12), sample((4000,), seed=1)
    inputs = {"x": x, "d": divisors}
    assert_same(run(build("y = Mod<fmod=1>(x, d)", inputs), inputs), [np.fmod(x, divisors)])


TRANSPOSED = [
    ("strides=[2,2]", (2, 6, 5, 7), (6, 1, 2, 2)),
    ("strides=[2,3], pads=[1,2,0,1], output_padding=[1,2]", (2, 6, 5, 7), (6, 3, 4, 6)),
    ("strides=[2,1], pads=[5,0,1,1]", (1, 6, 5, 7), (6, 2, 4, 3)),
    ("strides=[5], pads=[3,4]", (2, 6, 9), (6, 1, 20)),
]


@pytest.mark.parametrize(("window", "image", "kernel"), TRANSPOSED)
def test_conv_transpose_to_few_channels_is_one_product(window, image, kernel):
    inputs, bias = {"x": sample(image)}, sample(kernel[1:2])
    nodes, constants = f"y = ConvTranspose<{window}>(x, w, b)", {"w": sample(kernel), "b": bias}
    check(nodes, inputs, constants, tolerance=1e-4)
    model = build(nodes, inputs, constants)
    assert step_names(model, inputs).count("ConvTranspose") == 1
    session, longer = load(model), {"x": sample((*image[:-1], 12))}
    session.run(None, inputs)
    assert_same(session.run(None, longer), run(model, longer))  # on the weights that the first plan left

    scales, zeros = np.linspace(0.01, 0.02, kernel[1], dtype=np.float32), np.arange(kernel[1], dtype=np.int8)
    constants = {"w": sample(kernel, np.int8), "ws": scales, "wz": zeros, "b": bias, "s": 0.02, "t": 0.2}
    nodes = f"a = DQ(x, s) v = DQ<axis=1>(w, ws, wz) c = ConvTranspose<{window}>(a, v, b) y = Q(c, t)"
    check(nodes, {"x": sample(image, np.uint8)}, constants, tolerance=1)


@pytest.mark.parametrize("columns", [16, 100, 2100])
def test_a_row_times_a_matrix_has_the_bits_of_many_rows(columns):
    inputs = {"a": sample((2, 5, 45)), "b": sample((2, 45, columns))}
    model = build("y = MatMul(a, b)", inputs)
    for rows in 1, 2:
        few = {**inputs, "a": inputs["a"][:, :rows]}
        assert_same(run(model, few, threads=3), [run(model, inputs)[0][:, :rows]])
