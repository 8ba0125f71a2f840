"""float16 and bfloat16 graphs: they fuse like float32 ones, and keep the rounding after each of the file's nodes."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from graphs import assert_same, build, run, sample, step_names

HALVES = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
ROWS = (2, 40, 256)  # large enough for formulas


def half_model(half, nodes, inputs, constants, outputs=("y",)):
    """Its inputs and outputs are float32, and a Cast lies behind each. HALF in `nodes` is the type's number."""
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(half))
    before = " ".join(f"{name} = Cast<to={to}>({name}_in)" for name in inputs)
    after = " ".join(f"{name}_out = Cast<to=1>({name})" for name in outputs)
    feeds = {f"{name}_in": array for name, array in inputs.items()}
    constants = {k: np.asarray(v).astype(half) if np.asarray(v).dtype.kind == "f" else v for k, v in constants.items()}
    text = f"{before} {nodes.replace('HALF', str(to))} {after}"
    return build(text, feeds, constants, outputs=[f"{name}_out" for name in outputs]), feeds


def check(half, nodes, inputs, constants, outputs=("y",)):
    """Without lowering, every tensor is stored in 16 bits. Returns the steps that compute."""
    model, feeds = half_model(half, nodes, inputs, constants, outputs)
    assert_same(run(model, feeds), run(model, feeds, lowering=False))
    return [op for op in step_names(model, feeds) if op != "Copy"]


@HALVES
def test_each_node_rounds(half):
    x = sample(ROWS)
    model, feeds = half_model(half, "a = Mul(x, c) b = Add(a, x) y = Div(b, c)", {"x": x}, {"c": 0.3})
    x, c = x.astype(half), half(0.3)
    assert_same(run(model, feeds), [((x * c + x) / c).astype(np.float32)])


@HALVES
def test_a_spelt_out_gelu_is_one_step(half):
    nodes = "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
    assert check(half, nodes, {"x": sample(ROWS)}, {"root": 2**0.5, "one": 1.0, "half": 0.5}) == ["Mul"]


@HALVES
@pytest.mark.parametrize("scale_shape", [(256,), (40, 1)])
@pytest.mark.parametrize("division", ["n = Div(d, r)", "i = Reciprocal(r) n = Mul(d, i)"])
def test_a_spelt_out_normalization_keeps_its_roundings(half, division, scale_shape):
    nodes = f"""m = ReduceMean(x, last) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, last) e = Add(v, epsilon)
                r = Sqrt(e) {division} g = Mul(n, scale) y = Add(g, bias)"""
    constants = {"last": [-1], "two": 2.0, "epsilon": 1e-3, "scale": sample(scale_shape), "bias": sample((256,))}
    steps = check(half, nodes, {"x": sample(ROWS)}, constants)
    assert steps[:2] == ["Cast", "LayerNormalization"]
    assert len(steps) == 2 or scale_shape != (256,)


@HALVES
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Conv<pads=[1,1,1,1]>(x, w, b) c = Relu(a) d = Conv<pads=[1,1,1,1]>(c, w) e = Add(d, c) y = Relu(e)",
        "a = Conv(x, w) c = BatchNormalization(a, b, b, b, positive) y = HardSwish(c)",
        "a = MaxPool<kernel_shape=[2,2]>(x) c = Neg(a) d = Concat<axis=1>(a, c) y = GlobalAveragePool(d)",
        "a = MatMul(x, square) c = Add(a, row) y = Softmax(c)",
        "a = Transpose(x) c = Sigmoid(a) d = Greater(a, c) y = Where(d, a, c)",
        "a = Tanh(x) c = Cast<to=1>(a) d = Exp(c) e = Cast<to=HALF>(d) y = Mul(e, a)",
        "a = Exp(x) c = CumSum(a, axis) d = Sqrt(c) y = Sum(d, a, x)",
        "a = Cast<to=10>(x) c = Sin(a) d = Cast<to=16>(c) e = Cos(d) y = Cast<to=HALF>(e)",
        "y = LayerNormalization(x, row, row)",
        "s = MatMul(x, x) t = Mul(s, third) u = Add(t, row) p = Softmax(u) y = MatMul(p, x)",
    ],
)
def test_lowering_changes_no_bit(half, nodes):
    constants = {"w": sample((8, 8, 3, 3)) / 8, "b": sample((8,)), "positive": sample((8,)) ** 2, "axis": 1}
    constants |= {"square": sample((48, 48)), "row": sample((48,)), "third": 1 / 3}
    check(half, nodes, {"x": sample((1, 8, 48, 48))}, constants)


@HALVES
def test_tensors_between_nodes_are_not_converted(half):
    nodes = "a = MatMul(x, w) b = Add(a, bias) c = Transpose<perm=[1,0,2]>(b) d = Tanh(c) y = MatMul(d, w)"
    steps = check(half, nodes, {"x": sample(ROWS)}, {"w": sample((256, 256)) / 16, "bias": sample((256,))})
    assert steps.count("Cast") == 1


def test_a_table_is_not_widened_for_a_gather():
    inputs = {"i": np.array([3, 1])}
    model = build("a = Gather(table, i) y = Tanh(a)", inputs, {"table": sample((4096, 256), np.float16)})
    assert_same(run(model, inputs, memory_limit=3 << 20), run(model, inputs, lowering=False))


@HALVES
@pytest.mark.parametrize("math", ["exact", "fast"])
@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("Conv<pads=[1,1,1,1]>", (21, 32, 3, 3)),
        ("Conv<group=32>", (32, 1, 3, 3)),
        ("Conv<group=4>", (12, 8, 1, 2)),
        ("MatMul", (19, 37)),
        ("MatMul", (32, 19, 5)),
        ("MatMul", (19,)),
        ("com.microsoft.FusedMatMul<transB=1>", (37, 19)),
    ],
)
def test_weights_are_packed_from_16_bits(half, math, node, shape):
    x, w = sample((1, 32, 19, 19)).astype(half).astype(np.float32), sample(shape).astype(half).astype(np.float32)
    model, feeds = half_model(half, f"y = {node}(x, w)", {"x": x}, {"w": w})
    (in_float,) = run(build(f"y = {node}(x, w)", {"x": x}, {"w": w}), {"x": x}, math=math)
    assert_same(run(model, feeds, math=math), [in_float.astype(half).astype(np.float32)])


def test_a_model_keeps_no_widened_copy_of_its_weights():
    inputs = {"x": sample((1, 1024), np.float16)}
    model = build("y = MatMul(x, w)", inputs, {"w": sample((1024, 1024), np.float16) / 32})
    assert_same(run(model, inputs, memory_limit=7 << 20), run(model, inputs))  # 2 MiB in the file, and 4 packed
