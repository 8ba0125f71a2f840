"""The quantizer finds products wherever they lie, and however they are spelt."""

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from floats import images, parse, sqnr
from graphs import load, run, run_peer, sample
from nested import choice, loop

LEAST_SQNR = {"static": 28, "dynamic": 30, "8bit": 30, "4bit": 15}
schemes = pytest.mark.parametrize("scheme", LEAST_SQNR)


def model_of(signature, nodes, **constants):
    model = parse(signature, nodes, **constants)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def rank_of(count, kind="float"):
    return f"{kind}[{','.join('?' * count)}]" if count else kind


def flat(outputs):
    return np.concatenate([output.ravel() for output in outputs]).astype(np.float64)


@pytest.fixture
def check(tmp_path):
    """No weights are left in float, and both engines come close to the float model. Returns the file and the report."""

    def check(model, feeds, scheme, *, in_integers=True):
        report = exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", feeds, scheme=scheme)
        quantized = onnx.load(tmp_path / "q.onnx")
        onnx.checker.check_model(quantized, full_check=True)
        assert report.quantized_layers == report.layers > 0
        assert integer_bits(quantized) >= 3.9 * largest_weights(model)
        for feed in feeds[:2]:
            want = run_peer(model, feed)
            for got in run(quantized, feed), run_peer(quantized, feed):
                assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
                assert want[0].size < 8 or LEAST_SQNR[scheme] < sqnr(flat(want), flat(got)) < 70
        onnxruntime.InferenceSession(quantized.SerializeToString()).run(None, feeds[0])
        assert LEAST_SQNR[scheme] < report.sqnr < 70
        if in_integers and scheme in ("static", "dynamic"):
            load(quantized, strict=True).run(None, feeds[0])
        return quantized, report

    return check


def largest_weights(model):
    return max((np.prod(t.dims) for t in model.graph.initializer), default=0)


def integer_bits(model):
    kinds = onnx.TensorProto
    codes = (t for t in model.graph.initializer if t.data_type in (kinds.INT8, kinds.UINT8, kinds.UINT4, kinds.INT4))
    return sum(8 * len(t.raw_data) for t in codes)


@schemes
@pytest.mark.parametrize(
    ("nodes", "x", "w"),
    [
        ("MatMul(w, x)", (32, 5), (24, 32)),
        ("MatMul(w, x)", (2, 3, 32, 5), (24, 32)),
        ("MatMul(w, x)", (32,), (24, 32)),
        ("MatMul(w, x)", (2, 32, 9), (32,)),
        ("MatMul(w, x)", (2, 1, 32, 5), (3, 24, 32)),
        ("MatMul(w, x)", (32,), (3, 24, 32)),
        ("MatMul(x, w)", (4, 6, 32), (32,)),
        ("MatMul(x, w)", (32,), (32,)),
        ("MatMul(x, w)", (2, 3, 5, 32), (3, 32, 24)),
        ("MatMul(x, w)", (2, 4, 5, 32), (2, 1, 32, 24)),
        ("MatMul(x, w)", (5, 32), (1, 32, 24)),
        ("MatMul(x, w)", (32,), (2, 2, 32, 24)),
        ("Gemm<transB=1, alpha=0.5, beta=2.0>(w, x, column)", (5, 32), (24, 32)),
        ("Gemm<transA=1, alpha=0.5, beta=2.0>(x, w, row)", (32, 5), (32, 24)),
        ("Gemm(x, w, x)", (5, 32), (32, 32)),
        ("com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, w)", (2, 5, 32), (24, 32)),
        ("com.microsoft.FusedMatMul<transA=1>(x, w)", (2, 32, 5), (32, 24)),
        ('com.microsoft.FusedGemm<activation="Relu">(x, w, row)', (5, 32), (32, 24)),
        ('com.microsoft.FusedConv<activation="Relu">(x, w, row)', (1, 4, 6, 6), (24, 4, 3, 3)),
        ('Einsum<equation="bsd,dhk->bhsk">(x, w)', (2, 5, 32), (32, 3, 8)),
        ('Einsum<equation="hkd,bshk->bsd">(w, x)', (2, 5, 4, 8), (4, 8, 24)),
        ('Einsum<equation="...d, ed -> ...e">(x, w)', (2, 5, 32), (24, 32)),
        ('Einsum<equation="bed,edf->bef">(x, w)', (5, 3, 32), (3, 32, 8)),
        ("Conv<pads=[1,1,1,1,1,1]>(x, w, row)", (1, 4, 4, 5, 5), (24, 4, 3, 3, 3)),
    ],
    ids=str,
)
def test_spellings_of_a_product(check, tmp_path, scheme, nodes, x, w):
    feeds, constants = images(16, shape=x), {"w": w, "row": (24,), "column": (24, 1)}
    rank = run_peer(model_of(f"({rank_of(len(x))} x) => (y)", f"y = {nodes}", **constants), feeds[0])[0].ndim
    model = model_of(f"({rank_of(len(x))} x) => ({rank_of(rank)} y)", f"y = {nodes}", **constants)
    assert check(model, feeds, scheme)[1].warnings == []
    assert exint.compare(model.SerializeToString(), tmp_path / "q.onnx", feeds[:1]).unmatched_tensors == 0


