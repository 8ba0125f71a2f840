"""Each kind of step that runs on the GPU, and real networks: nothing is left to the CPU, and no bit differs."""

import numpy as np
import pytest

import exint
from gpus import IS_MODEL, needs_gpu
from graphs import assert_same, build, load, sample

pytestmark = needs_gpu

CONSTANTS = {
    "s": 0.05,
    "z": np.int8(-3),
    "fine": 1 / 256,
    "three": 3.0,
    "power": 0.75,
    "gain": sample((8, 1, 1)),
    "each": sample((8,), seed=1),
    "spread": np.abs(sample((8,), seed=2)),
    "row": sample((33,)),
    "w": sample((8, 8, 1, 1)),
    "larger": np.float32([1, 1, 2, 1.5]),
    "smaller": np.float32([1, 1, 0.4, 0.7]),
    "pixels": [2, 3],
    "last": [-1],
}
CODES = "q = Q(x, s, z) d = DQ(q, s, z) "


def assert_runs_on_the_device(cpu, gpu, inputs):
    """Gives the steps."""
    steps = gpu.steps(inputs)
    assert [step.op for step in steps if step.device != "cuda"] == []
    for got, want in zip(gpu.run(None, inputs), cpu.run(None, inputs), strict=True):
        assert_same([got], [want])
        if want.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])
    return steps


def check(nodes, inputs, constants=CONSTANTS, **options):
    model = build(nodes, inputs, constants, **options)
    return assert_runs_on_the_device(load(model), load(model, device="cuda"), inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Softmax(x)",
        "y = Softmax<axis=1>(x)",
        CODES + "p = Softmax(d) y = Q(p, fine, z)",
        "y = LayerNormalization(x, row, row)",
        "y = InstanceNormalization(x, each, spread)",
        "y = GroupNormalization<num_groups=2>(x, each, spread)",
        "y = BatchNormalization(x, each, each, each, spread)",
        "y = LRN<size=3>(x)",
        "y = ReduceMean(x, pixels)",
        "y = ReduceMax(x, last)",
        "y = ReduceL2(x, last)",
        'c = Conv(x, w) y = Resize<mode="nearest">(c, "", larger)',
        'y = Resize<mode="linear">(x, "", larger)',
        'c = Conv(x, w) y = Resize<mode="cubic", antialias=1>(c, "", smaller)',
        CODES + 'r = Resize<mode="nearest">(d, "", larger) y = Q(r, s, z)',
        CODES + 'r = Resize<mode="linear">(d, "", larger) y = Q(r, s, z)',
        CODES + "p = PRelu(d, gain) y = Q(p, s, z)",
        "c = Conv(x, w) y = PRelu(c, gain)",
        "y = Selu(x)",
        "y = HardSigmoid<alpha=0.3, beta=0.4>(x)",
        "a = Abs(x) y = Pow(a, power)",
        "h = Cast<to=10>(x) y = Mul(h, h)",
        "q = Q(x, s) y = Cast<to=1>(q)",
        "y = Transpose<perm=[3,0,2,1]>(x)",
    ],
)
def test_steps(nodes):
    check(nodes, {"x": sample((2, 8, 9, 33))})


def test_a_depthwise_layer_with_zero_points_by_channel():
    constants = CONSTANTS | {
        "scales": np.linspace(0.02, 0.05, 8, dtype=np.float32),
        "zeros": np.arange(100, 140, 5, dtype=np.uint8),
        "codes": np.arange(-36, 36, dtype=np.int8).reshape(8, 1, 3, 3),
    }
    nodes = "q = Q(x, scales, zeros) d = DQ(q, scales, zeros) k = DQ(codes, fine) "
    nodes += "c = Conv<group=8, pads=[1,1,1,1]>(d, k) y = Q(c, s, z)"
    inputs = {"x": sample((1, 8, 9, 9))}
    model = build(nodes, inputs, constants)
    gpu = load(model, device="cuda")
    assert [(step.is_integer, step.device) for step in gpu.steps(inputs) if step.is_product] == [(True, "cuda")]
    assert_same(gpu.run(None, inputs), load(model).run(None, inputs))


def test_a_normalization_gives_its_moments():
    nodes = "y, mean, inverse = LayerNormalization(x, row)"
    check(nodes, {"x": sample((5, 33))}, outputs=("y", "mean", "inverse"))


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Sigmoid(x) y = Mul(x, a)",
        "y = Gelu(x)",
        "a = LeakyRelu<alpha=0.2>(x) b = Mul(a, gain) c = Sub(three, x) d = Tanh(c) y = Max(b, d)",
    ],
)
def test_formulas_are_fused_as_on_the_cpu(nodes):
    inputs = {"x": sample((2, 8, 33, 33))}
    on_cpu = load(build(nodes, inputs, CONSTANTS)).steps(inputs)
    assert [step.algorithm for step in check(nodes, inputs)] == [step.algorithm for step in on_cpu] == ["formula"]


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("product", "shape"),
    [
        ("MatMulInteger", (33, 20)),
        ("ConvInteger<pads=[1,2,0,1], strides=[2,1]>", (20, 8, 3, 3)),
        ("ConvInteger<pads=[2,2,2,2], dilations=[2,2], group=8>", (8, 1, 3, 3)),
    ],
)
def test_dynamically_quantized_products(product, shape, weight_type):
    bias = sample((20,) if len(shape) == 2 else (shape[0], 1, 1))
    constants = {"w": sample(shape, weight_type), "wz": weight_type(7), "ws": 0.013, "bias": bias}
    sums = f"q, s, z = DynamicQuantizeLinear(x) sums = {product}(q, w, z, wz) "
    scaled = "f = Cast<to=1>(sums) both = Mul(s, ws) m = Mul(f, both) a = Add(m, bias) y = Relu(a)"
    inputs = {"x": sample((2, 8, 9, 33)) + 1}
    check(sums, inputs, constants, outputs=("sums",))
    steps = check(sums + scaled, inputs, constants)
    assert [step.outputs.split("[")[0] for step in steps if step.is_product] == ["float32"]


def test_attention():
    inputs = {name: sample((2, 3, 21, 16), seed=i) for i, name in enumerate("qkv")} | {"mask": sample((2, 1, 1, 21))}
    nodes = """t = Transpose<perm=[0,1,3,2]>(k) a = MatMul(q, t) b = Div(a, three) c = Add(b, mask)
               p = Softmax(c) y = MatMul(p, v)"""
    assert "fused" in [step.algorithm for step in check(nodes, inputs)]


slow = pytest.mark.skipif(IS_MODEL, reason="it takes the host model of a GPU too long")


@pytest.mark.parametrize(
    "name",
    [
        "quantized/mobilenetv2-12-int8",
        "quantized/mobilenet_v2_1.0_224_int8_per_tensor",
        "quantized/minifasnet_dynamic_int8",
        "quantized/qcdq_mlp",
        "float/mnist-8",
        pytest.param("quantized/ssd_mobilenet_v2_300_ort_qdq", marks=slow),
        pytest.param("quantized/yunet_2023mar_int8bq", marks=slow),
        pytest.param("float/minifasnet", marks=slow),
        pytest.param("float/yolox_nano", marks=slow),
    ],
)
def test_real_networks(models, name):
    cpu, gpu = (exint.InferenceSession(models / f"{name}.onnx", device=device) for device in ("cpu", "cuda"))
    (declared,) = cpu.get_inputs()
    inputs = {declared.name: sample((1, *declared.shape[1:]), np.uint8 if "uint8" in declared.type else np.float32)}
    assert_runs_on_the_device(cpu, gpu, inputs)
