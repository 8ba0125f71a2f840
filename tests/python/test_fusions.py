"""Fusions of steps: each happens where it should, nowhere else, and changes no bit."""

import numpy as np
import pytest

from graphs import assert_same, build, load, run, sample, step_names

IMAGE = (1, 8, 48, 48)  # large enough for formulas
CONSTANTS = {"w": sample((8, 8, 1, 1)), "low": -1.0, "high": 2.0, "bias": sample((8, 1, 1))}
CONSTANTS |= {"w16": sample((8, 16, 1, 1)), "w24": sample((8, 24, 3, 3))}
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
        ("a = Conv(x, w) b = Conv(x, w) c = Softmax<axis=1>(b) y = Add(a, c)", ["Conv", "Softmax", "Conv"]),
        ("a = Conv(x, w) b = Relu(a) y = Mul(a, b)", ["Conv"]),
        ("a = Conv(x, w) y = Add(a, a)", ["Conv"]),
        ("a = Conv(x, w) b = Conv(x, w) c = Conv(x, w) d = Add(b, a) e = Mul(d, a) y = Sub(e, c)", ["Conv"] * 3),
        ("a = Conv(x, w) b = Conv(a, w) c = Add(b, a) y = Div(c, a)", ["Conv"] * 2),  # a is not overwritten
        ("a = Conv(x, w) b = Tanh(a) c = Softmax<axis=1>(a) y = Mul(b, c)", ["Conv", "Softmax", "Mul"]),
        ("a = Conv(x, w) y = Add(a, x)", ["Conv"]),  # x has another order in memory
        ("a = Mul(x, high) b = Add(a, high) c = Relu(b) d = Mul(a, c) e = Sub(low, d) y = Div(e, a)", ["Div"]),
        ("a = Exp(x) b = Sin(a) c = Softmax(a) d = Add(a, b) y = Mul(c, d)", ["Exp", "Softmax", "Mul"]),
        ("a = Sigmoid(x) b = Mul(a, x) c = Sigmoid(b) d = Mul(b, c) y = Add(d, c)", ["Add"]),  # only one is a Swish
        ("a = Mul(x, bias) b = Tanh(a) c = Add(b, x) y = Relu(c)", ["Relu"]),
    ],
)
def test_float_steps(nodes, steps):
    check_fusion(nodes, steps)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("product", "shape", "weights"),
    [
        ("Conv<pads=[1, 1, 1, 1]>(x, k)", (2, 5, 19, 30), (21, 5, 3, 3)),
        ("Conv<group=3>(x, k)", (1, 6, 20, 20), (60, 2, 1, 1)),
        ("Conv<group=44, pads=[2, 2, 2, 2]>(x, k)", (2, 44, 3, 170), (44, 1, 5, 5)),
        ("Conv<group=640, pads=[1, 1, 1, 1]>(x, k)", (1, 640, 1, 50), (640, 1, 3, 3)),
        ("Conv(x, k)", (1, 700, 2, 3), (900, 700, 1, 1)),
        (
            "Conv<pads=[1, 1, 1, 1]>(d, q)",
            (1, 32, 24, 24),
            (32, 32, 3, 3),
        ),  # by Winograd's algorithm, on most processors
    ],
)
def test_a_tail_reaches_every_part_of_a_product_once(product, shape, weights, threads):
    inputs, gain = {"x": sample(shape)}, sample((weights[0], 1, 1))
    constants = CONSTANTS | {"k": sample(weights), "codes": sample(weights, np.int8), "gain": gain}
    nodes = f"c = Q(x, scale, zero) d = DQ(c, scale, zero) q = DQ(codes, fine) a = {product}"
    (a,) = run(build(nodes, inputs, constants, outputs=["a"]), inputs)
    model = build(f"{nodes} b = Abs(a) e = Mul(b, gain) y = Sub(e, a)", inputs, constants)
    assert "Sub" not in step_names(model, inputs)
    assert_same(run(model, inputs, threads=threads), [np.abs(a) * gain - a])


def test_padding_times_an_infinite_weight_is_no_number():
    inputs, weights = {"x": np.ones((1, 2, 1, 3), np.float32)}, np.ones((2, 1, 1, 3), np.float32)
    weights[0, 0, 0, 0] = np.inf
    (y,) = run(build("y = Conv<group=2, pads=[0, 1, 0, 1]>(x, k)", inputs, {"k": weights}), inputs)
    np.testing.assert_array_equal(y.ravel(), [np.nan, np.inf, np.inf, 2, 3, 2])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("batch", "channels", "pixels"), [(1, 8, (300,)), (3, 100, (9, 40))])