@schemes
@pytest.mark.parametrize(
    ("nodes", "x", "w", "takes"),
    [
        ("ConvTranspose<strides=[2,2,2]>(x, w)", (1, 4, 3, 3, 3), (4, 6, 2, 2, 2), {"static"}),
        ("MatMul(x, w)", (300, 2, 8), (300, 8, 4), {"static"}),
        ('Einsum<equation="abc,cd">(x, w)', (2, 5, 32), (32, 24), set()),
        ("com.microsoft.FusedMatMul<transBatchA=1>(x, w)", (5, 2, 32), (2, 32, 24), set()),
    ],
    ids=str,
)
def test_other_products_get_int8_weights_and_a_note(check, scheme, nodes, x, w, takes):
    model = model_of(f"({rank_of(len(x))} x) => ({rank_of(len(x))} y)", f"[odd] y = {nodes}", w=w)
    notes = check(model, images(8, shape=x), scheme, in_integers=scheme in takes)[1].notes
    assert any("stored as int8" in note and "'odd'" in note for note in notes) == (scheme not in takes)


@schemes
@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize(("direction", "ways"), [("forward", 1), ("bidirectional", 2)])
def test_recurrent_layers(check, scheme, operator, gates, direction, ways):
    model = model_of(
        "(float[5,2,24] x) => (float[5,?,2,16] y)",
        f'y = {operator}<hidden_size=16, direction="{direction}">(x, w, r, b)',
        w=sample((ways, 16 * gates, 24)) / 16,
        r=sample((ways, 16 * gates, 16)) / 16,
        b=(ways, 32 * gates),
    )
    quantized, _ = check(model, images(4, shape=(5, 2, 24)), scheme, in_integers=operator == "LSTM")
    is_dynamic = operator == "LSTM" and scheme in ("static", "dynamic")
    assert quantized.graph.node[-1].op_type == ("DynamicQuantizeLSTM" if is_dynamic else operator)


@schemes
@pytest.mark.parametrize("mask", ["ends", "ones", "both"])
def test_attention_that_onnx_runtime_has_fused(check, scheme, mask):
    masks = {"ends": [7, 5], "ones": [[1] * 7, [1] * 5 + [0] * 2], "both": [7, 6, 0, 1]}
    model = model_of(
        f"(float[b,5,32] x, int32[{ {'ends': 'b', 'ones': 'b,7', 'both': 'c'}[mask] }] mask, float[2,b,4,2,8] past)"
        " => (float[b,5,32] y, float[2,b,4,7,8] present)",
        "y, present = com.microsoft.Attention<num_heads=4, unidirectional=1>(x, w, bias, mask, past)",
        w=(32, 96),
        bias=(96,),
    )
    feeds = [f | {"mask": np.int32(masks[mask]), "past": sample((2, 2, 4, 2, 8))} for f in images(8, shape=(2, 5, 32))]
    quantized, _ = check(model, feeds, scheme, in_integers=False)
    assert ("MultiHeadAttention" in {n.op_type for n in quantized.graph.node}) == (mask != "both")


@schemes
def test_group_query_attention_is_written_again(check, scheme):
    model = model_of(
        "(float[1,5,32] x) => (float[1,5,32] y, float[1,2,5,16] k, float[1,2,5,16] v)",
        """all = MatMul(x, w)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2, scale=0.2, do_rotary=1,
            rotary_interleaved=1, local_window_size=3>(all, , , , , lengths, total, cos, sin)""",
        w=(32, 96),
        lengths=np.int32([4]),
        total=np.int32(5),
        cos=np.cos(sample((5, 8))),
        sin=np.sin(sample((5, 8))),
    )
    check(model, images(8, shape=(1, 5, 32)), scheme, in_integers=False)


