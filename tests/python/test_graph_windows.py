"""Three spatial axes, MaxPool's indices, cropping, and products of wide integers."""

import itertools

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample
from saved import saved
from test_graph_operators import check

i8, u8, i32, i64, f32 = np.int8, np.uint8, np.int32, np.int64, np.float32
VOLUME = (2, 4, 5, 6, 7)
WINDOWS = ["strides=[1,1,1]", "pads=[1,0,1,2,1,0], strides=[2,1,3]", "dilations=[2,1,2], pads=[2,1,1,2,1,1]"]


def weights_for(op, groups, dtype):
    return sample((8, 4 // groups, 3, 2, 3) if op == "Conv" else (4, 8 // groups, 3, 2, 3), dtype)


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolutions_of_three_axes(op, window, groups):
    constants = {"w": weights_for(op, groups, f32), "b": sample((8,))}
    check(f"y = {op}<{window}, group={groups}>(x, w, b)", {"x": sample(VOLUME)}, constants, 2e-4)


@pytest.mark.parametrize(
    ("op", "window", "dtype"), list(itertools.product(["Conv", "ConvTranspose"], WINDOWS, [u8, i8]))
)
def test_their_integer_sums_are_exact(op, window, dtype, tmp_path):
    """With these scales float32 holds every sum, so ONNX Runtime's float result is exact too."""
    x = {"x": sample(VOLUME, dtype)}
    constants = {"s": 0.5, "z": dtype(37), "w": weights_for(op, 2, i8), "sy": 256.0}
    nodes = f"a = DQ(x, s, z) k = DQ(w, s) o = {op}<{window}, group=2>(a, k) r = Relu(o) y = Q(r, sy, z)"
    model = build(nodes, x, constants)
    assert_same(run(model, x, strict=True), run_peer(model, x))
    saved(model, tmp_path / "lowered.onnx", x)


@pytest.mark.parametrize("window", WINDOWS)
def test_conv_integer_pads_a_volume_with_its_zero_point(window):
    constants = {"w": weights_for("Conv", 1, u8), "z": u8(200), "zw": u8(7)}
    check(f"y = ConvInteger<{window}>(x, w, z, zw)", {"x": sample(VOLUME, u8)}, constants)
    x = {"x": sample(VOLUME)}
    model = build(f"q, s, zq = DynamicQuantizeLinear(x) y = ConvInteger<{window}>(q, w, zq, zw)", x, constants)
    assert_same(run(model, x), run_peer(model, x))


@pytest.mark.parametrize("window", [*WINDOWS, "strides=[2,2,2], ceil_mode=1"])
@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
def test_pooling_of_three_axes(op, window):
    pool = f"{op}kernel_shape=[3,2,3], {window}>"
    check(f"y = {pool}(x)", {"x": sample(VOLUME)}, tolerance=1e-6)
    check(f"a = DQ(x, s, z) o = {pool}(a) y = Q(o, s, z)", {"x": sample(VOLUME, i8)}, {"s": 0.1, "z": i8(5)}, 1)


@pytest.mark.parametrize("shape", [(0, 4, 5, 6, 7), (1, 4, 1, 2, 3)])
def test_a_volume_may_be_empty_or_one_plane(shape):
    x, w = {"x": sample(shape)}, sample((3, 4, 1, 1, 1))
    model = build("c = Conv(x, w) y = MaxPool<kernel_shape=[1,1,1]>(c)", x, {"w": w})
    assert_same(run(model, x), [np.einsum("ncdhw,mc->nmdhw", x["x"], w[:, :, 0, 0, 0])], 1e-5)


@pytest.mark.parametrize("dtype", [f32, i8])
@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(
    ("rank", "window"),
    [
        (3, "[3], strides=[2]"),
        (4, "[2,3], pads=[1,1,0,2], dilations=[2,1]"),
        (5, "[2,2,3], strides=[2,2,2], ceil_mode=1"),
    ],
)
def test_max_pool_gives_indices(rank, window, order, dtype):
    x = {"x": (sample(VOLUME[:rank], i8) // 32).astype(dtype)}
    check(f"y, i = MaxPool<kernel_shape={window}, storage_order={order}>(x)", x, outputs=("y", "i"))


@pytest.mark.parametrize("shape", ["", ", s"])
def test_max_unpool(shape, tmp_path):
    window, x = "kernel_shape=[2,2], strides=[2,2]", {"x": sample((2, 3, 4, 6))}
    nodes = f"m, i = MaxPool<{window}>(x) y = MaxUnpool<{window}>(m, i{shape})"
    check(nodes, x, {"s": [2, 3, 4, 6]})
    model = build(nodes, x, {"s": [2, 3, 4, 6]})
    saved(model, tmp_path / "lowered.onnx", x)
    session, other = load(model), {"x": -x["x"]}
    session.run(None, x)
    assert_same(session.run(None, other), run_peer(model, other))


def test_max_unpool_checks_its_indices():
    x = {"x": sample((1, 1, 2))}
    with pytest.raises(exint.Error, match="index 4 is out of range"):
        run(build("y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i)", x, {"i": [[[0, 4]]]}), x)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("region", [[0.1, 0.3, 0.8, 0.9], [-0.3, 0.45, 0.7, 1.4]])
def test_crop_and_resize(mode, region):
    resize = f'Resize<mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9.0>'
    constants = {"r": f32([0, 0, *region[:2], 1, 1, *region[2:]]), "n": [1, 2, 4, 9], "s": 0.1}
    check(f"y = {resize}(x, r, , n)", {"x": sample((1, 2, 6, 8))}, constants, 1e-5)
    check(f"a = DQ(x, s) o = {resize}(a, r, , n) y = Q(o, s)", {"x": sample((1, 2, 6, 8), u8)}, constants, 1)


@pytest.mark.parametrize("dtype", [i32, i64])
@pytest.mark.parametrize("shapes", [((3, 4), (4, 5)), ((2, 1, 3, 4), (6, 4, 5)), ((4,), (2, 4, 5)), ((3, 0), (0, 2))])
def test_matmul_of_wide_integers(shapes, dtype):
    x, w = (sample(shape, dtype) * 1000 for shape in shapes)
    check("y = MatMul(x, w)", {"x": x}, {"w": w}, reference=lambda *_: [x @ w])
