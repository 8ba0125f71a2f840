"""Fusions between Q and DQ: what follows a product of codes joins its step, and no bit changes."""

import numpy as np
import pytest

from graphs import assert_same, build, load, run, sample, step_names

PRODUCTS = {
    "dense": ("Conv<pads=[1, 1, 1, 1], strides=[2, 1]>", (2, 5, 19, 30), (21, 5, 3, 3)),
    "grouped": ("Conv<group=3>", (1, 6, 20, 20), (60, 2, 1, 1)),
    "depthwise": ("Conv<group=44, pads=[2, 2, 2, 2]>", (2, 44, 3, 70), (44, 1, 5, 5)),
    "winograd": ("Conv<pads=[1, 1, 1, 1]>", (1, 32, 22, 23), (32, 32, 3, 3)),  # on most processors
    "dilated": ("Conv<dilations=[2, 2]>", (1, 32, 20, 24), (32, 32, 3, 3)),  # likewise, with its pixels apart
    "one pixel": ("Conv", (1, 20, 1, 1), (2500, 20, 1, 1)),
}
SILU = "s = Sigmoid(a) b = Mul(a, s)"
CHAINS = [
    f"{SILU} y = Q(b, scale, zero)",
    f"{SILU} e = Mul(b, gain) y = Q(e, scale, signed)",
    f"{SILU} y = Q(b, scales, zeros)",
    f"{SILU} e = DQ(r, scale, zero) f = Add(b, e) y = Q(f, scales, signs)",
    "b = PRelu(a, gain) e = DQ(r, scale, zero) f = Add(e, b) y = Q(f, scales, zeros)",
    "e = DQ(r, scales, zeros) f = Add(a, e) g = Relu(f) y = Q(g, scale, zero)",
    "b = LeakyRelu(a) y = Q(b, scale, zero)",
    "b = HardSwish(a) e = Mul(gain, b) y = Q(e, scales, signs)",
    "b = Relu(a) e = Mul(b, gain) y = Q(e, scales, zeros)",
    "b = Tanh(a) e = Mul(b, a) f = Mul(e, gain) y = Q(f, scale, zero)",
    "b = Gelu(a) y = Q(b, scale, zero)",
    "b = HardSwish(a) e = DQ(r, scale, zero) y = Add(b, e)",
]


def constants_for(channels):
    by_channel = {"scales": abs(sample((channels,))) / 40 + 0.01, "gain": sample((channels, 1, 1))}
    by_channel |= {"zeros": sample((channels,), np.uint8), "signs": np.full(channels, -3, np.int8)}
    by_channel |= {
        name: abs(sample((channels,), seed=seed)) for seed, name in enumerate(["gamma", "beta", "mean", "var"])
    }
    zeros = {"zero": np.uint8(120), "signed": np.int8(5)}
    return by_channel | zeros | {"scale": 0.05, "fine": 0.002, "coarse": 0.08}


def run_apart(nodes, values, constants):
    """Each node as a model of its own, so that nothing is fused."""
    values = dict(values)
    for node in build(nodes, {}).graph.node:
        given = {name: values[name] for name in node.input if name in values}
        alone = build("", given, constants, outputs=node.output)
        alone.graph.node.append(node)
        values.update(zip(node.output, run(alone, given), strict=True))
    return [values["y"]]


def work(model, inputs):
    return [op for op in step_names(model, inputs) if op not in ("Copy", "Cast")]


def product_case(name):
    product, shape, weights = PRODUCTS[name]
    constants = constants_for(weights[0]) | {"codes": sample(weights, np.int8)}
    return f"d = DQ(x, scale, zero) w = DQ(codes, fine) a = {product}(d, w)", {"x": sample(shape, np.uint8)}, constants


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("product", PRODUCTS)
def test_functions_and_their_q_join_a_product(product, chain):
    head, inputs, constants = product_case(product)
    (a,) = run(build(head, inputs, constants, outputs=["a"]), inputs)
    inputs["pixels"] = sample(np.moveaxis(a, 1, -1).shape, np.uint8)
    chain = f"r = Transpose<perm=[0, 3, 1, 2]>(pixels) {chain}"
    model = build(f"{head} {chain}", inputs, constants)
    want = run_apart(chain, inputs | {"a": a}, constants)
    assert len(np.unique(want[0])) > 30
    assert work(model, inputs) == ["Conv"]
    for threads in (1, 3):
        assert_same(run(model, inputs, threads=threads), want)


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_table_joins_a_product(product):
    head, inputs, constants = product_case(product)
    head += " c = Q(a, coarse, zero)"
    chain = "e = DQ(c, coarse, zero) s = Sigmoid(e) b = Mul(e, s) y = Q(b, scale, zero)"
    (c,) = run(build(head, inputs, constants, outputs=["c"]), inputs)
    model = build(f"{head} {chain}", inputs, constants)
    assert work(model, inputs) == ["Conv"]
    for threads in (1, 3):
        assert_same(run(model, inputs, threads=threads), run_apart(chain, {"c": c}, constants))