@schemes
def test_float16(check, tmp_path, scheme):
    model = model_of(
        "(float16[1,3,8,8] x) => (float16[1,10] y)",
        """a = Conv(x, w) s = Shape(a) z = ConstantOfShape<value=float16[1]{15360}>(s) b = Add(a, z)
        c = Cast<to=1>(b) d = Tanh(c) e = Cast<to=10>(d) f = Flatten(e) y = MatMul(f, v)""",
        w=(sample((8, 3, 3, 3)) / 16).astype(np.float16),
        v=sample((288, 10), np.float16),
    )
    feeds = [{"x": feed["x"].astype(np.float16)} for feed in images(16, shape=(1, 3, 8, 8))]
    assert check(model, feeds, scheme)[1].layers == 2
    comparison = exint.compare(model.SerializeToString(), tmp_path / "q.onnx", feeds[:1])
    assert comparison.unmatched_tensors == 0
    assert len(comparison.layers) >= 2


@schemes
def test_local_functions(check, scheme):
    model = model_of("(float[4,32] x) => (float[4,32] y)", "a = own.Layer(x, w) y = own.Layer(a, w)", w=(32, 32))
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    text = '<domain: "own", opset_import: ["": 17]> Layer (p, q) => (r) { s = MatMul(p, q) r = Relu(s) }'
    model.functions.append(onnx.parser.parse_function(text))
    assert check(model, images(16, shape=(4, 32)), scheme)[1].layers == 2


def branches():
    first = "[first] a = Conv(h, w) b = Relu(a) [inner] c = Conv(b, w)", "float[1,8,?,?] c"
    second = "big = Mul(h, hundred) [second] d = Conv(big, w)", "float[1,8,?,?] d"
    nodes = f"h = Conv(x, w) {choice('y', 'flag', first, second)}"
    return model_of("(float[1,8,9,9] x, bool flag) => (float[1,8,?,?] y)", nodes, w=(8, 8, 3, 3), hundred=100.0)


def flagged(flags):
    return [feed | {"flag": np.array(flag)} for feed, flag in zip(images(99, shape=(1, 8, 9, 9)), flags, strict=False)]


@schemes
def test_branches(check, scheme):
    assert check(branches(), flagged([True, False] * 8), scheme)[1].warnings == []


@schemes
def test_a_comparison_has_the_layers_of_each_branch_that_a_sample_takes(tmp_path, scheme):
    def layers(flags):
        comparison = exint.compare(model, tmp_path / "q.onnx", flagged(flags), html=tmp_path / "page.html")
        assert comparison.unmatched_tensors == 0
        assert all(25 < layer.own_sqnr < 70 for layer in comparison.layers)
        return {layer.name: layer for layer in comparison.layers}

    model = branches().SerializeToString()
    exint.quantize(model, tmp_path / "q.onnx", flagged([True, False] * 8), scheme=scheme, equalize=scheme != "static")
    assert {"first", "inner", "second"} & set(layers([False])) == {"second"}
    both = layers([False, True, False])
    assert {"first", "inner", "second"} <= set(both)
    assert both["inner"].own_sqnr > both["inner"].total_sqnr + 1


def test_a_branch_that_no_sample_takes_reads_floats(check):
    with pytest.warns(UserWarning, match="1 product.s. stay float, as no sample has run their branch.*Conv 'second'"):
        quantized, _ = check(branches(), flagged([True] * 16), "static")
    unseen = flagged([False])[0]
    assert sqnr(run(branches(), unseen)[0], run(quantized, unseen)[0]) > 30


def growing(turns):
    """The state doubles its length and its size in each turn, so the range must come from all turns."""
    body = "a = MatMul(h, w) b = Concat<axis=0>(a, h) g = Add(b, b) more = Identity(go)"
    nodes = loop("y", "turns, , x", "float[?,32] h", "bool more, float[?,32] g", body)
    orthogonal = np.linalg.qr(sample((32, 32)))[0]
    return model_of("(float[2,32] x) => (float[?,32] y)", nodes, w=orthogonal, turns=turns)


@schemes
def test_loops(check, scheme):
    check(growing(2), images(16, shape=(2, 32)), scheme)


@schemes
def test_weights_that_a_loop_carries_into_a_branch(check, scheme):
    inner = choice("g", "odd", ("t = Transpose(w) a = MatMul(h, t)", "float[2,32] a"), ("b = Neg(h)", "float[2,32] b"))
    body = f"odd = Equal(i, one) {inner} same = Identity(w) more = Identity(go)"
    carried, results = "float[2,32] h, float[32,32] w", "bool more, float[2,32] g, float[32,32] same"
    nodes = loop("y, unused", "three, , x, weights", carried, results, body)
    model = model_of("(float[2,32] x) => (float[2,32] y)", nodes, weights=(32, 32), three=3, one=1)
    assert check(model, images(16, shape=(2, 32)), scheme)[1].quantized_bytes < model.ByteSize() * 0.75


