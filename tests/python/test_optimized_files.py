"""Operators that ONNX Runtime's optimizer and quantizer write, against ONNX Runtime."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample
from saved import saved

i8, u8, i32, f32 = np.int8, np.uint8, np.int32, np.float32
CODING = {"s": 0.02, "z": u8(120), "sy": 2.0}


@pytest.fixture
def check(tmp_path):
    def compare(nodes, inputs, constants, tolerance=1e-5, **options):
        model = build(nodes, inputs, constants, **options)
        want = run_peer(model, inputs)
        assert np.ptp(want[0]) > 0
        for lowering in (True, False):
            assert_same(run(model, inputs, lowering=lowering), want, tolerance)
        saved(model, tmp_path / "lowered.onnx", inputs)
        return model

    return compare


@pytest.mark.parametrize("operands", ["x, w", "x, w, b, x"])
@pytest.mark.parametrize(
    "activation",
    [
        '"Relu"',
        '"Tanh"',
        '"Clip", activation_params=[-1.0, 6.0]',
        '"LeakyRelu", activation_params=[0.3]',
        '"HardSigmoid", activation_params=[0.1, 0.4]',
    ],
)
def test_fused_conv(activation, operands, check):
    nodes = f"y = com.microsoft.FusedConv<pads=[1,1,1,1], activation={activation}>({operands})"
    check(nodes, {"x": sample((1, 3, 5, 4))}, {"w": sample((3, 3, 3, 3)) / 4, "b": sample((3,))})


@pytest.mark.parametrize("activation", ['"Relu"', '"HardSigmoid", activation_alpha=0.1, activation_beta=0.3'])
def test_fused_gemm(activation, check):
    nodes = f"y = com.microsoft.FusedGemm<transB=1, alpha=0.5, activation={activation}>(x, w, b)"
    check(nodes, {"x": sample((4, 6))}, {"w": sample((3, 6)), "b": sample((3,))})


def test_channels_may_be_last(check):
    x = {"x": sample((2, 6, 7, 4), u8)}
    nodes = """c = com.microsoft.QLinearConv<channels_last=1, pads=[1,0,1,0]>(x, s, z, w, s, z, sy, z)
               y = com.microsoft.NhwcMaxPool<kernel_shape=[2,3], strides=[2,1]>(c)"""
    model = check(nodes, x, CODING | {"w": sample((5, 4, 3, 2), u8)}, 1)
    load(model, strict=True).run(None, x)


@pytest.mark.parametrize("shape", [(1, 1, 5), (2, 1, 5)])
def test_each_matrix_may_have_scales_for_its_columns(shape, check):
    constants = {"w": sample((shape[0], 8, 5), u8), "sw": abs(sample(shape)) / 9, "zw": sample(shape, u8)}
    check("y = QLinearMatMul(x, s, z, w, sw, zw, sy, z)", {"x": sample((2, 3, 8), u8)}, CODING | constants, 1)


@pytest.mark.parametrize("shape", [(), (1,), (3, 1)])
def test_a_gemms_bias_is_broadcast_before_it_is_scaled(shape, check):
    constants = {"w": sample((8, 5), u8), "sw": abs(sample((5,))), "zw": sample((5,), u8), "b": sample(shape, i32)}
    check("y = com.microsoft.QGemm(x, s, z, w, sw, zw, b)", {"x": sample((3, 8), u8)}, CODING | constants, 1e-4)


@pytest.mark.parametrize(("scales", "zeros"), [(f32([0.1, 0.2, 0.3]), u8(9)), (f32(0.1), u8([9, 9, 9]))])
def test_a_convs_scales_and_zero_points_may_differ_in_number(scales, zeros, check):
    constants = CODING | {"w": sample((3, 2, 2), u8), "sw": scales, "zw": zeros}
    check("y = QLinearConv(x, s, z, w, sw, zw, sy, z)", {"x": sample((1, 2, 9), u8)}, constants, 1)


@pytest.mark.parametrize("positions", [np.array([2]), np.array([[0, 3, 1], [6, 5, 4]])])
@pytest.mark.parametrize(
    ("shape", "attributes", "pairs"),
    [
        ((2, 2, 3, 8), "interleaved=1", 4),
        ((2, 3, 16), "interleaved=0", 4),
        ((2, 3, 16), "num_heads=2, rotary_embedding_dim=4", 2),
    ],
)
def test_rotary_embedding(shape, attributes, pairs, positions, check):
    angles = sample((7, pairs))
    nodes = f"y = com.microsoft.RotaryEmbedding<{attributes}>(x, p, c, s)"
    check(nodes, {"x": sample(shape), "p": positions}, {"c": np.cos(angles), "s": np.sin(angles)})


@pytest.mark.parametrize("form", [0, 1])
def test_bnb4(form, check):
    nodes = f"y = com.microsoft.MatMulBnb4<K=21, N=5, block_size=16, quant_type={form}>(x, w, s)"
    check(nodes, {"x": np.eye(21, dtype=f32)}, {"w": sample((53,), u8), "s": sample((7,))}, 1e-6)


@pytest.mark.parametrize("segments", [False, True])
def test_quantized_embedding(segments, check):
    ids = sample((2, 3), u8).astype(i32)
    inputs = {"x": ids % 9, "parts": ids % 2, "mask": i32([[1, 1, 0], [1, 1, 1]])}
    shapes = {"words": (9, 8), "places": (5, 8), "kinds": (2, 8), "g": (8,), "b": (8,)}
    parts, kinds, s, z = ("parts", "kinds", "s", "z") if segments else [""] * 4
    nodes = f"""y, lengths = com.microsoft.QEmbedLayerNormalization<epsilon=0.001>(
        x, {parts}, words, places, {kinds}, g, b, mask, s, sy, {s}, s, sy, z, z, {z}, z, z)"""
    constants = CODING | {name: sample(shape, u8, len(name)) for name, shape in shapes.items()}
    check(nodes, inputs, constants, 1e-4, outputs=("y", "lengths"))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('FusedConv<activation="Softmax">(x, x)', "activation 'Softmax'"),
        ("MatMulBnb4<K=4, N=2, block_size=16>(x, z, s)", "do not fit"),
        ("MatMulBnb4<K=4, N=2, block_size=0>(x, z, s)", "positive"),
        ("MatMulBnb4<K=4, N=2, block_size=16>(x, x, s)", "constant weights"),
        ("NhwcMaxPool(x)", "kernel_shape"),
    ],
)
def test_faults_name_the_node(nodes, message):
    with pytest.raises(exint.Error, match=f"'y'.*{message}"):
        load(build(f"y = com.microsoft.{nodes}", {"x": sample((1, 1, 4))}, CODING))
