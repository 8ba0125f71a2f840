"""Each operator against ONNX Runtime or NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx.numpy_helper import to_array
from onnx.reference import ReferenceEvaluator

from graphs import assert_same, build, load, run, run_peer, sample

i8, u8, i16, u16, i32, i64, f16, f32, f64 = map(np.dtype, ["i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4", "f8"])


def check(nodes, inputs, constants=None, tolerance=0, reference=run_peer, **options):
    """With the constants as constants, and again with everything an input or everything a constant."""
    model = build(nodes, inputs, constants, **options)
    want = reference(model, inputs)
    assert_same(run(model, inputs), want, tolerance)
    assert_same(run(model, inputs, lowering=False), want, tolerance)
    everything = {**inputs, **{t.name: to_array(t) for t in model.graph.initializer}}
    assert_same(run(build(nodes, {}, everything, **options), {}), want, tolerance)
    if all(array.dtype.kind != "V" for array in everything.values()):
        assert_same(run(build(nodes, everything, **options), everything), want, tolerance)


def run_reference(model, inputs):
    return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, inputs)]


MOVEMENT = [
    ("y = Identity(x)", {}),
    ("y = Dropout(x)", {}),
    ("y = Reshape(x, s)", {"s": [0, -1, 2]}),
    ("t = Transpose<perm=[0,2,3,1]>(x) y = Reshape(t, s)", {"s": [2, -1, 2, 2]}),
    ("t = Transpose<perm=[0,2,1,3]>(x) y = Flatten<axis=-3>(t)", {}),
    ("y = Flatten<axis=4>(x)", {}),
    ("y = Transpose(x)", {}),
    ("u = Unsqueeze(x, a) y = Squeeze(u, b)", {"a": [-1, 1], "b": [1]}),
    ("u = Unsqueeze(x, a) y = Squeeze(u)", {"a": [0]}),
    ("y = Slice(x, a, b, c, d)", {"a": [-1, 1], "b": [-(2**63), 2**63 - 1], "c": [3, -3], "d": [-2, 2]}),
    ("y = Slice(x, a, b)", {"a": [0, 3], "b": [1, 1]}),
    ("a, y, b = Split<axis=2, num_outputs=3>(x)", {}),
    ("a, y = Split<axis=-1>(x, s)", {"s": [3, 5]}),
    ("y = Expand(x, s)", {"s": [3, 1, 1, 1, 1]}),
    ("y = Tile(x, s)", {"s": [2, 1, 3, 2]}),
    ("y = Gather<axis=2>(x, i)", {"i": [[0, -1], [5, 2]]}),
    ("y = Gather<axis=1>(x, i)", {"i": np.int32(-2)}),
    ("t = Transpose<perm=[0,2,1,3]>(x) r = Reshape(t, s) y = Concat<axis=-2>(x, r, x)", {"s": [2, 4, 6, 8]}),
    ("y = Pad(x, p)", {"p": [0, 1, 2, 0, 1, 0, 3, 20]}),
    ("y = Pad(x, p, , a)", {"p": [1, 2, 3, 4], "a": [-1, 0]}),
    *[(f'y = Pad<mode="{m}">(x, p)', {"p": [0, 1, 2, 3, 1, 3, 0, 5]}) for m in ("edge", "reflect", "wrap")],
    *[(f'y = DepthToSpace<blocksize=2, mode="{m}">(x)', {}) for m in ("DCR", "CRD")],
    ("y = SpaceToDepth<blocksize=2>(x)", {}),
    ("y = Shape<start=1, end=-1>(x)", {}),
    ("y = Size(x)", {}),
    ("s = Shape(x) y = ConstantOfShape<value=int32[1] {7}>(s)", {}),
]


@pytest.mark.parametrize("dtype", [i8, f16, f32, i64])
@pytest.mark.parametrize(("nodes", "constants"), MOVEMENT)
def test_data_movement(nodes, constants, dtype):
    check(nodes, {"x": sample((2, 4, 6, 8), dtype)}, constants, reference=run_reference)


def test_negative_pads_crop():
    check("y = Pad(x, p, v)", {"x": sample((4, 6))}, {"p": [-1, 2, 3, -4], "v": 2.5})


@pytest.mark.parametrize("dtype", [u8, f16, f32, f64])
@pytest.mark.parametrize("shape", [(3, 37, 70), (17, 16, 3), (2, 130, 129), (1, 9000, 2)])
def test_every_transposition(shape, dtype):
    x = sample(shape, dtype)
    for perm in itertools.permutations(range(3)):
        model = build(f"y = Transpose<perm={list(perm)}>(x)", {"x": x})
        assert_same(run(model, {"x": x}, threads=2), [x.transpose(perm)])


@pytest.mark.parametrize("width", [1, 2, 3, 5, 8, 15, 17, 33, 64, 65])
def test_short_rows(width):
    x = sample((7, width), u8)
    assert_same(run(build("y = Concat<axis=1>(x, x)", {"x": x}), {"x": x}), [np.hstack([x, x])])


UNARY = [
    "Abs",
    "Neg",
    "Sign",
    "Ceil",
    "Floor",
    "Round",
    "Reciprocal",
    "Sqrt",
    "Exp",
    "Sigmoid",
    "Tanh",
    "Relu",
    "HardSwish",
    "HardSigmoid",
    "LeakyRelu",
    "HardSigmoid<alpha=0.3,beta=0.4>",
    "LeakyRelu<alpha=0.3>",
    "Softmax",
    "Softmax<axis=0>",
]


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    x = sample((3, 37))
    x[0, :6] = [0.5, 1.5, -2.5, 0, 80, -80]
    check(f"y = {op}(x)", {"x": x}, tolerance=1e-6)


def test_exp_is_within_two_ulps_over_its_whole_range():
    x = np.concatenate([np.linspace(-110, 95, 200001), [np.inf, -np.inf, np.nan, 0]]).astype(f32)
    with np.errstate(over="ignore"):
        want = np.exp(x.astype(f64)).astype(f32)
    (got,) = run(build("y = Exp(x)", {"x": x}), {"x": x})
    np.testing.assert_allclose(got, want, rtol=2**-22, atol=2e-45)


@pytest.mark.parametrize("dtype", [f32, f64, i32, i64])
@pytest.mark.parametrize(
    "op", ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
)
def test_binary(op, dtype):
    for a, b in [((2, 3, 700), (700,)), ((5, 1, 3), (4, 1)), ((), (2, 600)), ((300, 3), (300, 3)), ((0, 3), (1,))]:
        divisor = sample(b, dtype, seed=1)
        check(f"y = {op}(a, b)", {"a": sample(a, dtype), "b": np.where(divisor == 0, 1, divisor).astype(dtype)})


def test_integers_wrap_and_never_trap():
    a, b = np.array([-(2**63), 7, 100], i64), np.array([-1, 0, 2], i64)
    assert run(build("y = Div(a, b)", {"a": a, "b": b}), {"a": a, "b": b})[0].tolist() == [-(2**63), 0, 50]
    x = sample((300,), i8)
    assert_same(run(build("y = Mul(x, x)", {"x": x}), {"x": x}), [x * x])


@pytest.mark.parametrize("op", ["Min(a, b)", "Max(a, b)", "Clip(s, lo)", "Relu(s)"])
def test_nan_survives_a_clamp(op):
    inputs = {"a": np.array([np.nan, 1], f32), "b": np.array([1, np.nan], f32)}
    assert np.isnan(run(build(f"s = Add(a, b) y = {op}", inputs, {"lo": 0.0}), inputs)[0]).all()


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("y = Clip(x, lo, hi)", {"lo": -1.0, "hi": 0.5}),
        ("y = Clip(x, lo, hi)", {"lo": 1.0, "hi": 0.5}),
        ("y = Clip(x, , hi)", {"hi": 0.5}),
        ("y = PRelu(x, s)", {"s": sample((3, 1))}),
        ("y = Sum(x, s, x)", {"s": sample((3, 1))}),
        ("y = Max(x)", {}),
        ("y = Where(c, x, s)", {"c": sample((3, 1), bool), "s": 2.0}),
        ("p = Less(x, z) q = Not(p) r = Xor(q, c) s = And(r, c) y = Or(s, p)", {"z": 0.0, "c": sample((5,), bool)}),
        ("y = CastLike(x, i)", {"i": np.int8(0)}),
        ("r = Range(a, b, c) y = Add(x, r)", {"a": 2.0, "b": -0.25, "c": -0.5}),
        ("y = Range(a, b, c)", {"a": 10, "b": 3, "c": -3}),
        ("c = Constant<value_floats=[1.0,2.0,3.0,4.0,5.0]>() y = Mul(x, c)", {}),
    ],
)
def test_other_elementwise(nodes, constants):
    check(nodes, {"x": sample((2, 3, 5))}, constants)


TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 12: "u4", 13: "u8"}


@pytest.mark.parametrize("source", TYPES.values())
def test_cast(source):
    x = np.abs(sample((700,), source)) if np.dtype(source).kind == "f" else sample((700,), source)
    for number, target in TYPES.items():
        assert_same(run(build(f"y = Cast<to={number}>(x)", {"x": x}), {"x": x}), [x.astype(target)])


def test_every_half_precision_number():
    halves = np.arange(2**16, dtype=u16).view(f16)
    assert_same(run(build("y = Cast<to=1>(x)", {"x": halves}), {"x": halves}), [halves.astype(f32)])
    x = np.arange(0, 2**32, 2**12, dtype=np.uint64).astype(np.uint32).view(f32)  # holds every tie
    with np.errstate(over="ignore", invalid="ignore"):
        for number, narrow in [(10, f16), (16, ml_dtypes.bfloat16)]:
            model = build(f"h = Cast<to={number}>(x) y = Cast<to=1>(h)", {"x": x})
            assert_same(run(model, {"x": x}), [x.astype(narrow).astype(f32)])


@pytest.mark.parametrize("dtype", [f32, i32])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])
def test_reductions(op, dtype):
    for axes, keep in [([1], 1), ([0, -1], 0), ([2], 0), (np.zeros(0, i64), 1)]:
        check(f"y = {op}<keepdims={keep}>(x, a)", {"x": sample((3, 5, 37), dtype)}, {"a": axes}, tolerance=1e-5)


def test_reducing_nothing():
    x = np.zeros((2, 0), f32)
    for op, want in [("ReduceSum", 0), ("ReduceProd", 1), ("ReduceMax", -np.inf), ("ReduceMin", np.inf)]:
        assert run(build(f"y = {op}(x, a)", {"x": x}, {"a": [1]}), {"x": x})[0].tolist() == [[want]] * 2


@pytest.mark.parametrize("op", ["ArgMax<axis=1>", "ArgMin<axis=-1,keepdims=0>", "ArgMax<select_last_index=1>"])
def test_arg_reductions(op):
    check(f"y = {op}(x)", {"x": np.round(sample((4, 5, 6)))})


WINDOWS = [
    "",
    "strides=[2,1], pads=[1,0,0,2]",
    "dilations=[2,1], pads=[1,1,1,1]",
    'auto_pad="SAME_UPPER", strides=[2,3]',
    'auto_pad="SAME_LOWER", strides=[2,2]',
    'auto_pad="VALID"',
]


def attributes(*parts):
    return f"<{', '.join(filter(None, parts))}>"


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("window", WINDOWS)
def test_conv(window, groups):
    constants = {"w": sample((12, 6 // groups, 2, 3)), "b": sample((12,))}
    nodes = f"y = Conv{attributes(window, f'group={groups}')}(x, w, b)"
    check(nodes, {"x": sample((2, 6, 9, 8))}, constants, tolerance=1e-4)


@pytest.mark.parametrize(
    "window", [*WINDOWS, "ceil_mode=1, strides=[2,2]", "ceil_mode=1, strides=[3,3], pads=[1,1,1,1]"]
)
@pytest.mark.parametrize("op", [("MaxPool", ""), ("AveragePool", ""), ("AveragePool", "count_include_pad=1")])
def test_pooling(op, window):
    check(f"y = {op[0]}{attributes('kernel_shape=[2,3]', op[1], window)}(x)", {"x": sample((2, 5, 9, 8))}, {}, 1e-6)


def test_one_dimensional_and_global_windows():
    x = {"x": sample((2, 4, 11))}
    check("y = Conv<pads=[2,1], strides=[2]>(x, w)", x, {"w": sample((3, 4, 3))}, tolerance=1e-4)
    check("y = MaxPool<kernel_shape=[3]>(x)", {"x": sample((2, 4, 11), i8)})
    check("y = GlobalMaxPool(x)", x)
    check("y = GlobalAveragePool(x)", {"x": sample((2, 3, 4, 5, 6))}, tolerance=1e-6)


MATRICES = [((5, 7), (7, 3)), ((7,), (7,)), ((2, 5, 7), (7,)), ((7,), (2, 7, 3)), ((2, 1, 5, 7), (3, 7, 20)),
            ((2, 5, 7), (1, 1, 7, 3)), ((0, 7), (7, 3)), ((5, 0), (0, 3))]  # fmt: skip


@pytest.mark.parametrize(("a", "b"), MATRICES)
def test_matmul(a, b):
    check("y = MatMul(a, b)", {"a": sample(a)}, {"b": sample(b, seed=1)}, 1e-4, run_reference)


@pytest.mark.parametrize("c", [(), (3,), (1, 3), (5, 1), (5, 3)])
@pytest.mark.parametrize(("ta", "tb"), [(0, 0), (1, 0), (0, 1)])
def test_gemm(ta, tb, c):
    constants = {"b": sample((3, 7) if tb else (7, 3)), "c": sample(c)}
    nodes = f"y = Gemm<transA={ta}, transB={tb}, alpha=0.5, beta=-2.0>(a, b, c)"
    check(nodes, {"a": sample((7, 5) if ta else (5, 7))}, constants, tolerance=1e-4)


@pytest.mark.parametrize(("x_type", "w_type"), list(itertools.product([u8, i8], repeat=2)))
def test_integer_products(x_type, w_type):
    for za, zb in [((), ()), ((5,), (3,)), ((2, 5, 1), (1,))]:
        a, b, za, zb = sample((2, 5, 70), x_type), sample((70, 3), w_type), sample(za, x_type), sample(zb, w_type)
        want = (a.astype(i32) - (za[:, None] if za.ndim == 1 else za)) @ (b.astype(i32) - zb)
        constants = {"b": b, "za": za, "zb": zb}
        check("y = MatMulInteger(a, b, za, zb)", {"a": a}, constants, reference=lambda *_, y=want: [y])
    constants = {"w": sample((6, 2, 3, 3), w_type), "zx": sample((), x_type), "zw": sample((6,), w_type)}
    nodes = "y = ConvInteger<group=2, pads=[1,1,1,1]>(x, w, zx, zw)"
    check(nodes, {"x": sample((1, 4, 5, 5), x_type)}, constants, reference=run_reference)


def test_a_zero_point_may_change_between_runs():
    a, b = sample((4, 9), u8), sample((9, 3), i8)
    session = load(build("y = MatMulInteger(a, b, z)", {"a": a, "z": np.zeros((), u8)}, {"b": b}))
    for z in (3, 200):
        assert_same(session.run(None, {"a": a, "z": np.array(z, u8)}), [(a.astype(i32) - z) @ b])


@pytest.mark.parametrize("dtype", [u8, i8, u16, i16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("how", "shape"),
    [("", ()), ("", (1,)), ("<axis=1>", (7,)), ("<axis=-1>", (5,)), ("<axis=1, block_size=3>", (2, 3, 5))],
)
def test_quantize_and_dequantize(how, shape, dtype):
    constants = {"s": np.abs(sample(shape)) / 8 + f32.type(0.01), "z": (sample(shape, u8) % 7).astype(dtype)}
    check(f"q = Q{how}(x, s, z) y = DQ{how}(q, s, z)", {"x": sample((2, 7, 5)) * 4}, constants, 0, run_reference)


def test_quantize_without_a_zero_point_and_with_unusual_scales():
    x = {"x": sample((40,)) * 50}
    check("y = Q(x, s)", x, {"s": 0.5})
    check("y = Q<output_dtype=3>(x, s)", x, {"s": 0.5}, reference=run_reference)
    check("q = Q(x, s, z) d = DQ(q, s, z) y = Relu(d)", x, {"s": -0.5, "z": i8.type(3)})
    check("y = DQ(x, s)", {"x": sample((40,), i8)}, {"s": f16.type(0.3)}, reference=run_reference)
    check("y = DQ(x, s)", {"x": np.array([2**31 - 1, -5], i32)}, {"s": 0.5})


QOPERATORS = [
    "QLinearAdd(x, sx, zx, v, sw, zx, sy, zy)",
    "QLinearMul(x, sx, zx, v, sw, zx, big, zy)",
    "QLinearSigmoid(x, sx, zx, small, zy)",
    "QLinearLeakyRelu<alpha=0.2>(x, sx, zx, sy, zy)",
    "QLinearGlobalAveragePool<channels_last=0>(x, sx, zx, sy, zy)",
    "QLinearGlobalAveragePool<channels_last=1>(x, sx, zx, sy, zy)",
    "QLinearAveragePool<kernel_shape=[2,2], pads=[1,0,0,1]>(x, sx, zx, sy, zy)",
    "QLinearAveragePool<kernel_shape=[2,2], channels_last=1>(x, sx, zx, sy, zy)",
    "QLinearSoftmax<axis=-1, opset=13>(x, sx, zx, tiny, zero)",
    "QLinearSoftmax<axis=2, opset=11>(x, sx, zx, tiny, zero)",
    "QLinearConcat<axis=1>(sy, zy, x, sx, zx, x, sw, zy)",
    "QLinearWhere(c, x, sx, zx, v, sw, zx, sy, zy)",
    "QGemm<transB=1, alpha=0.5>(m, sx, zx, m, sw, zx, b, big, zy)",
]


@pytest.mark.parametrize(
    "node",
    [
        *(f"com.microsoft.{node}" for node in QOPERATORS),
        "QLinearConv(x, sx, zx, w, sc, zc, big, zy, b)",
        "QLinearMatMul(x, sx, zx, m, sw, zx, big, zy)",
    ],
)
def test_qoperators(node):
    constants = {"sx": 0.03, "sw": 0.02, "sy": 0.04, "big": 0.2, "small": 0.005, "tiny": 1 / 256, "zero": u8.type(0)}
    constants |= {"zx": u8.type(120), "zy": u8.type(100), "v": sample((6,), u8), "c": sample((5, 1), bool)}
    constants |= {"m": sample((6, 6), u8), "w": sample((6, 4, 2, 2), u8), "b": sample((6,), i32)}
    constants |= {"sc": np.linspace(0.01, 0.02, 6, dtype=f32), "zc": np.full(6, 128, u8)}
    check(f"y = {node}", {"x": sample((2, 4, 5, 6), u8)}, constants, tolerance=1)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Clip<min=-1.0, max=0.5>(x)"),
        (7, "y = Clip<max=0.5>(x)"),
        (9, "y = Pad<pads=[0,1,2,1,0,0], value=2.5>(x)"),
        (9, "y = Slice<starts=[1], ends=[-1], axes=[2]>(x)"),
        (11, "a, y = Split<axis=1, split=[1,2]>(x)"),
        (11, "u = Unsqueeze<axes=[0,4]>(x) y = Squeeze<axes=[0]>(u)"),
        (11, "y = Softmax(x)"),
        (12, "y = ReduceSum<axes=[0]>(x)"),
        (17, "y = ReduceProd<axes=[1,2], keepdims=0>(x)"),
    ],
)
def test_older_opsets(opset, nodes):
    check(nodes, {"x": sample((2, 3, 5))}, tolerance=1e-5, opset=opset)


def test_int32_sums_wrap_and_are_rounded_once_to_float():
    x = np.array([2**31 - 1, -(2**31), 2**24 + 1, 2**24 + 2, -7, 0, 2**30 + 63, 5, 2**31 - 1, 2**25 + 1, -1], np.int32)
    bias = np.array([[1], [-1]], np.int32)
    check("s = Add(x, b) y = Cast<to=1>(s)", {"x": x}, {"b": bias}, reference=lambda *_: [(x + bias).astype(f32)])
