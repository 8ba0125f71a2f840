"""Resizing, transposed convolution, normalization, indexing and branches: against a reference, on codes, and bit for
bit across processors. ONNX's own cases are in test_onnx_backend.py; these add layouts, sizes and quantization."""

import itertools
import os
from unittest import mock

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names
from saved import saved
from test_graph_operators import check, run_reference

i8, u8, i16, i32, f16, f32 = np.int8, np.uint8, np.int16, np.int32, np.float16, np.float32
CHANNELS_LAST = "x = Transpose<perm=[0,3,1,2]>(pixels) "


def check_everywhere(nodes, inputs, constants=None, tolerance=0, reference=run_peer, **options):
    """As `check`; then the same bits from each instruction set, with more threads, and from an image in NHWC."""
    check(nodes, inputs, constants, tolerance, reference, **options)
    model = build(nodes, inputs, constants, **options)
    want = run(model, inputs, threads=1)
    for isa in exint.available_isas():
        with mock.patch.dict(os.environ, EXINT_ISA=isa):
            assert_same(run(model, inputs, threads=2), want)
    if "x" in inputs and inputs["x"].ndim == 4:
        turned = {**inputs, "pixels": inputs["x"].transpose(0, 2, 3, 1).copy()}
        del turned["x"]
        assert_same(run(build(CHANNELS_LAST + nodes, turned, constants, **options), turned), want)


def assert_stays_in_codes(nodes, inputs, constants):
    steps = load(build(nodes, inputs, constants)).steps(inputs)
    assert steps and [step.op for step in steps if not step.is_integer] == []


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    "mode",
    ['"nearest"', '"nearest", nearest_mode="floor"', '"linear"', '"cubic", exclude_outside=1', '"linear", antialias=1'],
)
def test_resize(mode, coordinates):
    resize = f'y = Resize<mode={mode}, coordinate_transformation_mode="{coordinates}">'
    x = {"x": sample((2, 19, 6, 9))}
    check_everywhere(f"{resize}(x, , s)", x, {"s": [1.0, 1.0, 2.0, 0.625]}, 1e-5, run_reference)
    check(f"{resize}(x, , , s)", x, {"s": [2, 19, 1, 31]}, 1e-5, run_reference)


def test_a_scale_means_the_fraction_that_rounds_to_it():
    nodes = 'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s)'
    for scale in (0.6, 0.7, 1.2):
        check(nodes, {"x": sample((10,))}, {"s": [scale]})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resizing(mode):
    x = {"x": sample((1, 2, 4, 5))}
    check(f'y = Upsample<mode="{mode}", scales=[1.0,1.0,2.0,3.0]>(x)', x, None, 1e-6, opset=7)
    check(f'y = Upsample<mode="{mode}">(x, s)', x, {"s": [1.0, 1.0, 2.0, 3.0]}, 1e-6, opset=9)
    model = build(f'y = Resize<mode="{mode}">(x, s)', x, {"s": [1.0, 1.0, 0.6, 0.6]}, opset=10)
    assert_same(run(model, x), run_peer(model, x), 1e-6)


@pytest.mark.parametrize("dtype", [u8, i8, i16])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_codes(mode, dtype):
    nodes = f'a = DQ(x, sx, z) r = Resize<mode="{mode}">(a, , s) y = Q(r, sy, z)'
    x = {"x": sample((1, 70, 5, 6), dtype)}
    constants = {"sx": 0.11, "sy": 0.13, "z": dtype(3), "s": [1.0, 1.0, 2.0, 2.0]}
    check_everywhere(nodes, x, constants, 1, run_reference)
    model = build(nodes, x, constants)
    assert_same(run(model, x), run(model, x, lowering=False))
    if (mode, dtype) != ("nearest", i16):  # no table requantizes 16 bits
        assert "Quantize" not in step_names(model, x)
    check(f'y = Resize<mode="{mode}">(x, , s)', x, constants, 1, run_reference)


def test_nearest_resizing_keeps_a_convolution_in_integers():
    nodes = "a = DQ(x, s, z) r = Resize(a, , f) k = DQ(w, s) c = Conv(r, k) y = Q(c, big, z)"
    constants = {"s": 0.1, "big": 9.0, "z": u8(9), "f": [1.0, 1.0, 2.0, 2.0], "w": sample((4, 3, 1, 1), i8)}
    assert_stays_in_codes(nodes, {"x": sample((1, 3, 4, 4), u8)}, constants)