@schemes
@pytest.mark.parametrize(
    "nodes",
    [
        "w = Gather(stack, chosen) y = MatMul(x, w)",
        """y = Scan<num_scan_inputs=1, body = b (float[2,64] h, float[64,64] w) => (float[2,64] g) {
            p = MatMul(h, w) g = Add(h, p)}>(x, stack)""",
    ],
    ids=["Gather", "Scan"],
)
def test_weights_that_are_picked_from_a_stack(check, scheme, nodes):
    signature = "(float[2,64] x, int32 chosen) => (float[2,64] y)"
    feeds = [feed | {"chosen": np.array(i % 8 - 4, np.int32)} for i, feed in enumerate(images(16, shape=(2, 64)))]
    check(model_of(signature, nodes, stack=sample((4, 64, 64)) / 64), feeds, scheme, in_integers=False)


def test_calibration_sees_every_turn(tmp_path):
    """Only the middle turn of three has large values."""
    body = "size = Gather(sizes, i) a = Mul(x, size) [fc] b = MatMul(a, w) more = Identity(go)"
    nodes = loop("y", "three, ", "", "bool more, float[1,4] b", body)
    model = model_of("(float[1,4] x) => (float[3,1,4] y)", nodes, w=(4, 4), three=3, sizes=[1.0, 255.0, 2.0])
    exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", np.ones((1, 1, 4), np.float32), ranges="minmax")
    feed = {"x": np.ones((1, 4), np.float32)}
    assert sqnr(run(model, feed)[0], run(onnx.load(tmp_path / "q.onnx"), feed)[0]) > 35


@pytest.mark.parametrize(
    ("signature", "nodes", "words"),
    [
        ("(double[2,4] x) => (double[2,2] y)", "y = Gemm<transB=1>(x, x)", "they are float64"),
        ("(float[1,1,4,4] x) => (float[1,1,1,1] y)", "y = Conv(x, x)", "their weights are computed"),
        ("(float[4,4] x) => (float[4,4] y)", "y = MatMul(x, x)", "neither factor is a constant"),
        ("(float[4,4] x) => (float[4,4] y)", "y = Relu(x)", "no convolution, matrix product or recurrent layer"),
    ],
)
def test_why_there_is_nothing_to_quantize(tmp_path, signature, nodes, words):
    with pytest.raises(exint.Error, match=f"nothing to quantize: .*{words}"):
        exint.quantize(model_of(signature, nodes).SerializeToString(), tmp_path / "q.onnx", scheme="dynamic")


NESTED = """
<ir_version: 10, opset_import: ["": 20, "local": 1]>
main (float[4,16] x, bool flag) => (float[4,16] y) {
    [conv1] a = MatMul(x, w0)
    ["conv1/dw"] b = Gemm<transB=1>(w1, a)
    t = Transpose(b)
    [call] c = local.Layer(t, w2)
    [choice] d = If(flag) <
        then_branch = taken () => (float[4,16] p) { p = MatMul(c, w3) },
        else_branch = other () => (float[4,16] q) {
            [inner] r = Loop(turns, flag_on, c) <
                body = once (int64 i, bool on, float[4,16] s) => (bool go, float[4,16] u) {
                    go = Identity(on) u = MatMul(s, w4)
                }>
            q = MatMul(r, w5)
        }>
    ["/head/fc"] y = Einsum<equation="ab,bc->ac">(d, w6)
}
<domain: "local", opset_import: ["": 20]>
Layer (x, w) => (y) { [fc] a = MatMul(x, w) y = Relu(a) }
"""


@pytest.mark.parametrize("scheme", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("name", "floats"),
    [
        ("conv1", {0}),
        ("call", {2}),
        ("call/fc", {2}),
        ("choice", {3, 4, 5}),
        ("If", {3, 4, 5}),
        ("inner", {4}),
        ("/head", {6}),
        ("MatMul", {0, 2, 3, 4, 5}),
        ("Gemm", {1}),
        ("Einsum", {6}),
    ],
)
def test_exclude_means_the_nodes_of_the_file(tmp_path, scheme, name, floats):
    model, weights = onnx.parser.parse_model(NESTED), np.float32(np.random.default_rng(0).normal(size=(7, 16, 16)) / 4)
    constants = {f"w{i}": w for i, w in enumerate(weights)} | {"turns": np.int64(2), "flag_on": np.array(True)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, key) for key, value in constants.items())
    feeds = [feed | {"flag": np.array(i % 2 == 0)} for i, feed in enumerate(images(4, shape=(4, 16)))]
    exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", feeds, scheme=scheme, exclude=[name])
    stored = (tmp_path / "q.onnx").read_bytes()
    assert {i for i, w in enumerate(weights) if w.tobytes() in stored or w.T.tobytes() in stored} == floats
