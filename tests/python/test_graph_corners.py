"""Types, optional inputs and faults that real models seldom have."""

import numpy as np
import pytest
from onnx import numpy_helper

import exint
from graphs import assert_same, build, run, run_peer, sample
from saved import operators, saved
from test_blocked_weights import n_bits
from test_graph_operators import check

i8, u8, i32, i64, u64 = np.int8, np.uint8, np.int32, np.int64, np.uint64
DOUBLES = np.array([-2.5, -1e300, -0.0, 0.5, 1.5, 2**52 + 1, 1e-310, np.inf, np.nan])
LONGS = i64([-(2**62) - 1, -3, 0, 2**53 + 1, 2**53])


def giving(want):
    return lambda *_: [np.asarray(want)]


@pytest.mark.parametrize(
    ("op", "function", "x"),
    [
        ("Neg", np.negative, DOUBLES),
        ("Sign", np.sign, DOUBLES),
        ("Ceil", np.ceil, DOUBLES),
        ("Floor", np.floor, DOUBLES),
        ("Round", np.rint, DOUBLES),
        ("Reciprocal", np.reciprocal, DOUBLES),
        ("Abs", np.abs, LONGS),
        ("Sign", np.sign, LONGS),
        ("Abs", np.abs, LONGS.astype(u64)),
        ("Sign", np.sign, LONGS.astype(u64)),
        ("ArgMax<keepdims=0>", np.argmax, LONGS[::-1]),
        ("ArgMin<keepdims=0>", np.argmin, LONGS[3:]),
    ],
)
def test_64_bits_are_all_kept(op, function, x):
    with np.errstate(all="ignore"):
        check(f"y = {op}(x)", {"x": x}, reference=giving(function(x)))


@pytest.mark.parametrize(
    ("nodes", "x", "constants", "want"),
    [
        ("y = PRelu(x, s)", i64([-(2**53) - 1, 5]), {"s": [3]}, i64([-3 * 2**53 - 3, 5])),
        ("y = Equal(x, b)", np.bool_([1, 1, 0]), {"b": np.bool_([1, 0, 0])}, np.bool_([1, 0, 1])),
        ("y = ReduceMin(x)", i8([]), {}, i8([127])),
        ("y = ReduceMax(x)", i32([]), {}, i32([-(2**31)])),
        ("y = ReduceL2(x)", i32([3 << 20, 4 << 20]), {}, i32([5 << 20])),
        ("y = Cast<to=7>(x)", np.array([-1e30, 1e30, np.nan, -1.9]), {}, i64([-(2**63), 2**63 - 1, 0, -1])),
    ],
)
def test_integers(nodes, x, constants, want):
    check(nodes, {"x": x}, constants, reference=giving(want))


def test_blocked_weights_may_come_with_each_run():
    x = sample((3, 64))
    model = n_bits(x, zeros="packed")[0]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    open_model = build("y = Identity(x)", {"x": x, **weights})
    open_model.graph.node[0].CopyFrom(model.graph.node[0])
    session = exint.InferenceSession(open_model.SerializeToString())
    (want,) = run(model, {"x": x})
    for factor in 1, 2:
        assert_same(session.run(None, {"x": x, **weights, "s": factor * weights["s"]}), [factor * want])


def test_given_positions_and_a_bias_without_a_mask():
    inputs = {"i": i32([[4, 0, 9], [1, 1, 2]]), "at": i32([[5, 0, 2], [1, 1, 3]])}
    shapes = {"words": (10, 8), "places": (6, 8), "g": (8,), "w": (8, 12), "c": (12,), "bias": (2, 2, 3, 3)}
    constants = {name: sample(shape, seed=seed) / 2 for seed, (name, shape) in enumerate(shapes.items())}
    nodes = """e, ends = com.microsoft.EmbedLayerNormalization(i, "", words, places, "", g, g, "", at)
        y = com.microsoft.Attention<num_heads=2>(e, w, c, "", "", bias)"""
    model = build(nodes, inputs, constants)
    assert_same(run(model, inputs), run_peer(model, inputs), 1e-4)