TRANSPOSED = [
    "strides=[1,1]",
    "strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]",
    "strides=[3,5], pads=[4,0,0,2]",
    "strides=[2,4], dilations=[2,6], pads=[0,3,1,0]",
    "strides=[2,1], dilations=[3,2]",
    'strides=[2,2], auto_pad="SAME_UPPER"',
    'strides=[2,2], auto_pad="SAME_LOWER"',
    "strides=[2,2], output_shape=[8,11]",
]


@pytest.mark.parametrize(("groups", "outputs"), [(1, 5), (2, 3), (6, 1)])
@pytest.mark.parametrize("window", TRANSPOSED)
def test_conv_transpose(window, groups, outputs):
    transpose = f"ConvTranspose<{window}, group={groups}>"
    x, w, b = sample((2, 6, 4, 5), u8), sample((6, outputs, 3, 4), i8), sample((groups * outputs,), i32)
    check_everywhere(
        f"y = {transpose}(x, w, b)", {"x": sample(x.shape)}, {"w": sample(w.shape), "b": sample(b.shape)}, 1e-4
    )

    # With scales that are powers of two, these sums are exact in float32 too.
    nodes = f"a = DQ(x, s, z) k = DQ(w, sw, zw) c = DQ<axis=0>(b, sb) o = {transpose}(a, k, c) y = Q(o, sy, z)"
    sw = f32(2) ** -np.arange(outputs, dtype=f32)
    constants = {"w": w, "b": b, "s": 0.5, "z": u8(100), "sw": sw, "zw": np.arange(outputs, dtype=i8)}
    constants |= {"sb": np.tile(sw, groups) / 2, "sy": 64.0}
    check_everywhere(nodes, {"x": x}, constants)
    assert_stays_in_codes(nodes, {"x": x}, constants)


@pytest.mark.parametrize("op", ["Conv<strides=[2], dilations=[2]>", "ConvTranspose<strides=[3], pads=[1,2]>"])
@pytest.mark.parametrize("batch", [1, 2])
def test_one_dimensional_convolutions_of_codes(op, batch):
    nodes = f"a = DQ(x, s, z) k = DQ(w, s) o = {op}(a, k) r = Relu(o) y = Q(r, sy, z)"
    x, constants = {"x": sample((batch, 8, 21), i8)}, {"w": sample((8, 8, 5), i8), "s": 0.5, "z": i8(-9), "sy": 128.0}
    check_everywhere(nodes, x, constants)
    assert_stays_in_codes(nodes, x, constants)


def test_conv_transpose_with_scales_along_its_inputs_stays_right():
    constants = {"w": sample((4, 4, 2, 2), i8), "s": 0.5, "sw": [1.0, 0.5, 0.25, 2.0]}
    nodes = "a = DQ(x, s) k = DQ<axis=0>(w, sw) y = ConvTranspose<strides=[2,2]>(a, k)"
    check(nodes, {"x": sample((1, 4, 3, 3), u8)}, constants)
    depthwise = nodes.replace("strides", "group=4, strides"), {"x": sample((1, 4, 3, 3), u8)}
    constants["w"] = sample((4, 1, 2, 2), i8)
    check(*depthwise, constants)
    assert all(step.is_integer for step in load(build(*depthwise, constants)).steps(depthwise[1]) if step.is_product)


CHAINS = {
    "SiLU": "t = Sigmoid(a) o = Mul(a, t)",
    "SiLU, rounded twice": "t = Sigmoid(a) q = Q(t, fine, z) u = DQ(q, fine, z) o = Mul(u, a)",
    "HardSwish": "t = HardSigmoid<alpha=0.1667>(a) o = Mul(a, t)",
    "HardSwish, spelt out": "t = Add(a, three) u = Clip(t, zero, six) v = Mul(a, u) o = Div(v, six)",
    "Mish": "t = Softplus(a) u = Tanh(t) o = Mul(a, u)",
    "GELU": "t = Div(a, three) u = Erf(t) v = Add(u, six) o = Mul(a, v)",
    "a choice": "t = Less(a, zero) u = Pow(a, three) o = Where(t, u, a)",
    "Elu": "o = Elu(a)",
}


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_a_chain_of_functions_is_one_table_with_the_same_bits(chain, dtype):
    x = {"x": np.arange(512).astype(dtype).reshape(2, 256)}
    constants = {"s": 0.04, "sy": 0.03, "fine": 0.01, "z": dtype(70), "zero": 0.0, "three": 3.0, "six": [[6.0]]}
    constants["six"] = 6.0 if "Clip" in chain else constants["six"]
    model = build(f"a = DQ(x, s, z) {chain} y = Q(o, sy, z)", x, constants)
    assert [step.algorithm for step in load(model).steps(x) if step.algorithm != "flip"] == ["table"]
    assert_same(run(model, x), run(model, x, lowering=False))
    assert_same(run(model, x), run_peer(model, x), 1)


