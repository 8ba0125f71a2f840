"""Fusions of steps: each happens where it should, nowhere else, and changes no bit."""

import numpy as np
import pytest

from graphs import assert_same, build, run, sample, step_names

IMAGE = (1, 8, 48, 48)  # large enough for formulas
CONSTANTS = {"w": sample((8, 8, 1, 1)), "low": -1.0, "high": 2.0, "bias": sample((8, 1, 1))}
CONSTANTS |= {"codes": sample((8, 8, 1, 1), np.int8), "fine": 0.002, "scale": 0.05, "zero": np.uint8(120)}


def run_each_node_alone(model, inputs):
    values = dict(inputs)
    for node in model.graph.node:
        given = {name: values[name] for name in node.input if name in values}
        alone = build("", given, CONSTANTS, outputs=node.output)
        alone.graph.node.append(node)
        values.update(zip(node.output, run(alone, given), strict=True))
    return [values[output.name] for output in model.graph.output]


def check_fusion(nodes, steps, outputs=("y",)):
    """`nodes` may read the float image x, and CONSTANTS. The steps that only reorder a tensor are not listed."""
    inputs = {"x": sample(IMAGE)}
    model = build(nodes, inputs, CONSTANTS, outputs=outputs)
    assert [op for op in step_names(model, inputs) if op != "Copy"] == steps
    assert_same(run(model, inputs), run_each_node_alone(model, inputs))


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        ("a = Conv(x, w) b = Relu(a) y = Clip(b, low, high)", ["Conv"]),
        ("a = Conv(x, w) b = Conv(a, w) c = Relu(b) d = Add(a, c) y = Clip(d, low, high)", ["Conv", "Conv"]),
        ("a = Conv(x, w) b = Conv(x, w) c = Tanh(b) y = Add(a, c)", ["Conv", "Tanh", "Conv"]),
        ("a = Conv(x, w) b = Relu(a) y = Mul(a, b)", ["Conv", "Mul"]),
        ("a = Conv(x, w) y = Add(a, a)", ["Conv", "Add"]),
        ("a = Conv(x, w) y = Add(a, x)", ["Conv", "Add"]),  # x has another order in memory
        ("a = Mul(x, high) b = Add(a, high) c = Relu(b) d = Mul(a, c) e = Sub(low, d) y = Div(e, a)", ["Div"]),
        ("a = Exp(x) b = Sin(a) c = Softmax(a) d = Add(a, b) y = Mul(c, d)", ["Exp", "Softmax", "Mul"]),
        ("a = Mul(x, bias) b = Tanh(a) c = Add(b, x) y = Relu(c)", ["Relu"]),
    ],
)
def test_float_steps(nodes, steps):
    check_fusion(nodes, steps)


def test_a_result_that_is_an_output_is_not_changed():
    check_fusion("a = Conv(x, w) y = Relu(a)", ["Conv", "Relu"], outputs=("y", "a"))


@pytest.mark.parametrize(("axis", "copies"), [(1, 0), (3, 2)])
def test_products_write_into_a_concat_whose_pixels_lie_evenly(axis, copies):
    nodes = f"a = Conv(x, w) b = Conv(x, w) c = Relu(b) y = Concat<axis={axis}>(a, c)"
    check_fusion(nodes, ["Conv", "Conv"])
    inputs = {"x": sample(IMAGE)}
    assert step_names(build(nodes, inputs, CONSTANTS), inputs) == ["Copy", "Conv", "Conv", *["Copy"] * (copies + 1)]


def test_an_image_is_quantized_into_the_order_of_a_conv():
    inputs = {"x": sample(IMAGE)}
    nodes = "q = Q(x, scale, zero) d = DQ(q, scale, zero) k = DQ(codes, fine) y = Conv(d, k)"
    model = build(nodes, inputs, CONSTANTS)
    assert step_names(model, inputs) == ["Quantize", "Conv", "Copy"]
    codes = {"q": run(build("q = Q(x, scale, zero)", inputs, CONSTANTS, outputs=["q"]), inputs)[0]}
    assert_same(run(model, inputs), run(build(nodes[nodes.index("d =") :], codes, CONSTANTS), codes))
