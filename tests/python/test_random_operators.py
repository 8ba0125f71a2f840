"""The random operators: their distributions, and when their numbers repeat."""

import math

import numpy as np
import pytest

import exint
from graphs import build, load, run, sample

COUNT = 40000


def uniform_by_definition(seed, draw, count):
    """As docs/arithmetic.md has it."""

    def mixed(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key = mixed((mixed(int(np.float32(seed).view(np.uint32))) + (draw + 1) * 0x9E3779B97F4A7C15) % 2**64)
    x = np.arange(count, dtype=np.uint32) + np.uint32(key % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13 ^ np.uint32(key >> 32)) * np.uint32(0xC2B2AE35)
    return ((x ^ x >> 16) >> 8).astype(np.float32) / np.float32(2**24)


def distance_from_uniform(u):
    """Kolmogorov's statistic, which is above 1.95 once in a thousand times."""
    return np.abs(np.sort(u) - (np.arange(u.size) + 0.5) / u.size).max() * math.sqrt(u.size)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_seed_gives_the_documented_numbers_whatever_the_shapes_before(threads):
    inputs = {"x": np.zeros(1, np.int8)}
    session = load(build("y = RandomUniformLike<seed=7.0, dtype=1>(x)", inputs), threads=threads)
    for draw, count in enumerate([5, 300001, 5]):
        (y,) = session.run(None, {"x": np.zeros(count, np.int8)})
        np.testing.assert_array_equal(y, uniform_by_definition(7, draw, count))


def test_distributions():
    (y,) = run(build(f"y = RandomUniform<seed=1.0, low=-2.0, high=6.0, shape=[{COUNT}]>()", {}), {})
    assert y.min() >= -2
    assert y.max() < 6
    assert distance_from_uniform((y + 2) / 8) < 1.95
    (y,) = run(build(f"y = RandomNormal<seed=1.0, mean=3.0, scale=2.0, shape=[{COUNT}]>()", {}), {})
    assert distance_from_uniform((1 + np.vectorize(math.erf)((y - 3) / 2 / math.sqrt(2))) / 2) < 1.95
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 4 / math.sqrt(COUNT)

    inputs = {"x": np.repeat(np.float32([[0], [0.3], [1]]), COUNT, axis=1)}
    (y,) = run(build("y = Bernoulli<seed=1.0, dtype=9>(x)", inputs), inputs)
    assert y.mean(axis=1).tolist() == [0, pytest.approx(0.3, abs=0.01), 1]

    inputs = {"x": np.float32([[-np.inf, 100, 100 + math.log(3), -np.inf], [0, 0, 0, 0]])}
    (y,) = run(build(f"y = Multinomial<seed=1.0, sample_size={COUNT}>(x)", inputs), inputs)
    assert y.dtype == np.int32
    assert set(y[0]) == {1, 2}
    shares = [np.bincount(row, minlength=4) / COUNT for row in y]
    np.testing.assert_allclose(shares, [[0, 0.25, 0.75, 0], [0.25] * 4], atol=0.01)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = RandomNormal<shape=[64] SEED>()",
        "y = RandomNormalLike<dtype=1 SEED>(c)",
        "y = Bernoulli<dtype=1 SEED>(c)",
        "s = Shape(x) z = ConstantOfShape(s) r = RandomNormalLike<dtype=1 SEED>(z) y = Add(r, c)",
        "n = NonZero(x) y = RandomUniformLike<dtype=1 SEED>(n)",
        "a = RandomUniformLike<dtype=1 SEED>(x) b = Less(a, c) y = NonZero(b)",
        "m = ReduceMax<keepdims=0>(x) b = Cast<to=9>(m) y = If(b) <"
        "then_branch = t () => (a) { a = RandomUniform<shape=[64] SEED>() }, else_branch = e () => (d) { d = Neg(x) }>",
    ],
)
def test_each_run_has_fresh_numbers_and_only_a_seed_repeats_them(nodes):
    inputs = {"x": sample((64,))}

    def three_runs(seed):
        session = load(build(nodes.replace("SEED", seed), inputs, {"c": [0.5] * 64}))
        return [session.run(None, inputs)[0].tobytes() for _ in range(3)]

    assert three_runs(", seed=5.0") == three_runs(", seed=5.0")
    assert len({*three_runs(", seed=5.0"), *three_runs(", seed=6.0"), *three_runs(""), *three_runs("")}) == 12


def test_a_sessions_seed_is_for_the_nodes_that_have_none():
    nodes = "a = RandomNormal<shape=[9]>() b = RandomNormal<shape=[9]>() c = RandomNormal<shape=[9], seed=1.0>()"
    model = build(nodes, {}, outputs=("a", "b", "c"))
    first, again, other = (np.stack(run(model, {}, seed=seed)) for seed in (1, 1, 2**64 - 1))
    assert (first == again).all()
    assert (first[0] != first[1]).all()
    assert (first == other).all(axis=1).tolist() == [False, False, True]
    for seed in (0, -1, 2**64, 1.5):
        with pytest.raises(exint.Error, match="seed"):
            load(model, seed=seed)


def test_twin_nodes_are_not_merged():
    inputs = {"x": sample((64,))}
    assert run(build("a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)", inputs), inputs)[0].any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
def test_the_result_is_like_the_input(op, shape, dtype):
    inputs = {"x": np.zeros(shape, dtype)}
    (y,) = run(build(f"y = {op}(x)", inputs), inputs)
    assert (y.shape, y.dtype) == (shape, dtype)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = RandomNormal()", "'shape' is missing"),
        ("y = RandomNormal<shape=[-1]>()", "negative"),
        ("y = RandomUniform<shape=[1,1,1,1,1,1,1,1,1]>()", "9 axes"),
        ("y = RandomUniform<shape=[4294967297]>()", "the limit"),
        ("y = RandomUniformLike<dtype=7>(x)", "expected a float type"),
        ("y = Multinomial(x)", "one class or more"),
        ("y = Multinomial<dtype=1>(x)", "int32 or int64"),
    ],
)
def test_bad_nodes(nodes, message):
    inputs = {"x": sample((2, 0))}
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, inputs), inputs)