@pytest.mark.parametrize(
    "middle", ["u = Transpose(t)", "u = Add(t, row)", "b = DQ(other, s, z) u = Tanh(b)", "u = Slice(t, i, j)"]
)
def test_a_chain_ends_where_elements_part(middle):
    inputs = {"x": sample((9, 9), u8), "other": sample((9, 9), u8, seed=1)}
    constants = {"s": 0.04, "z": u8(120), "row": sample((9,)), "i": [1], "j": [2]}
    nodes = f"a = DQ(x, s, z) t = Sigmoid(a) {middle} o = Mul(a, u) y = Q(o, s, z)"
    model = build(nodes, inputs, constants, outputs=("y", "t"))
    assert_same(run(model, inputs), run(model, inputs, lowering=False))


@pytest.mark.parametrize("slope", ["k = Identity(f)", "k = DQ<axis=0>(w, sw)", "k = DQ(w, s)"])
def test_prelu_of_codes(slope):
    nodes = f"a = DQ(x, s, z) {slope} o = PRelu(a, k) y = Q(o, s, z)"
    constants = {"s": 0.02, "z": i8(5), "f": sample((3, 1, 1)), "w": sample((3, 1, 1), i8), "sw": [0.01, 0.02, 0.03]}
    check_everywhere(nodes, {"x": sample((1, 3, 20, 20), i8)}, constants)
    assert_stays_in_codes(nodes, {"x": sample((1, 3, 20, 20), i8)}, constants)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_padding_codes(mode):
    nodes = f'a = DQ(x, s, z) o = Pad<mode="{mode}">(a, p, v) y = Q(o, sy, z)'
    case = {"x": sample((2, 3, 4), u8)}, {"s": 0.02, "sy": 0.03, "z": u8(50), "p": [0, 1, 2, 1, 0, 3], "v": 0.7}
    check(nodes, *case)
    assert_stays_in_codes(nodes, *case)


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Abs(b) y = BatchNormalization<epsilon=0.01>(x, a, b, a, p)",
        "y = InstanceNormalization(x, a, b)",
        "y = GroupNormalization<num_groups=2>(x, a, b)",
        "y = LRN<size=3, alpha=0.1>(x)",
        "y = LRN<size=25, alpha=0.1>(x)",
        "y = LpNormalization<axis=1>(x)",
        "y = LogSoftmax<axis=1>(x)",
        "y = CumSum<reverse=1, exclusive=1>(x, one)",
        "y = Trilu<upper=0>(x, one)",
        "p = Abs(x) q = Pow(p, x) r = Log(q) s = Sin(r) y = Cos(s)",
        *(f"y = {op}(x)" for op in ("Erf", "Selu", "Celu<alpha=2.0>", "Mish", "Softsign")),
        *(f"y = Reduce{op}<keepdims=0>(x, axes)" for op in ("L1", "L2", "SumSquare", "LogSumExp")),
    ],
)
def test_float_layers(nodes):
    constants = {"a": sample((6,)), "b": sample((6,), seed=1), "one": 1, "axes": [1, -1]}
    check_everywhere(nodes, {"x": sample((2, 6, 37, 41))}, constants, 1e-4)


def test_a_gemm_of_stacked_rows_is_normalized_along_axis_1():
    constants = {"w": sample((2, 3)), "a": sample((3,)), "v": np.abs(sample((3,), seed=1))}
    nodes = "g = Gemm(x, w) y = BatchNormalization(g, a, a, a, v)"
    check(nodes, {"x": sample((2, 3, 2))}, constants, 1e-5, run_reference, opset=29)


