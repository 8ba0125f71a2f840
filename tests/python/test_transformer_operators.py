"""Normalization, GELU and attention: as single operators, spelt out, and in ONNX Runtime's optimized forms."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names

NUMBERS = {"one": 1.0, "two": 2.0, "half": 0.5, "eps": 1e-5, "root": 2**0.5, "low": -1e9}


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [
        ("y, m, d = LayerNormalization(x, g, b)", "ymd"),
        ("y, m = LayerNormalization<axis=1, epsilon=0.1>(x, plane)", "ym"),
        ("y = RMSNormalization(x, g)", "y"),
        ("y = SimplifiedLayerNormalization<epsilon=0.1>(x, g)", "y"),
        ('y, "", "", s = com.microsoft.SkipLayerNormalization(x, r, g, b, g)', "ys"),
        ("y = com.microsoft.SkipLayerNormalization<epsilon=0.1>(x, r, g)", "y"),
        ('y, "", "", s = com.microsoft.SkipSimplifiedLayerNormalization(x, r, g, b)', "ys"),
        ("y = Gelu(x)", "y"),
        ('y = Gelu<approximate="tanh">(x)', "y"),
        ("y = com.microsoft.Gelu(x)", "y"),
        ("y = com.microsoft.BiasGelu(x, b)", "y"),
        ("y = com.microsoft.FastGelu(x, b)", "y"),
        ("y = com.microsoft.FastGelu(x)", "y"),
        ("y = com.microsoft.QuickGelu(x)", "y"),
        ("y = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, r)", "y"),
        ("y = com.microsoft.FusedMatMul<transA=1>(x, r)", "y"),
        ("y = com.microsoft.FusedMatMul<transA=1, transBatchA=1, transBatchB=1>(x, r)", "y"),
    ],
)
def test_against_the_peer(nodes, outputs):
    inputs = {"x": sample((2, 3, 37)), "r": sample((2, 3, 37), seed=1)}
    constants = {"g": sample((37,)), "b": sample((37,), seed=1), "plane": sample((3, 37))}
    model = build(nodes, inputs, constants, outputs=outputs, opset=23)
    assert_same(run(model, inputs), run_peer(model, inputs), 2e-5)


CENTRED = "m = ReduceMean(x, axes) d = Sub(x, m) "
SPREAD = "v = ReduceMean(p, axes) e = Add(v, eps) s = Sqrt(e) "


@pytest.mark.parametrize(
    ("nodes", "op"),
    [
        (CENTRED + "p = Pow(d, two)" + SPREAD + "n = Div(d, s) t = Mul(n, g) y = Add(t, b)", "LayerNormalization"),
        (CENTRED + "p = Mul(d, d)" + SPREAD + "n = Div(d, s) y = Add(b, n)", "LayerNormalization"),
        ("p = Pow(x, two)" + SPREAD + "r = Div(one, s) n = Mul(x, r) y = Mul(g, n)", "RMSNormalization"),
        ("p = Mul(x, x)" + SPREAD + "r = Reciprocal(s) y = Mul(r, x)", "RMSNormalization"),
    ],
)
@pytest.mark.parametrize(("axes", "term"), [([-1], (37,)), ([1], (5, 1)), ([1, 2], (37,)), ([-1], (4, 1, 5, 1))])
def test_normalization_that_is_spelt_out_keeps_its_bits(nodes, op, axes, term):
    inputs = {"x": sample((2, 5, 37))}
    model = build(nodes, inputs, NUMBERS | {"axes": axes, "g": sample(term), "b": sample(term, seed=1)})
    if len(term) < 4:
        assert [name for name in step_names(model, inputs) if name != "Copy"] == [op]
    assert_same(run(model, inputs), run(model, inputs, lowering=False))


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        ("d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)", 1),
        ("h = Mul(x, half) p = Pow(x, three) s = Add(x, p) t = Tanh(s) a = Add(t, one) y = Mul(h, a)", 1),
        ('a = Add(x, row) y = Gelu<approximate="tanh">(a)', 1),
        ("a = Neg(x) b = Abs(r) c = Mul(a, row) d = Sub(b, column) e = Max(c, d) y = Sub(e, a)", 1),
        ("a = Add(x, r) b = Mul(a, row) c = Sub(b, column) d = Max(c, floor) y = Min(d, ceiling)", 2),  # six inputs
        ("a = Neg(x) b = Abs(r) c = Sub(a, b) d = Abs(x) e = Neg(r) f = Div(d, e) y = Sub(c, f)", 1),
        ("v0 = Abs(x)" + "".join(f" v{i + 1} = Sub(v{i}, r)" for i in range(20)) + " y = Neg(v20)", 2),
    ],
)
def test_long_formulas_are_merged_and_keep_their_bits(nodes, steps):
    def inputs_of(rows):
        return {name: sample((300, 77), seed=seed)[rows] for seed, name in enumerate("xr")} | {"column": column[rows]}

    column = sample((300, 1))
    whole = inputs_of(slice(None))
    rows = {name: sample((77,), seed=seed) for seed, name in enumerate(["row", "floor", "ceiling"])}
    session = load(build(nodes, whole, NUMBERS | rows | {"three": 3.0}), threads=2)
    assert len(session.steps(whole)) == steps < len(session.steps(inputs_of(slice(20))))
    parts = [session.run(None, inputs_of(slice(first, first + 20)))[0] for first in range(0, 300, 20)]
    assert_same(session.run(None, whole), [np.concatenate(parts)])


SCORINGS = [
    "d = Div(s, root) t = Add(d, mask)",
    "d = Mul(half, s) w = Where(keep, d, low) t = Add(mask, w)",
    "t = Where(keep, low, s)",
    "t = Identity(s)",
]


def attention(scoring, inputs, softmax="Softmax"):
    nodes = f"u = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, u) {scoring} p = {softmax}(t) y = MatMul(p, v)"
    return build(nodes, inputs, NUMBERS)


def attention_inputs(rows, keys, depth, width, mask_shape):
    shapes = {"q": (2, 3, rows, depth), "k": (2, 1, keys, depth), "v": (1, 3, keys, width), "mask": mask_shape}
    inputs = {name: sample(shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    return inputs | {"keep": sample(mask_shape, bool)}


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1, ()), (1, 70, 64, 64, (2, 1, 1, 70)), (53, 131, 19, 75, (53, 131)), (7, 16, 32, 16, (7, 1))]
)
def test_attention_that_is_spelt_out_keeps_its_bits(scoring, sizes):
    inputs = attention_inputs(*sizes)
    model = attention(scoring, inputs)
    assert [name for name in step_names(model, inputs) if name != "Copy"] == ["ScaledAttention"]
    assert_same(run(model, inputs, threads=2), run(model, inputs, lowering=False))
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize("scoring", SCORINGS[:2])
@pytest.mark.parametrize(
    ("sizes", "softmax"),
    [((4, 5, 6, 7, (5,)), "Softmax<axis=1>"), ((1, 5, 6, 7, (3, 5)), "Softmax"), ((0, 5, 6, 7, ()), "Softmax")],
)
def test_what_only_looks_like_attention(scoring, sizes, softmax):
    inputs = attention_inputs(*sizes)
    model = attention(scoring, inputs, softmax)
    assert_same(run(model, inputs), run(model, inputs, lowering=False))


def test_attention_after_an_optimizer():
    inputs = attention_inputs(5, 9, 8, 8, (9,))
    nodes = "s = com.microsoft.FusedMatMul<alpha=0.3, transB=1>(q, k) t = Add(s, mask) p = Softmax(t) y = MatMul(p, v)"
    model = build(nodes, inputs)
    assert step_names(model, inputs)[0] == "ScaledAttention"
    assert_same(run(model, inputs), run(model, inputs, lowering=False))


MASKS = {
    "ends": np.array([3, 8], "i4"),
    "bounds": np.array([7, 8, 1, 0], "i4"),
    "keys": np.array([[1] * 5 + [0] * 3, [1] * 8], "i4"),
    "rows": np.tril(np.ones((2, 5, 8), "i4"), 4),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    "operator",
    [
        "y, present = com.microsoft.Attention<{}>(x, f, b, mask, past)",
        "q, s, z = DynamicQuantizeLinear(x) "
        "y, present = com.microsoft.QAttention<{}>(q, w, b, s, ws, mask, z, wz, past)",
    ],
)
def test_self_attention(mask, causal, operator):
    inputs = {"x": sample((2, 5, 12)), "mask": MASKS[mask], "past": sample((2, 2, 3, 3, 4))}
    constants = {"f": sample((12, 36)) / 8, "b": sample((36,)), "w": sample((12, 36), "u1"), "wz": np.uint8(120)}
    nodes = operator.format(f"num_heads=3, unidirectional={causal}")
    model = build(nodes, inputs, constants | {"ws": 0.003}, outputs=["y", "present"])
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


def test_embeddings_and_attention_with_a_bias():
    inputs = {"i": np.array([[4, 0, 9], [1, 1, 2]], "i4"), "m": np.array([[1, 1, 0], [1, 1, 1]], "i4")}
    shapes = {"words": (10, 8), "places": (6, 8), "parts": (2, 8), "g": (8,), "b": (8,), "w": (8, 14), "c": (14,)}
    constants = {name: sample(shape, seed=seed) / 2 for seed, (name, shape) in enumerate(shapes.items())}
    nodes = """e, ends = com.microsoft.EmbedLayerNormalization(i, m, words, places, parts, g, b, m)
        y = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[4,4,6], scale=0.3>(e, w, c, ends, "", bias)"""
    model = build(nodes, inputs, constants | {"bias": sample((1, 2, 3, 3))})
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = LayerNormalization<axis=3>(x, b)", "axis"),
        ("y = LayerNormalization(x, b)", "broadcast"),
        ("y = LayerNormalization<stash_type=16>(x, b)", "stash_type"),
        ('y = Gelu<approximate="quick">(x)', "approximate"),
        ("y = com.microsoft.Attention<num_heads=5>(x, w, b)", "num_heads"),
        ("y = com.microsoft.Attention<num_heads=2, do_rotary=1, rotary_embedding_dim=3>(x, w, b)", "must be even"),
        ("y = com.microsoft.Attention<num_heads=2>(x, w, b, m)", "mask_index has shape"),
        ('y = com.microsoft.Attention<num_heads=2>(x, w, b, "", x)', "past must fit"),
        ("y = com.microsoft.QEmbedLayerNormalization(x)", "QEmbedLayerNormalization"),
    ],
)
def test_faults(nodes, message):
    inputs = {"x": sample((2, 3, 4))}
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, inputs, {"w": sample((4, 12)), "b": sample((12,)), "m": np.ones(3, "i4")}), inputs)


def test_one_session_for_many_lengths():
    model = attention(SCORINGS[0], attention_inputs(1, 1, 8, 8, (1,)))
    session = load(model)
    for length in range(1, 20):
        inputs = attention_inputs(length, length, 8, 8, (length,))
        assert_same(session.run(None, inputs), run(model, inputs, lowering=False))
