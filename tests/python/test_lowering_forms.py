"""The forms that quantizers write reach the integer kernels, and faulty ones are refused by name."""

import importlib.util

import numpy as np
import onnx
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample
from saved import operators, run_peer_exactly, saved

i8, u8, f32 = np.int8, np.uint8, np.float32
int4, uint4 = (onnx.helper.tensor_dtype_to_np_dtype(code) for code in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4))

# Scales are powers of two, so that float arithmetic is exact and the peer's results must be matched bit for bit.
CONSTANTS = {
    "s": 2.0**-4,
    "sw": 2.0**-7,
    "sb": 2.0**-11,
    "s4": f32([1 / 4, 1 / 8, 1 / 16, 1 / 32]),
    "s8": f32([1 / 64, 1 / 128] * 4),
    "zu": u8(120),
    "zi": i8(0),
    "z16": np.int16(5),
    "zu16": np.uint16(30000),
    "z4": i8([0] * 4),
    "z4i": i8([-128, 0, 127, -30]),
    "z4u": u8([100, 128, 3, 200]),
    "w": sample((4, 4, 3, 3), i8),
    "wf": np.round(sample((4, 4, 3, 3)) * 32) / 128,
    "wd": sample((4, 1, 3, 3), i8),
    "wd8": sample((8, 1, 3, 3), i8),
    "w4": (sample((4, 4, 3, 3), i8) // 16).astype(int4),
    "m": sample((6, 4), i8),
    "m4": (sample((6, 4), u8) // 16).astype(uint4),
    "w16": sample((4, 4, 3, 3), np.int16) * 3,
    "m16": sample((6, 4), np.uint16) * 20 + 20000,
    "fine4": 2 ** -f32([12, 13, 14, 15]),
    "zm4": u8([8, 0, 15, 7]).astype(uint4),
    "b": sample((4,), np.int32),
    "b8": sample((4,), i8),
    "bf": f32([0.5, -1.25, 3, 0]),
    "gamma": f32([2, -0.5, 0, -1]),
    "var": f32([4, 1, 16, 0.25]),
    "each": f32([2, -0.5, 4, 1]).reshape(4, 1, 1),
    "zero": 0.0,
    "six": 6.0,
    "flat": [0, -1],
    "big": sample((120, 4), i8),
}
CONSTANTS["w"][1, 0, 0, 0] = -128  # which has no negative
PAIR = "q = Q(x, s, zu) a = DQ(q, s, zu) "
NORMALIZE = "n = BatchNormalization<epsilon=0.0>(o, gamma, bf, bf, var) "

# name: (nodes, the steps that compute)
FORMS = {
    "pairs on inputs only, with a float bias": (
        PAIR + "v = Q(wf, sw, zi) k = DQ(v, sw, zi) o = Conv(a, k, bf) r = Relu(o) t = Q(r, s, zu) d = DQ(t, s, zu)"
        " e = Conv<pads=[1,1,1,1]>(d, k, bf) p = Add(e, d) y = Relu(p)",
        ["Quantize", "Conv", "Dequantize", "Conv"],
    ),
    "Relu and pooling between a pair and a product": (
        PAIR + "r = Relu(a) p = MaxPool<kernel_shape=[2,2]>(r) k = DQ(w, sw) y = Conv(p, k)",
        ["Quantize", "MaxPool", "Conv"],
    ),
    "an int8 bias": (PAIR + "k = DQ(w, sw) c = DQ(b8, s) o = Conv(a, k, c) y = Q(o, s, zu)", ["Quantize", "Conv"]),
    "BatchNormalization, with factors of either sign and of 0": (
        PAIR + "k = DQ(w, sw) c = DQ(b, sb) o = Conv(a, k, c) " + NORMALIZE + "r = Relu(n) y = Q(r, s, zu)",
        ["Quantize", "Conv"],
    ),
    "BatchNormalization after 4-bit weights": (
        PAIR + "k = DQ<axis=0>(w4, s4) o = Conv(a, k) " + NORMALIZE + "y = Q(n, s, zu)",
        ["Quantize", "Conv"],
    ),
    "BatchNormalization after Gemm": (
        PAIR + "f = Reshape(a, flat) k = DQ(big, sw) o = Gemm<beta=2.0>(f, k, bf) " + NORMALIZE + "y = Q(n, s, zu)",
        ["Quantize", "Gemm"],
    ),
    "a fused training graph's Div and Add before BatchNormalization": (
        PAIR + "k = DQ(w, sw) c = Conv(a, k) d = Div(c, each) o = Add(d, each) " + NORMALIZE + "y = Q(n, s, zu)",
        ["Quantize", "Conv"],
    ),
    "scales by channel around a depthwise Conv": (
        PAIR + "k = DQ(w, sw) o = Conv(a, k) r = Clip(o, zero, six) p = Q(r, s4, z4) d = DQ(p, s4, z4) v = DQ(wd, sw)"
        " e = Conv<group=4, pads=[1,1,1,1]>(d, v, bf) y = Q<axis=-3>(e, s4, z4)",
        ["Quantize", "Conv", "Conv"],
    ),
    "zero points by channel before a padded depthwise Conv": (
        "q = Q(x, s4, z4u) a = DQ(q, s4, z4u) k = DQ<axis=0>(wd8, s8) o = Conv<group=4, pads=[1,1,1,1]>(a, k)"
        " y = Q(o, s, zu)",
        ["Quantize", "Conv"],
    ),
    "int8 codes with zero points by channel, into and out of a depthwise Conv": (
        "q = Q(x, s4, z4i) a = DQ(q, s4, z4i) k = DQ(wd, sw) o = Conv<group=4, pads=[1,1,1,1]>(a, k) y = Q(o, s4, z4i)",
        ["Quantize", "Conv", "Quantize"],
    ),
    "int16 activations": (
        "q = Q(x, sw, z16) a = DQ(q, sw, z16) k = DQ<axis=0>(w, s4) o = Conv<pads=[1,1,1,1]>(a, k) r = Relu(o)"
        " y = Q(r, s, z16)",
        ["Quantize", "Conv"],
    ),
    "uint16 activations and uint4 weights by channel": (
        "q = Q(x, sw, zu16) a = DQ(q, sw, zu16) k = DQ(m4, s4, zm4) o = MatMul(a, k) y = Q(o, s, zu16)",
        ["Quantize", "MatMul"],
    ),
    "int16 weights by channel": (
        PAIR + "k = DQ<axis=0>(w16, fine4) c = DQ(b, sb) o = Conv<pads=[1,1,1,1]>(a, k, c) r = Relu(o) y = Q(r, s, zu)",
        ["Quantize", "Conv", "Conv", "Quantize"],
    ),
    "uint16 weights": (
        PAIR + "k = DQ(m16, sb, zu16) y = MatMul(a, k)",
        ["Quantize", "MatMul", "MatMul"],
    ),
    "int16 activations around a depthwise Conv": (
        "q = Q(x, sw, z16) a = DQ(q, sw, z16) k = DQ(wd, sw) o = Conv<group=4, pads=[1,1,1,1]>(a, k) y = Q(o, sw, z16)",
        ["Quantize", "Conv"],
    ),
    "int4 weights": (PAIR + "k = DQ(w4, s) o = Conv(a, k) y = Q(o, s, zu)", ["Quantize", "Conv"]),
    "pairs in com.microsoft": (
        "q = com.microsoft.Q(x, sw, z16) a = com.microsoft.DQ(q, sw, z16) k = com.microsoft.DQ(m, sw, zi)"
        " o = MatMul(a, k) y = com.microsoft.Q(o, s, z16)",
        ["Quantize", "MatMul"],
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_form(name, tmp_path):
    nodes, steps = FORMS[name]
    inputs = {"x": sample((2, 4, 5, 6))}
    model = build(nodes, inputs, CONSTANTS)
    want = run_peer(model, inputs)
    session = load(model, strict=True)
    assert_same(session.run(None, inputs), want)
    if steps:
        assert [step.op for step in session.steps(inputs) if step.op != "Copy" and step.algorithm != "flip"] == steps
    file = saved(model, tmp_path / "lowered.onnx", inputs)
    assert "BatchNormalization" not in operators(file)
    assert_same(run_peer_exactly(file, inputs), want)


def test_batch_normalization_joins_a_float_conv():
    inputs = {"x": np.round(sample((2, 4, 5, 6)))}
    model = build("o = Conv(x, wf, bf) " + NORMALIZE + "y = Relu(n)", inputs, CONSTANTS)
    assert_same(run(model, inputs), run_peer(model, inputs))
    assert [step.op for step in load(model).steps(inputs) if step.op != "Copy"] == ["Conv"]


def test_the_cases_that_other_engines_get_wrong(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("cases", shared / "cases.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    class ThroughFile:
        @staticmethod
        def InferenceSession(model):
            exint.InferenceSession(model).save(tmp_path / "case.onnx")
            onnx.checker.check_model(tmp_path / "case.onnx", full_check=True)
            return exint.InferenceSession(tmp_path / "case.onnx")

    faults = {case.rule: case.fault(exint) or case.fault(ThroughFile) for case in module.CASES}
    assert {rule: fault for rule, fault in faults.items() if fault} == {}


BAD = {"nan": np.nan, "inf": np.inf, "hole": f32([1, 1, np.inf, 1]), "s3": f32([1, 1, 1]), "z3": u8([0, 0, 0])}


@pytest.mark.parametrize("options", [{}, {"lowering": False}, {"all_integer": True, "integer_io": True}])
@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("q = Q(x, s, zu) bad = DQ(q, nan, zu) y = Abs(bad)", "a scale is nan"),
        ("bad = Q(x, inf, zu) y = Abs(bad)", "a scale is inf"),
        (PAIR + "bad = DQ<axis=0>(w, hole) y = Conv(a, bad)", "a scale is inf"),
        (PAIR + "bad = QLinearConv(q, s, zu, w, sw, zi, inf, zu) y = Abs(bad)", "a scale is inf"),
        (PAIR + "bad = DQ<axis=0>(w, s3) y = Conv(a, bad)", "scales have shape \\[3\\]"),
        (PAIR + "k = DQ(w, sw) o = Conv(a, k) r = Relu(o) bad = Q(r, s3, z3) y = Abs(bad)", "scales have shape"),
        (PAIR + "bad = DQ(q, s3, z3) k = DQ(wd, sw) y = Conv<group=4>(bad, k)", "scales have shape"),
        (PAIR + "bad = DQ(q, s3, z3) y = Transpose(bad)", "scales have shape"),
        ("bad = Q(x, s4, z3) y = Abs(bad)", "4 scales but 3 zero points"),
        ("bad = Q<axis=4>(x, s4, z4) y = Abs(bad)", "axis"),
        (PAIR + "bad = DQ<axis=-5>(w, s4) y = Conv(a, bad)", "axis"),
        ("bad = Q<block_size=-2>(x, s, zu) y = Abs(bad)", "block_size is -2"),
        ("bad = Q<precision=11>(x, s, zu) y = Abs(bad)", "precision"),
        ("bad = Q<output_dtype=23>(x, s) y = DQ(bad, s)", "data type 23"),
    ],
)
def test_faulty_quantization_names_its_node(nodes, message, options):
    inputs = {"x": sample((2, 4, 5, 6))}
    with pytest.raises(exint.Error, match=f"'bad'.*{message}"):
        session = load(build(nodes, inputs, CONSTANTS | BAD), **options)
        dtype = session.get_inputs()[0].type[len("tensor(") : -1].replace("float", "float32")
        session.run(None, {"x": inputs["x"].astype(dtype)})


@pytest.mark.parametrize(
    ("op", "format_name"),
    [("qonnx.custom_op.general.Quant", "QONNX"), ("onnx.brevitas.BipolarQuant", "QONNX"),
     ("com.amd.quark.ExtendedQuantizeLinear", "Quark"), ("com.amd.quark.BFPQuantizeDequantize", "Quark")],
)  # fmt: skip
def test_vendors_formats_are_refused_by_name(op, format_name):
    with pytest.raises(exint.Error, match=f"{op}; this is .*{format_name}"):
        load(build(f"y = {op}(x, s)", {"x": f32([1])}, CONSTANTS))