@pytest.mark.parametrize(
    ("nodes", "step", "is_integer"),
    [
        (
            "b = BatchNormalization(a, gamma, beta, mean, var) c = Relu(b) y = Q(c, scale, zero)",
            "BatchNormalization",
            False,
        ),
        ("b = BatchNormalization(a, gamma, beta, mean, var) y = Q(b, scales, zeros)", "BatchNormalization", False),
        ("b = DQ(gate, fine, zero) c = Mul(a, b) y = Q(c, fine, zero)", "Mul", True),
        ("b = DQ(x, scales, zeros) c = Sub(a, b) y = Q(c, coarse, zero)", "Sub", False),
    ],
)
def test_functions_between_dq_and_q_are_one_step(nodes, step, is_integer):
    inputs = {"x": sample((2, 20, 9, 11), np.uint8), "gate": sample((2, 20, 1, 1), np.uint8)}
    nodes, constants = f"a = DQ(x, scale, zero) {nodes}", constants_for(20)
    model = build(nodes, inputs, constants)
    assert [(s.op, s.algorithm, s.is_integer) for s in load(model).steps(inputs)] == [(step, "formula", is_integer)]
    assert_same(run(model, inputs), run_apart(nodes, inputs, constants))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        (
            "a = DQ(x, scale, zero) b = LayerNormalization(a, gamma, beta) y = Q(b, scale, signed)",
            ["LayerNormalization"],
        ),
        ("a = DQ(x, scale, zero) y = LayerNormalization(a, gamma)", ["LayerNormalization"]),
        (
            "a = Tanh(reals) b = LayerNormalization(a, gamma, beta) y = Q(b, scale, zero)",
            ["Tanh", "LayerNormalization"],
        ),
        ("a = DQ(x, scale, zero) b = LayerNormalization(a, gamma) y = Add(a, b)", ["LayerNormalization", "Add"]),
    ],
)
def test_a_normalization_reads_and_writes_codes(nodes, steps, threads):
    inputs, constants = {"x": sample((3, 77, 50), np.uint8), "reals": sample((3, 77, 50))}, constants_for(50)
    model = build(nodes, inputs, constants)
    assert work(model, inputs) == steps
    assert not any(step.is_integer for step in load(model).steps(inputs) if step.op == "LayerNormalization")
    assert_same(run(model, inputs, threads=threads), run_apart(nodes, inputs, constants))


def test_a_bias_that_is_added_to_codes_leaves_the_tail_free():
    inputs = {"x": sample((2, 37, 24), np.uint8)}
    constants = constants_for(70) | {"codes": sample((24, 70), np.int8)}
    head = "d = DQ(x, scale, zero) w = DQ(codes, fine) a = MatMul(d, w) c = Q(a, coarse, zero)"
    add = "e = DQ(c, coarse, zero) b = DQ(zeros, scale, zero) f = Add(b, e) y = Q(f, coarse, zero)"
    gelu = "g = DQ(c, coarse, zero) h = Gelu(g) y = Q(h, scale, zero)"
    (want,) = run(build(head, inputs, constants, outputs=["c"]), inputs)
    for nodes in (add, gelu):
        (want,) = run(build(nodes, {"c": want}, constants), {"c": want})
    model = build(f"{head} {add.replace('y =', 'sum =')} {gelu.replace('(c,', '(sum,')}", inputs, constants)
    assert work(model, inputs) == ["MatMul"]
    assert_same(run(model, inputs), [want])


def test_a_gate_is_dequantized_once():
    inputs, constants = (
        {"x": sample((2, 20, 21, 22), np.uint8), "gate": sample((2, 20, 1, 1), np.uint8)},
        constants_for(20),
    )
    nodes = "a = DQ(x, scale, zero) b = DQ(gate, fine, zero) c = Mul(b, a) y = Q(c, fine, zero)"
    model = build(nodes, inputs, constants)
    assert work(model, inputs) == ["Dequantize", "Mul"]
    assert_same(run(model, inputs), run_apart(nodes, inputs, constants))


@pytest.mark.parametrize(("last", "tables"), [("coarse", 4), ("fine", 7)])
def test_a_growing_concat_converts_each_part_once_for_each_scale(last, tables):
    inputs, constants = (
        {name: sample((1, 8, 9, 9), np.uint8, seed) for seed, name in enumerate("abcd")},
        constants_for(8),
    )
    constants |= {f"{name}s": 0.01 * (i + 1) for i, name in enumerate(inputs)}
    nodes = " ".join(f"{name}f = DQ({name}, {name}s, zero)" for name in inputs)
    for parts, scale, result in [
        ("af, bf", "coarse", "e"),
        ("af, bf, cf", "coarse", "f"),
        ("af, bf, cf, df", last, "y"),
    ]:
        nodes += f" {result}f = Concat<axis=1>({parts}) {result} = Q({result}f, {scale}, zero)"
    model = build(nodes, inputs, constants, outputs=["y", "e", "f"])
    assert step_names(model, inputs).count("Requantize") == tables
    assert_same(run(model, inputs)[:1], run_apart(nodes, inputs, constants))
