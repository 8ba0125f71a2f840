"""What follows a node that depends on the data: its plans are fused, kept, and made for the right contents."""

import numpy as np
import pytest

from exint.errors import InvalidError, LimitError
from graphs import assert_same, build, load, run_peer, sample
from nested import choice

X = np.round(sample((6, 4)))
W = {"w": np.round(sample((4, 4), seed=1))}
LAYER = "m = MatMul(r, w) a = Add(m, r) y = Relu(a)"


def steps_after_a_run(session, inputs):
    return [(step.op, step.algorithm == "alone") for step in session.steps(inputs, timed=True)]


@pytest.mark.parametrize(
    ("nodes", "feeds", "constants", "lone"),
    [
        ("r = Reshape(x, k)", [[6, 4], [2, 3, 4], [6, 4], [3, 2, 4]], {}, []),
        ("n = Neg(k) r = Reshape(x, n)", [[-6, -4], [-2, -3, -4], [-3, -2, -4]], {}, []),
        ("r = Slice(x, k, end)", [[0], [2], [-1], [2]], {"end": [6]}, ["Slice"]),
        ("e = Add(k, two) r = Slice(x, k, e)", [[0], [3], [1]], {"two": [2]}, ["Slice"]),
        (
            "n = NonZero(k) f = Squeeze(n, z) r = Gather(x, f)",
            [[1, 0, 1], [0, 1, 1], [1, 1, 1]],
            {"z": [0]},
            ["NonZero"],
        ),
    ],
)
def test_later_stages_are_fused_and_follow_the_data(nodes, feeds, constants, lone):
    model = build(f"{nodes} {LAYER}", {"x": X, "k": np.int64([0])}, W | constants)
    session = load(model)
    for k in feeds * 2:
        inputs = {"x": X, "k": np.int64(k)}
        assert_same(session.run(None, inputs), run_peer(model, inputs))
        steps = steps_after_a_run(session, inputs)
        assert [op for op, is_alone in steps if is_alone] == lone
        assert steps[-1] == ("MatMul", False)


@pytest.mark.parametrize("condition", ["", "s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)"])
def test_a_branch_is_fused_with_what_follows_it(condition):
    branches = choice("m", "c", ("p = MatMul(x, w)", "p"), ("e = Neg(x)", "e"))
    ports = {"x": X} if condition else {"x": X, "c": np.array(True)}
    model = build(f"{condition} {branches} y = Abs(m)", ports, W | {"zero": 0.0})
    session = load(model)
    for sign in (1, -1, -1, 1):
        inputs = {name: {"x": np.abs(X) * sign, "c": np.array(sign > 0)}[name] for name in ports}
        assert_same(session.run(None, inputs), run_peer(model, inputs))
        steps = [op for op, _ in steps_after_a_run(session, inputs)]
        assert steps[-2:] == ["MatMul" if sign > 0 else "Neg", "Abs"] and "If" not in steps


def test_a_stage_is_planned_once():
    """The plan's weights are computed from a shape, which is in the listing only if that happens in the run."""
    nodes = "r = Reshape(x, k) s = Shape(r) o = ConstantOfShape(s) e = Exp(o) y = Add(r, e)"
    inputs = {"x": X, "k": np.int64([3, 8])}
    session = load(build(nodes, inputs))
    assert steps_after_a_run(session, inputs) == [("Add", False)]
    assert_same(session.run(None, inputs), [X.reshape(3, 8) + 1])


def test_more_stages_than_one_looks_ahead():
    count = 300
    nodes = " ".join(
        f"k{i} = Cast<to=7>(t{i}) r{i} = Reshape(one, k{i}) t{i + 1} = Mul(t{i}, r{i})" for i in range(count)
    )
    inputs = {"t0": np.float32([1]), "one": np.float32([1])}
    session = load(build(f"{nodes} y = Add(t{count}, t0)", inputs))
    for _ in range(2):
        assert_same(session.run(None, inputs), [np.float32([2])])


def test_a_failure_in_a_later_stage_leaves_the_session_usable():
    inputs = {"x": X, "k": np.int64([4, 6])}
    session = load(build("n = Neg(x) r = Reshape(n, k) y = Abs(r)", inputs))
    for _ in range(2):
        with pytest.raises(InvalidError, match="cannot take the shape"):
            session.run(None, {"x": X, "k": np.int64([5, 5])})
        assert_same(session.run(None, inputs), [np.abs(X).reshape(4, 6)])


def test_the_plans_of_later_stages_give_way_under_a_memory_cap():
    """Each plan holds a constant of 1 MiB, and the cap has room for few."""
    nodes = "o = ConstantOfShape(k) e = Exp(o) a = Add(e, x) y = ReduceMax<keepdims=0>(a)"
    inputs = {"x": np.float32([1]), "k": np.int64([1])}
    session = load(build(nodes, inputs), memory_limit=5 << 20, threads=1)
    for extra in range(12):
        assert_same(session.run(None, inputs | {"k": np.int64([2**18 + extra])}), [np.array(2, np.float32)])
    with pytest.raises(LimitError, match="memory cap"):
        session.run(None, inputs | {"k": np.int64([2**22])})
    assert_same(session.run(None, inputs), [np.array(2, np.float32)])


def test_what_passes_between_stages_is_freed_after_its_last_reader():
    """Forty tensors of 1 MiB, each in a stage of its own."""
    nodes = " ".join(f"s{i} = Slice(t{i}, k, end) t{i + 1} = Neg(s{i})" for i in range(40))
    inputs = {"t0": np.ones(2**18, np.float32), "k": np.int64([0])}
    session = load(build(nodes, inputs, {"end": [2**18]}, outputs=["t40"]), memory_limit=8 << 20, threads=1)
    assert_same(session.run(None, inputs), [inputs["t0"]])