@pytest.mark.parametrize(
    ("nodes", "want"),
    [
        ('y = com.microsoft.QLinearAdd(x, one, "", x, half, "", one)', i8([[-6, 127]])),
        ("y = com.microsoft.QGemm(x, half, z, w, one, z)", np.float32([[148]])),
    ],
)
def test_quantized_operators_without_their_outputs_parameters(nodes, want):
    constants = {"one": 1.0, "half": 0.5, "z": i8(0), "w": i8([[1], [3]])}
    check(nodes, {"x": i8([[-4, 100]])}, constants, reference=giving(want))


@pytest.mark.parametrize("zero", [0, 7])
def test_a_pad_of_codes_adds_the_code_0(zero):
    inputs = {"x": sample((1, 2, 4, 4), u8)}
    constants = {"pads": [0, 0, 1, 1, 0, 0, 1, 1], "one": 1.0, "z": u8(zero), "w": sample((3, 2, 3, 3), i8)}
    model = build("p = Pad(x, pads) a = DQ(p, one, z) k = DQ(w, one) y = Conv(a, k)", inputs, constants)
    assert_same(run(model, inputs), run_peer(model, inputs))


@pytest.mark.parametrize(
    ("nodes", "want"), [("y = Sub(c, each)", [2, -6]), ("y = Sub(each, c)", [-2, 6]), ("y = Mul(each, c)", [3, 72])]
)
def test_arithmetic_by_channel_after_a_product(nodes, want):
    constants = {"one": 1.0, "w": i8([[1, 2]]), "each": [1.0, 12.0]}
    product = "a = DQ(x, one) k = DQ(w, one) c = MatMul(a, k) "
    check(product + nodes, {"x": u8([[3]])}, constants, reference=giving(np.float32([want])))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Resize(a, , twice)",
        "y = ArgMax<axis=1>(a)",
        'y = Einsum<equation="ij,kj->ik">(a, a)',
        "b = DQ(x, one) k = DQ<axis=0>(w, each) y = MatMul(b, k)",
    ],
)
def test_scales_that_no_integer_route_takes(nodes):
    constants = {"each": [1.0, 8.0, 0.25], "one": 1.0, "twice": [1.0, 2.0], "w": sample((3, 2), i8)}
    check("a = DQ(x, each) " + nodes, {"x": sample((4, 3), u8)}, constants)


@pytest.mark.parametrize(
    ("nodes", "op"),
    [
        ("y = SimplifiedLayerNormalization(x, g)", "RMSNormalization"),
        ("y = com.microsoft.FusedMatMul<transB=1>(x, x)", "FusedMatMul"),
    ],
)
def test_onnx_runtimes_operators_are_saved(nodes, op, tmp_path):
    inputs = {"x": sample((3, 8))}
    model = build(nodes, inputs, {"g": sample((8,))})
    lowered = saved(model, tmp_path / "lowered.onnx", inputs)
    assert operators(lowered) == [op]
    assert_same(run_peer(lowered, inputs), run_peer(model, inputs), 1e-5)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Pad(x, three)", "pads has 3 entries"),
        ("y = Tile(x, three)", "3 repeats for 4 axes"),
        ("y = Squeeze(x, three)", "does not have size 1"),
        ('y = DepthToSpace<blocksize=2, mode="RCD">(x)', "mode is 'RCD'"),
        ("y = DepthToSpace<blocksize=3>(x)", "blocksize 3 does not fit"),
        ("y = Conv<kernel_shape=[2,2]>(x, w)", "kernel_shape does not match"),
        ("y = Softmax<axis=1, axis=2>(x)", "'axis' is given twice"),
        ("y = DQ(x, one)", "expected integer codes"),
        ("y = Q<output_dtype=1>(x, one)", "output_dtype is float32"),
        ("y = Celu<alpha=-1.0>(x)", "positive alpha"),
        ('y = Einsum<equation="abcd,efgh,ijkl->a">(x, x, x)', "more than 8 labels"),
    ],
)
def test_a_fault_is_named(nodes, message):
    inputs = {"x": sample((1, 4, 2, 2))}
    model = build(nodes, inputs, {"three": [1, 2, 3], "one": 1.0, "w": sample((3, 4, 1, 1))})
    with pytest.raises(exint.Error, match=message):
        run(model, inputs)