def test_channels_are_normalized_where_a_conv_leaves_them(batch, channels, pixels, threads):
    inputs, terms = {"x": sample((batch, 2, *pixels))}, {"gain": sample((channels,)), "shift": sample((channels,))}
    constants = terms | {"k": sample((channels, 2, *[1] * len(pixels)))}
    norm = "y = InstanceNormalization(a, gain, shift)"
    model = build(f"a = Conv(x, k) {norm}", inputs, constants)
    assert step_names(model, inputs)[:3] == ["Copy", "Conv", "InstanceNormalization"]
    planar = {"a": run(build("y = Conv(x, k)", inputs, constants), inputs)[0]}
    assert_same(run(model, inputs, threads=threads), run(build(norm, planar, terms), planar))


def test_a_result_that_is_an_output_is_not_changed():
    check_fusion("a = Conv(x, w) y = Relu(a)", ["Conv", "Relu"], outputs=("y", "a"))


@pytest.mark.parametrize(("axis", "copies"), [(1, 0), (3, 2)])
def test_products_write_into_a_concat_whose_pixels_lie_evenly(axis, copies):
    nodes = f"a = Conv(x, w) b = Conv(x, w) c = Relu(b) y = Concat<axis={axis}>(a, c)"
    check_fusion(nodes, ["Conv", "Conv"])
    inputs = {"x": sample(IMAGE)}
    assert step_names(build(nodes, inputs, CONSTANTS), inputs) == ["Copy", "Conv", "Conv", *["Copy"] * (copies + 1)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("nodes", "copies"),
    [
        # DenseNet, as torchvision and as Caffe spell it
        (
            "c = Concat<axis=1>(a, b) d = Conv(c, w16) e = Concat<axis=1>(a, b, d) f = Tanh(c)"
            " g = Conv(f, w16) z = Concat<axis=1>(a, b, d, g) y = Conv(e, w24)",
            0,
        ),
        ("c = Concat<axis=1>(b, a) d = Conv(c, w16) z = Concat<axis=1>(d, c) y = Tanh(c)", 0),
        # each kind of step that can follow: pooling, a residual, a tail's input, a part of a tensor
        (
            "c = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(a) d = AveragePool<kernel_shape=[1, 1]>(c)"
            " z = Concat<axis=1>(a, c, d) y = Neg(b)",
            0,
        ),
        ("c = Conv(b, w) d = Add(c, a) e = Conv(d, w) f = Mul(e, b) z = Concat<axis=1>(f, a, b, d) y = Neg(f)", 0),
        ("c, d = Split<axis=1, num_outputs=2>(a) z = Concat<axis=1>(c, d, b) y = Mul(c, d)", 0),
        ("z = Concat<axis=2>(a, b) y = Softmax<axis=1>(a)", 0),  # with no gaps, any step can
        # and what cannot move
        ("z = Concat<axis=1>(a, b) y = Softmax<axis=1>(a)", 1),
        ("c, d = Split<axis=1, num_outputs=2>(a) z = Concat<axis=1>(d, c, b) y = Neg(a)", 2),
        ("z = Concat<axis=1>(a, b, a) y = Neg(a)", 1),
        ("z = Concat<axis=1>(a, b) c = Concat<axis=1>(b, a) y = Neg(c)", 2),
    ],
)
def test_a_concat_needs_no_copies(nodes, copies, threads):
    inputs = {"x": sample(IMAGE)}
    nodes = f"a = Conv(x, w) t = Conv(a, w) b = Tanh(t) {nodes} all = Abs(z)"
    model = build(nodes, inputs, CONSTANTS, outputs=("y", "all"))
    for node in model.graph.node:
        node.name = node.op_type
    assert sum((step.op, step.name) == ("Copy", "Concat") for step in load(model).steps(inputs)) == copies
    assert_same(run(model, inputs, threads=threads), run_each_node_alone(model, inputs))


def test_an_image_is_quantized_into_the_order_of_a_conv():
    inputs = {"x": sample(IMAGE)}
    nodes = "q = Q(x, scale, zero) d = DQ(q, scale, zero) k = DQ(codes, fine) y = Conv(d, k)"
    model = build(nodes, inputs, CONSTANTS)
    assert step_names(model, inputs) == ["Quantize", "Conv", "Copy"]
    codes = {"q": run(build("q = Q(x, scale, zero)", inputs, CONSTANTS, outputs=["q"]), inputs)[0]}
    assert_same(run(model, inputs), run(build(nodes[nodes.index("d =") :], codes, CONSTANTS), codes))
