"""The dynamic scheme's scale for each row or image, and the steps that such a file becomes."""

import numpy as np
import onnx
import pytest

import exint
from floats import cnn, images, initializer, linear, parse, sqnr
from graphs import load, run, run_peer, step_names


@pytest.fixture
def quantize(tmp_path):
    def dynamic(model, **options):
        exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", scheme="dynamic", **options)
        onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
        return onnx.load(tmp_path / "q.onnx")

    return dynamic


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def layer(op, shape, weights, before="Identity"):
    axes = ",".join("?" * len(shape))
    is_conv = op.startswith("Conv")
    nodes = f"a = {before}(x) " + (f"y = {op}(a, w, b)" if is_conv else f"p = {op}(a, w) y = Add(p, b)")
    return parse(f"(float[{axes}] x) => (float[{axes}] y)", nodes, w=weights, b=(weights[0 if is_conv else 1],))


LAYERS = [
    ("MatMul", (5, 70), (70, 130)),
    ("MatMul", (3, 7, 9), (9, 5)),
    ("MatMul", (3, 66_000), (66_000, 12)),
    ("Conv<pads=[1,1]>", (3, 8, 21), (70, 8, 3)),
    ("Conv<pads=[1,1,1,1]>", (3, 32, 14, 14), (64, 32, 3, 3)),
    ("Conv<pads=[1,1,1,1], group=24>", (3, 24, 9, 9), (24, 1, 3, 3)),
    ("Conv<group=8>", (3, 32, 6, 6), (32, 4, 3, 3)),
    ("Conv<pads=[1,1,1,1,1,1]>", (3, 4, 3, 5, 5), (6, 4, 3, 3, 3)),
]


@pytest.mark.parametrize("before", ["Identity", "Relu"])
@pytest.mark.parametrize(("op", "shape", "weights"), LAYERS)
def test_a_row_has_the_bits_of_the_nodes_whatever_its_batch(quantize, op, shape, weights, before):
    model, x = layer(op, shape, weights, before), normal(*shape)
    x[0] *= 1e4
    x[2] = 0
    quantized = quantize(model)
    steps = step_names(quantized, {"x": x})
    assert steps.count("QuantizeRows") == 1
    assert not {"ReduceMax", "Div", "Mul", "Add"} & set(steps)
    y = run(quantized, {"x": x})[0]
    np.testing.assert_array_equal(y, run_peer(quantized, {"x": x})[0])
    np.testing.assert_array_equal(y[1:2], run(quantized, {"x": x[1:2]}, threads=3)[0])
    assert sqnr(run(model, {"x": x})[0][1], y[1]) > 35
    assert run(quantized, {"x": x[:0]})[0].shape == (0, *y.shape[1:])


@pytest.mark.parametrize("before", ["Identity", "Relu"])
def test_what_is_not_finite_spoils_its_own_row_alone(quantize, before):
    quantized, x = quantize(layer("MatMul", (5, 40), (40, 8), before)), normal(5, 40)
    x[1:4, 7] = np.nan, np.inf, -np.inf
    x[4] *= 1e-42
    y = run(quantized, {"x": x})[0]
    assert np.isfinite(y).any(axis=1).tolist() == [True, False, False, before == "Relu", True]
    np.testing.assert_array_equal(y, run(quantized, {"x": x}, lowering=False)[0])


def test_one_scale_for_the_whole_input_is_an_option(quantize):
    model, x = linear(normal(8, 64)), normal(2, 64) * np.float32([[1e3], [1]])
    quantized = quantize(model, per_tensor_activations=True)
    assert step_names(quantized, {"x": x}) == ["DynamicQuantizeLinear", "MatMulInteger"]
    assert sqnr(run(model, {"x": x})[0][1], run(quantized, {"x": x})[0][1]) < 10


@pytest.mark.parametrize(
    ("nodes", "zero"),
    [
        ("a = Tanh(x)", 128),
        ("r = Relu(x) a = Transpose(r)", 0),
        ("a = Clip(x, half, one)", 0),
        ("m = Neg(one) a = Clip(x, m, one)", 128),
        ("r = Relu(x) m = Neg(one) a = Mul(r, m)", 128),
        ("r = Relu(x) a = Concat<axis=0>(r, x)", 128),
        ("s = Sigmoid(x) a = Mul(s, x)", 32),
        ("d = Mul(x, half) e = Erf(d) g = Add(e, one) m = Mul(x, g) a = Mul(m, half)", 32),
        ("s = Sigmoid(x) m = Mul(s, x) t = Tanh(x) a = Mul(m, t)", 128),
        ("h = HardSwish(x) t = Tanh(x) s = Sigmoid(t) a = Mul(h, s)", 32),
    ],
)
def test_the_zero_point_follows_the_sign_of_the_input(quantize, nodes, zero):
    numbers = {name: value for name, value in {"half": 0.5, "one": 1.0}.items() if name in nodes}
    model = parse("(float[32,32] x) => (float[?,8] y)", f"{nodes} y = MatMul(a, w)", w=(32, 8), **numbers)
    quantized, feed = quantize(model), {"x": 2 * normal(32, 32)}
    product = next(node for node in quantized.graph.node if node.op_type == "MatMulInteger")
    assert onnx.numpy_helper.to_array(initializer(quantized, product.input[2])) == zero
    assert sqnr(run(model, feed)[0], run(quantized, feed)[0]) > 35


def test_nodes_that_only_look_alike_keep_their_meaning(quantize):
    feed = {"x": normal(6, 6)}
    for op, other in ("ReduceMax", np.int64([0])), ("ReduceMin", np.int64([-2])), ("Max", np.float32(0.5)):
        quantized = quantize(linear(normal(6, 6)))
        tensor = initializer(quantized, next(n for n in quantized.graph.node if n.op_type == op).input[1])
        tensor.CopyFrom(onnx.numpy_helper.from_array(other, tensor.name))
        assert "QuantizeRows" not in step_names(quantized, feed)
        np.testing.assert_array_equal(run(quantized, feed)[0], run_peer(quantized, feed)[0])


def test_compare_finds_each_layer(quantize):
    report = exint.compare(cnn().SerializeToString(), quantize(cnn()).SerializeToString(), images(3))
    assert {layer.name for layer in report.layers} == {"stem", "depthwise", "pointwise", "side", "classify"}
    assert min(layer.own_sqnr for layer in report.layers) > 30


def test_the_last_position_alone_goes_through_a_head(quantize):
    signature = "(float[1,n,8] x, float[1,past_sequence_length,8] past) => (float[1,n,50000] y, float[1,t,8] present)"
    quantized = quantize(parse(signature, "present = Concat<axis=1>(past, x) y = MatMul(x, w)", w=(8, 50_000)))
    session, x = load(quantized, memory_limit=30 << 20), normal(1, 2000, 8)
    last = session.advance(session.create_state(), {"x": x}, last_only=True)[0]
    np.testing.assert_array_equal(last, session.run(None, {"x": x[:, -1:], "past": x[:, :0]})[0])
