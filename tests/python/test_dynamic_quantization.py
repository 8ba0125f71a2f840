"""DynamicQuantizeLinear, and the products that follow it."""

import numpy as np
import pytest

from graphs import assert_same, build, load, run, run_peer, sample, step_names

QUANTIZE = "y, s, z = DynamicQuantizeLinear(x)"


@pytest.mark.parametrize("shape", [(), (5,), (3, 7, 11), (300, 401)])
@pytest.mark.parametrize("change", [np.positive, np.abs, lambda x: -np.abs(x), np.zeros_like])
def test_codes_scale_and_zero_point(shape, change):
    inputs = {"x": np.asarray(change(sample(shape)))}
    model = build(QUANTIZE, inputs, outputs="ysz")
    for threads in (1, 2):
        assert_same(run(model, inputs, threads=threads), run_peer(model, inputs))


def test_an_empty_tensor():
    inputs = {"x": sample((0, 3))}
    assert_same(
        run(build(QUANTIZE, inputs, outputs="ysz"), inputs), [np.zeros((0, 3), "u1"), np.float32(1), np.uint8(0)]
    )


def test_empty_codes_that_nothing_reads():
    inputs = {"x": sample((0, 3))}
    assert_same(run(build(QUANTIZE, inputs, outputs="sz"), inputs), [np.float32(1), np.uint8(0)])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_shows_in_the_scale(bad):
    inputs = {"x": sample((100,))}
    inputs["x"][37] = bad
    assert run(build(QUANTIZE, inputs, outputs="s"), inputs) == [np.inf]


def weights_of(shape, dtype, channel_shape):
    return {
        "w": sample(shape, dtype),
        "wz": sample(channel_shape[:1], dtype, seed=1),
        "ws": np.abs(sample(channel_shape)) / 100 + np.float32(1e-3),
    }


PRODUCT = "q, s, z = DynamicQuantizeLinear(x) t = Mul({}) i = {}(q, w, z, wz) f = Cast<to=1>(i) m = Mul({}) "


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("channel_shape", [(), (70,)])
@pytest.mark.parametrize(
    ("scales", "scaled", "end"), [("s, ws", "f, t", "Add(m, b)"), ("ws, s", "t, f", "Identity(m)")]
)
def test_a_product_takes_its_scales_and_bias(dtype, channel_shape, scales, scaled, end):
    constants = weights_of((37, 70), dtype, channel_shape) | {"b": sample((70,))}
    model = build(PRODUCT.format(scales, "MatMulInteger", scaled) + f"y = {end}", {"x": sample((1, 1, 1))}, constants)
    session = load(model)
    for seed in range(2):  # another scale and zero point, for the same plan
        inputs = {"x": sample((2, 9, 37), seed=seed) + seed}
        assert [step.op for step in session.steps(inputs)] == ["DynamicQuantizeLinear", "MatMulInteger"]
        assert_same(session.run(None, inputs), run(model, inputs, lowering=False))
        codes, scale, zero = run(build(QUANTIZE, inputs, outputs="ysz"), inputs)
        sums = (codes - zero.astype(int)) @ (constants["w"] - constants["wz"].astype(int))
        want = sums.astype(np.float32) * (scale * constants["ws"]) + (constants["b"] if "Add" in end else 0)
        assert_same(session.run(None, inputs), [want])


@pytest.mark.parametrize("groups", [1, 6])
def test_a_convolution_pads_with_each_runs_zero_point(groups):
    constants = weights_of((6, 6 // groups, 3, 3), "u1", ()) | {"b": sample((1, 6, 1, 1))}
    conv = f"ConvInteger<pads=[1,1,1,1], group={groups}>"
    inputs = {"x": sample((2, 6, 5, 5))}
    model = build(PRODUCT.format("s, ws", conv, "f, t") + "a = Add(m, b) y = Relu(a)", inputs, constants)
    assert set(step_names(model, inputs)) == {"DynamicQuantizeLinear", "Copy", "ConvInteger"}
    assert_same(run(model, inputs), run_peer(model, inputs))


def test_scales_that_go_by_row_stay_apart():
    constants = weights_of((5, 5), "i1", ()) | {"ws": sample((5, 1))}
    inputs = {"x": sample((5, 5))}
    model = build(PRODUCT.format("s, ws", "MatMulInteger", "f, t") + "y = Identity(m)", inputs, constants)
    assert_same(run(model, inputs), run_peer(model, inputs))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, b)",
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, ws)",
        "q, s, z = DynamicQuantizeLinear(x) y = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, wz, b)",
    ],
)
def test_the_optimized_forms(nodes):
    inputs = {"x": sample((3, 20))}
    model = build(nodes, inputs, weights_of((20, 7), "u1", (7,)) | {"b": sample((7,))})
    assert step_names(model, inputs) == ["DynamicQuantizeLinear", "MatMulInteger"]
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-5)


def test_a_table_of_codes_is_gathered_before_it_is_dequantized():
    inputs = {"i": np.array([[3, 0, -1]])}
    model = build("t = DQ(w, ws, wz) y = Gather(t, i)", inputs, weights_of((50, 8), "u1", ()))
    assert load(model).steps(inputs)[0].inputs.startswith("uint8[50,8]")
    assert_same(run(model, inputs), run_peer(model, inputs))


def test_a_product_of_two_activations_is_planned_once():
    inputs = {"x": sample((2, 5, 20)), "r": sample((2, 20, 7)) + 1}
    nodes = "a, s, z = DynamicQuantizeLinear(x) b, t, u = DynamicQuantizeLinear(r) y = MatMulInteger(a, b, z, u)"
    model = build(nodes, inputs)
    assert load(model).steps(inputs)[-1].algorithm == "direct"
    assert_same(run(model, inputs), run_peer(model, inputs))


def test_a_signed_right_side_and_its_zero_point_as_inputs():
    inputs = {"a": sample((5, 20), "u1"), "b": sample((20, 7), "i1"), "z": np.array(-77, "i1")}
    want = inputs["a"].astype("i4") @ (inputs["b"].astype("i4") + 77)
    assert_same(run(build('y = MatMulInteger(a, b, "", z)', inputs), inputs), [want])