def test_a_float16_network():
    nodes = (
        "c = Conv(x, w, b) n = InstanceNormalization(c, b, b) r = Resize(n, , s) t = ConvTranspose(r, w) y = Mish(t)"
    )
    x, constants = sample((1, 4, 6, 6), f16), {"w": sample((4, 4, 3, 3), f16) / 8, "b": sample((4,), f16) / 2}
    scales = {"s": [1.0, 1.0, 2.0, 2.0]}
    (want,) = run_peer(build(nodes, {"x": f32(x)}, {k: f32(v) for k, v in constants.items()} | scales), {"x": f32(x)})
    session = load(build(nodes, {"x": x}, constants | scales))
    assert_same(session.run(None, {"x": x}), [f16(want)], 1e-2)
    assert_same(session.run(None, {"x": np.concatenate([x, x])}), [np.concatenate(2 * session.run(None, {"x": x}))])


@pytest.mark.parametrize("dtype", [f32, i8, i32])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = GatherElements<axis=-2>(x, e)",
        "y = GatherND(x, n)",
        "y = GatherND<batch_dims=1>(x, n)",
        "u = GatherND(x, n) v = Neg(u) y = ScatterND(x, n, v)",
        'u = GatherND(x, n) y = ScatterND<reduction="add">(x, n, u)',
        'u = GatherElements(x, e) y = ScatterElements<axis=1, reduction="max">(x, e, u)',
        "t = Neg(x) u = GatherND(x, n) v = ScatterND(t, n, u) y = Max(v, t)",
        "y, i = TopK<axis=1>(x, k)",
        "v, y = TopK<largest=0>(x, k)",
        "r = Relu(x) y = NonZero(r)",
        "u = GatherND(x, pair) y = OneHot<axis=1>(e, depth, u)",
    ],
)
def test_indexing(nodes, dtype):
    constants = {"e": np.abs(sample((2, 3, 5, 6), np.int64)) % 4 - 2, "n": [[1, -1], [0, 2]], "k": [3]}
    constants |= {"pair": [[0, 0, 0, 0], [1, 1, 1, 1]], "depth": 3}
    check_everywhere(nodes, {"x": sample((2, 4, 5, 6), dtype)}, constants, 0, run_reference)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    inputs = {"boxes": np.abs(sample((2, 200, 4))), "scores": sample((2, 3, 200))}
    nodes = f"y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap, least)"
    for most, least in itertools.product([0, 7, 2**63 - 1], [0.5, 99.0]):
        check(nodes, inputs, {"most": [most], "overlap": [0.3], "least": [least]})


@pytest.mark.parametrize(
    "equation",
    [
        "bhqd,bhkd->bhqk",
        "bqhd,bkhd->bhqk",
        "ij,jk->ki",
        "...ij,...jk",
        "i,j",
        "bi,ij,bj->b",
        "iij,k->ki",
        "ab,cd->",
        "a...b,b->...a",
    ],
)
def test_einsum(equation):
    terms = equation.split("->")[0].replace("...", "xy").split(",")
    inputs = {f"in{i}": sample((4,) * len(term), seed=i) for i, term in enumerate(terms)}
    nodes = f'p = Einsum<equation="{equation}">({", ".join(inputs)}) r = Flatten<axis=0>(p) y = Concat<axis=0>(r, r)'
    check_everywhere(nodes, inputs, None, 1e-4, run_reference)


