"""Feeds that override an initializer which the file also lists as an input."""

import itertools
import pickle

import numpy as np
import pytest

import exint
from exint.errors import InvalidError, LimitError, UnsupportedError, WrongTypeError
from graphs import assert_same, build, load, run, sample

X = {"x": sample((3, 4))}
DEFAULTS = {"w": sample((4, 5), np.int8), "scale": np.float32(0.5), "bias": sample((5,)), "shape": np.array([5, 3])}
OTHERS = {
    "w": sample((4, 5), np.int8, 1),
    "scale": np.float32(2),
    "bias": sample((5,), seed=1),
    "shape": np.array([1, 15]),
}
NODES = "v = DQ(w, scale) p = MatMul(x, v) q = Add(p, bias) y = Reshape(q, shape)"


def model():
    return build(NODES, {**DEFAULTS, **X}, DEFAULTS)


def with_constants(feed):
    return run(build(NODES, X, {**DEFAULTS, **feed}), X, lowering=False)


def test_they_are_listed_apart():
    session = load(model())
    assert [arg.name for arg in session.get_inputs()] == ["x"]
    listed = session.get_overridable_initializers()
    assert [(arg.name, arg.type) for arg in listed[:2]] == [("w", "tensor(int8)"), ("scale", "tensor(float)")]
    assert len(listed) == 4


def test_every_choice_in_turn_and_back():
    session = load(model())
    choices = [names for count in range(5) for names in itertools.combinations(reversed(OTHERS), count)]
    for names in choices + choices[::-1]:
        feed = {name: np.asarray(OTHERS[name]) for name in names}
        assert_same(session.run(None, {**feed, **X}), with_constants(feed), 1e-5)


def test_each_run_reads_its_own_feed():
    session = pickle.loads(pickle.dumps(load(model())))
    for seed in range(3):
        feed = {"w": sample((4, 10), np.int8, seed)[:, ::2]}
        assert_same(session.run(None, {**X, **feed}), with_constants(feed), 1e-5)


def test_they_are_constants_until_they_are_fed():
    session = load(model())
    plain = load(build(NODES, X, DEFAULTS)).steps(X)
    assert session.steps(X) == plain
    session.run(None, {**X, "bias": OTHERS["bias"]})
    assert session.steps(X) == plain


def test_misuse():
    session = load(model())
    with pytest.raises(WrongTypeError, match="input 'w'"):
        session.run(None, {**X, "w": sample((4, 5))})
    with pytest.raises(InvalidError, match="input 'bias': it has shape"):
        session.run(None, {**X, "bias": sample((5, 1, 1))})
    with pytest.raises(InvalidError, match="input 'x' is missing"):
        session.run(None, {"bias": OTHERS["bias"]})
    assert_same(session.run(None, X), with_constants({}), 1e-5)
    with pytest.raises(UnsupportedError, match="integer_io"):
        load(model(), integer_io=True).run(None, {**X, "bias": OTHERS["bias"]})


def test_the_choices_have_a_limit():
    terms = {f"t{i}": np.float32([i]) for i in range(65)}
    session = exint.InferenceSession(build(f"y = Sum({', '.join(terms)})", terms, terms).SerializeToString())
    for i in range(64):
        assert session.run(None, {f"t{i}": np.float32([0])})[0] == sum(range(65)) - i
    with pytest.raises(LimitError, match="64 different choices"):
        session.run(None, {"t64": np.float32([0])})


def test_an_earlier_call_s_memory_gives_way_to_a_new_choice():
    nodes, weights = "s = Softmax(x) y = ReduceSum(s) n = Cast<to=1>(w) z = Mul(n, gain)", sample((500_000,), np.int8)
    graph = build(nodes, {**X, "gain": np.float32(1)}, {"w": weights, "gain": 1.0}, outputs=("y", "z"))
    session = load(graph, memory_limit=16 << 20, threads=1)
    session.run(None, {"x": np.ones((1, 3_000_000), np.float32)})
    assert_same(session.run(["z"], {**X, "gain": np.float32(2)}), [np.float32(2) * weights])
