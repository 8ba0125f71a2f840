"""Unusual scales, zero points and outputs, and what they mean in each opset."""

import ml_dtypes
import numpy as np
import pytest

from graphs import assert_same, build, load, run, run_peer, sample
from saved import saved

i8, u8, i32, f16, f32 = np.int8, np.uint8, np.int32, np.float16, np.float32


def assert_gives(model, inputs, want, tolerance=0):
    for lowering in (True, False):
        assert_same(run(model, inputs, lowering=lowering), [want], tolerance)


@pytest.mark.parametrize(
    ("opset", "attribute", "stored", "precision"),
    [
        (21, "", f16, f32),
        (23, "", f16, f16),
        (23, "", ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (23, ", precision=1", f16, f32),
        (23, ", precision=10", f32, f16),
    ],
)
def test_quantizing_divides_in_its_precision(opset, attribute, stored, precision, tmp_path):
    x, scales = sample((3000, 2)).astype(stored), f32([0.1, 0.037]).astype(stored)
    model = build(f"y = Q<axis=1{attribute}>(x, s, z)", {"x": x}, {"s": scales, "z": i8([0, 3])}, opset=opset)
    steps = np.rint((x.astype(precision) / scales.astype(precision)).astype(f32))
    assert_gives(model, {"x": x}, np.clip(steps + np.array([0, 3]), -128, 127).astype(i8))
    saved(model, tmp_path / "lowered.onnx", {"x": x})


def test_an_unnamed_last_output_is_a_part_of_a_split(tmp_path):
    x = {"x": sample((6,))}
    model = build("y, b, c = Split(x)", x, opset=13)
    model.graph.node[0].output[2] = ""
    assert_gives(model, x, x["x"][:2])
    saved(model, tmp_path / "lowered.onnx", x)


@pytest.mark.parametrize("scales", [[0.6, 0.7], [1.5, 2.5], [0.6, 1.5]])
def test_nearest_resize_of_opset_10_rounds_by_each_axis_direction(scales, tmp_path):
    x, s = {"x": sample((1, 2, 7, 9))}, {"s": f32([1, 1, *scales])}
    for inputs, constants in ((x, s), (x | s, {})):
        model = build("y = Resize(x, s)", inputs, constants, opset=10)
        assert_gives(model, inputs, run_peer(model, inputs)[0])
        saved(model, tmp_path / "lowered.onnx", inputs)


@pytest.mark.parametrize("zeros", [i8([1, -2, 3]), i8(2)])
def test_a_channel_with_the_scale_0_stays_in_integers(zeros):
    x, w, scales = sample((1, 4, 3), u8), sample((3, 4, 1), i8), f32([0.5, 0, 0.25])
    constants = {"one": 1.0, "w": w, "s": scales, "z": zeros, "b": f32([1, 5, 2])}
    model = build("a = DQ(x, one) k = DQ<axis=0>(w, s, z) y = Conv(a, k, b)", {"x": x}, constants)
    weights = (w[:, :, 0].astype(f32) - zeros.reshape(-1, 1)) * scales[:, None]
    assert_gives(model, {"x": x}, weights @ x + constants["b"][:, None])
    load(model, strict=True).run(None, {"x": x})


def test_blocks_may_have_the_scale_0():
    x, w = sample((2, 40), i8).astype(f32), (sample((40, 3), i8) // 16).astype(ml_dtypes.int4)
    scales = f32([[1, 0, 2], [0, 0.5, 1], [4, 1, 0]])
    model = build("k = DQ<axis=0, block_size=16>(w, s) y = MatMul(x, k)", {"x": x}, {"w": w, "s": scales})
    assert_gives(model, {"x": x}, x @ (w.astype(f32) * scales.repeat(16, 0)[:40]))


def test_an_activation_may_have_the_scale_0():
    x = {"x": f32([-2, 0, 3])}
    assert_gives(build("y = Q(x, s)", x, {"s": 0.0}), x, u8([0, 0, 255]))
    assert_gives(build("q = Q(x, s) y = DQ(q, s)", x, {"s": 0.0}), x, f32([0, 0, 0]))