def test_einsum_of_codes():
    nodes = 'a = DQ(x, s, z) b = DQ(w, s, z) p = Einsum<equation="bqhd,bkhd->bhqk">(a, b) y = Q(p, sy, z)'
    inputs = {"x": sample((2, 5, 3, 8), i8), "w": sample((2, 7, 3, 8), i8)}
    check(nodes, inputs, {"s": 0.5, "sy": 64.0, "z": i8(3)})
    assert_stays_in_codes(nodes, inputs, {"s": 0.5, "sy": 64.0, "z": i8(3)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", ["LSTM<", "GRU<", "GRU<linear_before_reset=1, "])
def test_recurrent_layers(op, direction):
    ways, gates, is_lstm = 1 + (direction == "bidirectional"), 4 if "LSTM" in op else 3, "LSTM" in op
    layer = f'{op}hidden_size=19, direction="{direction}">'
    inputs = {"x": sample((6, 3, 5)), "h": sample((ways, 3, 19)), "n": np.array([6, 1, 4], i32)}
    constants = {"w": sample((ways, gates * 19, 5)) / 4, "r": sample((ways, gates * 19, 19)) / 8}
    constants["b"] = sample((ways, 2 * gates * 19)) / 4
    outputs = ("y", "last", "cell")[: 2 + is_lstm]
    nodes = f"{', '.join(outputs)} = {layer}(x, w, r, b, n, h{', h' * is_lstm})"
    check_everywhere(nodes, inputs, constants, 1e-5, outputs=outputs)
    check(f"all, y = {layer}(x, w, r)", inputs, constants, 1e-5)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_grid_sample(mode, padding, aligned):
    nodes = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligned}>(x, grid)'
    inputs = {"x": sample((2, 19, 4, 7)), "grid": sample((2, 9, 8, 2))}
    check_everywhere(nodes, inputs, None, 1e-4, opset=16)
    inputs["grid"][0, 0, :3, 0] = [np.nan, np.inf, -3e38]
    assert np.isfinite(run(build(nodes, inputs, opset=16), inputs)[0]).all()


def branches(condition, then, otherwise, result="y"):
    """Each branch's last node gives its result."""
    then, otherwise = (f"g () => ({text.rsplit(' = ')[-2].split()[-1]}) {{ {text} }}" for text in (then, otherwise))
    return f"{result} = If<then_branch = {then}, else_branch = {otherwise}>({condition})"


@pytest.mark.parametrize(("c", "d"), list(itertools.product([False, True], repeat=2)))
def test_nested_branches(c, d):
    inner = branches("d", "p = Mul(t, x)", "q = Identity(w)", result="u")
    nodes = "t = Neg(x) " + branches("c", f"{inner} v = Relu(u)", "e = Sub(t, w)")
    check(nodes, {"x": sample((2, 3))}, {"w": sample((2, 3), seed=1), "c": np.array(c), "d": np.array([d])})


def test_a_branch_that_is_not_taken_may_not_fit_its_inputs():
    nodes = "n = Size(x) c = Equal(n, six) " + branches("c", "r = Reshape(x, shape)", "g = Gather(x, six)")
    session = load(build(nodes, {"x": sample((6,))}, {"six": 6, "shape": [2, 3]}))
    for x, want in [(np.arange(6, dtype=f32), [[0, 1, 2], [3, 4, 5]]), (np.arange(7, dtype=f32), 6)]:
        assert session.run(None, {"x": x})[0].tolist() == want
        assert "deferred" not in [step.algorithm for step in session.steps({"x": x})]


QUANTIZED_BRANCHES = (
    "a = DQ(x, s, z) k = DQ<axis=1>(w, sw) "
    + branches("c", "p = MatMul(a, k) q = Q(p, sy, z) r = DQ(q, sy, z)", "t = Sigmoid(a)", result="o")
    + " y = Q(o, sy, z)",
    {"x": sample((3, 4), u8), "c": np.array(True)},
    {"w": sample((4, 4), i8) // 2, "s": 0.5, "sw": [1.0, 0.5, 0.25, 2.0], "sy": 64.0, "z": u8(100)},
)


def test_branches_are_lowered():
    nodes, inputs, constants = QUANTIZED_BRANCHES
    model = build(nodes, inputs, constants)
    session = load(model)
    for condition in (True, False, True):
        feed = {**inputs, "c": np.array(condition)}
        assert_same(session.run(None, feed), run_peer(model, feed))
        assert [step.is_integer for step in session.steps(feed, timed=True) if step.is_product] == [True] * condition


def test_branches_are_written_back(tmp_path):
    nodes, inputs, constants = QUANTIZED_BRANCHES
    inner = branches("d", "m = Mul(f, a)", "n = Identity(other)", result="u")
    nested = branches("c", f"{inner} v = Relu(u)", "h = Neg(f)")
    inputs = {**inputs, "d": np.array(True)}
    constants = {**constants, "other": sample((3, 4))}
    model = build(f"{nodes.replace('y = Q', 'e = Q')} f = DQ(e, sy, z) {nested}", inputs, constants)
    written = saved(model, tmp_path / "lowered.onnx", inputs)
    assert [node.op_type for node in written.graph.node].count("If") == 2
    for c, d in itertools.product([False, True], repeat=2):
        feed = {**inputs, "c": np.array(c), "d": np.array(d)}
        assert_same(run(written, feed), run(model, feed))
        assert_same(run_peer(written, feed), run(model, feed))


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ('o = Upsample<mode="linear">(a, scales)', 9),
        ("o = Upsample(a, scales)", 9),
        ("k = DQ(w, s) o = ConvTranspose<strides=[2,2]>(a, k)", 13),
        ("o, i = TopK<k=2>(a)", 9),
        ("o = LogSoftmax(a)", 11),
        ("o = ReduceL2<axes=[1]>(a)", 13),
        ("t = Sigmoid(a) o = Mul(a, t)", 13),
    ],
)
def test_layers_are_written_back(nodes, opset, tmp_path):
    x = {"x": sample((1, 3, 4, 4), u8)}
    constants = {"s": 0.03, "z": u8(120), "scales": [1.0, 1.0, 2.0, 2.0], "w": sample((3, 2, 2, 2), i8)}
    model = build(f"a = DQ(x, s, z) {nodes} y = Q(o, s, z)", x, constants, opset=opset)
    assert_same(run_peer(saved(model, tmp_path / "lowered.onnx", x), x), run(model, x), 1)


