"""Seeded random graphs: wherever the quantizer puts its codes, the model must mean what it meant."""

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from floats import images, initializer, parse, sqnr
from graphs import run_peer

# Each keeps the shape [1,4,6,6]. @ starts a name of its own.
FORMS = [
    *["@ = Conv<pads=[1,1,1,1]>({a}, square, bias)", "@ = Conv({a}, point)", "@ = MatMul({a}, matrix)"] * 2,
    "@ = Conv<pads=[1,1,1,1], group=4>({a}, depthwise)",
    "@ = Relu({a})",
    "@ = Clip({a}, low, high)",
    "@ = Tanh({a})",
    "@ = PRelu({a}, slopes)",
    "@ = Add({a}, {b})",
    "@ = Sub({a}, slopes)",
    "@s = Sigmoid({b}) @ = Mul({a}, @s)",
    "@s = Softmax({b}) @ = MatMul(@s, {a})",
    "@ = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>({a})",
    "@p = GlobalAveragePool({a}) @ = Add({b}, @p)",
    "@ = Transpose<perm=[0,1,3,2]>({a})",
    "@j = Concat<axis=1>({a}, {b}) @ = Conv(@j, narrowing)",
    "@l, @r = Split<axis=1>({a}) @ = Concat<axis=1>(@r, @l)",
    "@j = Concat<axis=1>({a}, {b}) @l, @ = Split<axis=1>(@j)",
    "@s = Shape({b}) @ = Reshape({a}, @s)",
]
WAYS = [{}, {"activations": "int8"}, {"activations": "int16"}, {"min_sqnr": 42}, {"scheme": "dynamic"}]


def random_model(random):
    values, nodes = ["x", "v"], ["[first] v = Conv(x, point)"]
    for index in range(10):
        a, b = values[-min(random.geometric(0.7), len(values))], random.choice(values)
        nodes.append(random.choice(FORMS).format(a=a, b=b).replace("@", f"v{index}"))
        values.append(f"v{index}")
    return parse(
        f"(float[1,4,6,6] x) => (float[1,4,6,6] y, float[1,4,6,6] {random.choice(values[1:])})",
        " ".join([*nodes, "[last] y = Conv(v9, point)"]),
        square=(4, 4, 3, 3),
        point=(4, 4, 1, 1),
        depthwise=(4, 1, 3, 3),
        narrowing=(4, 8, 1, 1),
        bias=(4,),
        matrix=(6, 6),
        slopes=(4, 1, 1),
        low=-1.0,
        high=2.0,
    )


@pytest.mark.filterwarnings("ignore:.*(very different ranges|is 0 in every sample)")
@pytest.mark.parametrize("seed", range(60))
def test_random_graph(tmp_path, seed):
    model, feeds, path = random_model(np.random.default_rng(seed)), images(4, shape=(1, 4, 6, 6)), tmp_path / "q.onnx"
    options = WAYS[seed % len(WAYS)] | {"exclude": ["last"] * (seed % 3 == 0)}
    report = exint.quantize(model.SerializeToString(), path, feeds, threads=1, **options)
    onnx.checker.check_model(path, full_check=True)
    assert report.sqnr > options.get("min_sqnr", 20)
    for right, found in zip(run_peer(model, feeds[0]), run_peer(onnx.load(path), feeds[0]), strict=True):
        assert np.array_equal(right, found) or sqnr(right, found) > 20
    assert len(onnxruntime.InferenceSession(path).run(None, feeds[0])) == 2
    if report.quantized_layers:
        comparison = exint.compare(model.SerializeToString(), path, feeds, threads=1)
        assert comparison.sqnr == pytest.approx(report.sqnr, abs=0.01)
        assert comparison.unmatched_tensors == 0 and comparison.layers[0].own_sqnr > 25


@pytest.mark.filterwarnings("ignore:.*(very different ranges|is 0 in every sample)")
@pytest.mark.parametrize("seed", range(20))
def test_random_graph_with_uneven_channels(tmp_path, seed):
    """In 16 bits, so that a factor in the wrong place cannot hide among the errors of rounding."""
    model, feeds, path = random_model(np.random.default_rng(seed)), images(64, shape=(1, 4, 6, 6)), tmp_path / "q.onnx"
    sizes = np.float32([1, 0.1, 0.3, 0.05]).reshape(4, 1, 1)
    for name in "point", "square":
        weights = onnx.numpy_helper.to_array(initializer(model, name)) * sizes[..., None] / sizes
        initializer(model, name).CopyFrom(onnx.numpy_helper.from_array(weights, name))
    unshare_weights(model)
    feeds = [{"x": feed["x"] * sizes} for feed in feeds]
    plain, report = (
        exint.quantize(model.SerializeToString(), path, feeds, threads=1, activations="int16", equalize=equalize)
        for equalize in (False, True)
    )
    onnx.checker.check_model(path, full_check=True)
    assert report.sqnr > min(plain.sqnr - 1, 30)
    comparison = exint.compare(model.SerializeToString(), path, feeds[:1], threads=1)
    assert comparison.unmatched_tensors == 0 and comparison.layers[0].own_sqnr > 20


def unshare_weights(model):
    for index, conv in enumerate(n for n in model.graph.node if n.op_type == "Conv"):
        own = model.graph.initializer.add()
        own.CopyFrom(initializer(model, conv.input[1]))
        own.name = conv.input[1] = f"weights{index}"
