"""Names in branches and in a model's own functions."""

import numpy as np
import onnx
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names
from saved import saved

X = {"x": sample((2, 5))}


def choice(output, condition, first, second):
    """Each branch is its nodes, and the name of its result."""
    graphs = [f"g () => ({result}) {{ {nodes} }}" for nodes, result in (first, second)]
    return f"{output} = If<then_branch = {graphs[0]}, else_branch = {graphs[1]}>({condition})"


def with_functions(model, *functions, opset=21):
    header = f'<domain: "own", opset_import: ["": {opset}, "own": 1]>'
    model.functions.extend(onnx.parser.parse_function(f"{header} {text}") for text in functions)
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    return model


@pytest.mark.parametrize("c", [True, False])
def test_a_branch_may_read_what_later_nodes_compute(c):
    inputs = X | {"c": np.array(c)}
    inner = choice("i", "c", ("", "late"), ("e = Neg(later)", "e"))
    nodes = choice("y", "c", ("t = Add(x, late)", "t"), (inner, "i")) + " later = Abs(late) late = Mul(x, x)"
    square = X["x"] ** 2
    assert_same(run(build(nodes, inputs), inputs), [X["x"] + square if c else -square])


def test_a_branchs_own_name_hides_a_later_one():
    inputs = X | {"c": np.array(True)}
    nodes = choice("a", "c", ("t = Neg(x)", "t"), ("t = Abs(x)", "t")) + " t = Relu(a) y = Add(t, t)"
    assert_same(run(build(nodes, inputs), inputs), [2 * np.maximum(-X["x"], 0)])


LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
TWICE = "Twice <s> (a) => (c, b) { b = own.Leaky<slope: float = @s>(a) c = own.Leaky<slope = 0.25>(b) }"
BOUND = "Bound (a, low, high) => (b) { b = Clip(a, low, high) }"
PICK = f"Pick (a, c) => (b) {{ {choice('b', 'c', ('t = own.Leaky(a)', 't'), ('e = Abs(a)', 'e'))} }}"


@pytest.mark.parametrize(
    "nodes",
    [
        "y = own.Leaky(x)",
        "b = own.Leaky<slope=3.0>(x) y = own.Leaky<slope=2.0>(b)",
        "u, v = own.Twice<s=4.0>(x) y = Sub(u, v)",
        "y = own.Bound(x, , one)",
        "y = own.Bound(x, one)",
        choice("y", "c", ("t = own.Pick(x, c)", "t"), ("e = Neg(x)", "e")),
    ],
)
def test_functions_are_inlined(nodes, tmp_path):
    inputs = X | {"c": np.array(True)}
    model = with_functions(build(nodes, inputs, {"one": 1.0}), LEAKY, TWICE, BOUND, PICK)
    assert_same(run(model, inputs), run_peer(model, inputs))
    if "If" not in nodes:
        assert not saved(model, tmp_path / "lowered.onnx", inputs).functions


def test_an_attribute_that_the_caller_leaves_out_takes_the_inner_default():
    model = with_functions(build("y = own.Twice(x)", X), LEAKY, TWICE)
    assert_same(run(model, X), [np.maximum(X["x"], X["x"] / 8)])


def test_lowering_sees_through_functions():
    fake = "Fake (a, s) => (b) { q = QuantizeLinear(a, s) b = DequantizeLinear(q, s) }"
    constants = {"s": 0.1, "w": sample((5, 3))}
    called = build("a = own.Fake(x, s) k = own.Fake(w, s) y = MatMul(a, k)", X, constants)
    plain = build("p = Q(x, s) a = DQ(p, s) q = Q(w, s) k = DQ(q, s) y = MatMul(a, k)", X, constants)
    assert step_names(with_functions(called, fake), X, strict=True) == step_names(plain, X)


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ("y = own.F(x)", ["F (a) => (b) { b = own.F(a) }"], "nested more than 24"),
        ("y = own.F(x)", ["F (a) => (b) { b = Add(a, x) }"], "no tensor named 'x'"),
        ("y = own.F(x)", ["F (a, b) => (b) { c = Neg(a) }"], "no tensor named 'b'"),
        ("y = own.Leaky(x, x)", [LEAKY], "only 1 input"),
        ("y = own.Leaky<slope=1>(x)", [LEAKY], "'alpha' must be a float"),
        ("y = own.Leaky(x)", [LEAKY, LEAKY], "'Leaky' is defined twice"),
    ],
)
def test_a_faulty_function_is_named(nodes, functions, message):
    with pytest.raises(exint.Error, match=message):
        load(with_functions(build(nodes, X), *functions))