def deeply_nested(depth):
    return (
        branches(
            "c", deeply_nested(depth - 1).replace("y =", f"y{depth} =", 1) + f" r{depth} = Neg(y{depth})", "e = Neg(x)"
        )
        if depth
        else "y = Neg(x)"
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('y = Resize<mode="area">(x, , four)', "mode is 'area'"),
        ('y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, , four)', "tf_crop_and_resize"),
        ("y = Resize(x, , two)", "scales or sizes, with 4 entries"),
        ("n = Neg(four) y = Resize(x, , n)", "scale of -1"),
        ("y = Resize(x, , huge)", "scale of 1e"),
        ("y = ConvTranspose<group=3>(x, x)", "do not fit"),
        ("y = ConvTranspose<pads=[9,9,9,9]>(x, x)", "cannot give"),
        ("y = ConvTranspose<strides=[100,100]>(x, x)", "product of its strides"),
        ("y = BatchNormalization(x, four, two, two, two)", "a number for each channel"),
        ("y = BatchNormalization<training_mode=1>(x, two, two, two, two)", "training_mode"),
        ("y = GroupNormalization<num_groups=3>(x, two, two)", "do not make 3 groups"),
        ("y = LSTM(x, x, x)", "do not fit hidden_size"),
        ("y = GRU(cube, cube, cube)", r"input 1 has shape \[1,2,2\]; expected \[1,6,2\]"),
        ("y = GridSample(x, x)", "exint supports"),
        ("y = RotaryEmbedding(cube, cube, cube)", "fit num_heads"),
        ("y = RotaryEmbedding<num_heads=1>(cube, cube, cube)", "its angles have shape"),
        ("y = LRN(x)", "a size of 1"),
        ("y = LpNormalization<p=3>(x)", "p of 1 or 2"),
        ("y = GatherND(x, nine)", "index 9 is out of range"),
        ("y = GatherND<batch_dims=1>(x, nine)", "do not fit"),
        ("y = GatherElements(x, nine)", "do not fit"),
        ("y = ScatterND(x, nine, x)", "updates has shape"),
        ('y = ScatterElements<reduction="mean">(two, nine, two)', "reduction is 'mean'"),
        ("y, i = TopK(x, nine)", "k is 9"),
        ("y = CumSum(x, nine)", "axis"),
        ("y = Trilu(two)", "two axes or more"),
        ("y = OneHot(nine, nine, four)", "two values"),
        ("y = NonMaxSuppression(x, x)", "do not fit"),
        *(
            (f'y = Einsum<equation="{e}">(x, four)', "does not fit")
            for e in ("abc,d", "abcd,a", "abcd,e->f", "abcd", "a..d,e")
        ),
        (branches("x", "a = Neg(x)", "b = Neg(x)"), "of type bool"),
        (branches("c", "a = Neg(x)", "b = Shape(x)"), "float32 and int64"),
        (branches("c", "a = Neg(y)", "b = Neg(x)"), "cycle"),
        (branches("c", "a = Neg(nothing)", "b = Neg(x)"), "no tensor named"),
        pytest.param(deeply_nested(25), "nested more than 24", id="deep"),
    ],
)
def test_faults_name_the_node(nodes, message):
    x = {"x": sample((2, 2, 3, 3))}
    constants = {"two": [1.0] * 2, "four": [1.0] * 4, "huge": [1e30] * 4, "nine": [9], "c": np.array(True)}
    constants["cube"] = sample((1, 2, 2))
    with pytest.raises(exint.Error, match=message) as caught:
        run(build(nodes, x, constants), x)
    assert " 'y': " in str(caught.value)
