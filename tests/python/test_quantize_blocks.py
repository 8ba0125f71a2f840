"""The schemes whose weights have a scale for each block."""

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from exint.errors import InvalidError
from floats import linear, parse, results, sqnr
from graphs import load, run, run_peer


@pytest.fixture
def quantize(tmp_path):
    def in_blocks(model, samples=(), scheme="4bit", **options):
        exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", samples, scheme=scheme, **options)
        onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
        return onnx.load(tmp_path / "q.onnx")

    return in_blocks


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def correlated(count, rows, depth, seed=0):
    """Feeds that lie near a space of few dimensions, as a network's activations do."""
    mixed = normal(count, rows, 12, seed=seed) @ normal(12, depth, seed=99)
    return [{"x": x} for x in mixed + 0.2 * normal(count, rows, depth, seed=seed + 50)]


def quality(model, quantized, feeds):
    return sqnr(results(model, feeds), results(quantized, feeds))


def bits_of(quantized):
    products = [node for node in quantized.graph.node if node.op_type == "MatMulNBits"]
    return {node.name: next(a.i for a in node.attribute if a.name == "bits") for node in products}


@pytest.mark.parametrize(("scheme", "least"), [("4bit", 18), ("8bit", 38)])
@pytest.mark.parametrize(
    ("depth", "columns", "block"), [(96, 70, 32), (5, 3, 32), (71, 1, 16), (600, 9, 512), (128, 130, 128)]
)
@pytest.mark.parametrize("op", ["MatMul", "Gemm<transB=1>"])
def test_both_forms_have_the_same_weights_in_both_engines(quantize, scheme, least, depth, columns, block, op):
    shape = (depth, columns) if op == "MatMul" else (columns, depth)
    model = parse(f"(float[n,{depth}] x) => (float[n,{columns}] y)", f"y = {op}(x, w)", w=shape)
    packed, standard = (quantize(model, scheme=scheme, block_size=block, standard_onnx=flag) for flag in (False, True))
    assert [opset.domain for opset in standard.opset_import] == [""]
    identity, feed = {"x": np.eye(depth, dtype=np.float32)}, {"x": normal(20, depth)}
    np.testing.assert_allclose(run(packed, identity)[0], run_peer(standard, identity)[0], rtol=1e-6)
    assert [step.is_integer for step in load(packed).steps(feed) if step.is_product] == [True]
    optimized = onnxruntime.InferenceSession(packed.SerializeToString()).run(None, feed)
    for found in run(packed, feed), run(standard, feed), run_peer(packed, feed), optimized:
        assert sqnr(run(model, feed)[0], found[0]) > least


def test_searching_each_block_beats_its_plain_range(quantize):
    weights = normal(64, 256)
    blocks = weights.reshape(-1, 32)
    low = blocks.min(1, keepdims=True)
    scale = (blocks.max(1, keepdims=True) - low) / 15
    zero = np.rint(-low / scale)
    plain = (np.clip(np.rint(blocks / scale) + zero, 0, 15) - zero) * scale
    found = run(quantize(linear(weights)), {"x": np.eye(256, dtype=np.float32)})[0].T
    assert sqnr(weights, found) > sqnr(blocks, plain) + 0.4


@pytest.mark.parametrize("scheme", ["4bit", "8bit"])
@pytest.mark.parametrize("size", [0, 1e-12, 1e30])
def test_blocks_of_any_size_and_one_sign(quantize, scheme, size):
    weights = np.float32(size) * np.stack([normal(64), np.abs(normal(64)), -np.ones(64)]).astype(np.float32)
    samples = [{"x": normal(50, 64)}]
    for quantized in (quantize(linear(weights), some, scheme, bias_correction=False) for some in ((), samples)):
        found = run(quantized, {"x": np.eye(64, dtype=np.float32)})[0].T
        np.testing.assert_allclose(found, weights, rtol=0, atol=size * (0.5 if scheme == "4bit" else 0.02))


@pytest.mark.parametrize(("depth", "rows"), [(100, 300), (2100, 400)])
def test_samples_let_later_weights_offset_the_errors_of_earlier_ones(quantize, depth, rows):
    model, unseen = linear(normal(20, depth)), correlated(1, 100, depth, seed=7)
    blind = quality(model, quantize(model), unseen)
    assert quality(model, quantize(model, correlated(2, rows, depth), bias_correction=False), unseen) > blind + 6


def test_the_weights_of_loud_channels_are_rounded_best(quantize):
    loudness = np.where(np.arange(128) % 32 == 5, 30, 1).astype(np.float32)
    model, seen, unseen = linear(normal(60, 128)), *([{"x": normal(500, 128, seed=s) * loudness}] for s in (2, 3))
    assert quality(model, quantize(model, seen), unseen) > quality(model, quantize(model), unseen) + 6


@pytest.mark.parametrize(
    "x", [np.zeros((4, 64)), np.zeros((0, 64)), np.full((4, 64), 1e30), normal(1, 64)], ids=range(4)
)
def test_samples_that_tell_little_do_no_harm(quantize, x):
    model, unseen = linear(normal(40, 64)), [{"x": normal(50, 64, seed=2)}]
    found = quantize(model, [{"x": np.float32(x)}], bias_correction=False)
    assert quality(model, found, unseen) > quality(model, quantize(model), unseen) - 1


def test_the_file_is_the_same_on_any_processor_and_threads(quantize, monkeypatch):
    model, samples = linear(normal(75, 150)), correlated(3, 131, 150)
    first = quantize(model, samples, threads=1)
    for threads, isa in enumerate(exint.available_isas(), 2):
        monkeypatch.setenv("EXINT_ISA", isa)
        assert quantize(model, samples, threads=threads) == first


def test_memory_does_not_grow_with_the_samples(quantize):
    samples = [{"x": normal(64, 256)}] * 600  # 39 MB in all
    assert bits_of(quantize(linear(normal(8, 256)), samples, threads=1, memory_limit=8 << 20)) == {"fc": 4}


def decoder():
    nodes = """[query] q = MatMul(x, wq) [key] k = MatMul(x, wk) [value] v = MatMul(x, wv)
        kt = Transpose(k) s = MatMul(q, kt) p = Softmax(s) a = MatMul(p, v) [project] o = MatMul(a, wo) r = Add(o, x)
        [up] u = MatMul(r, wu) h = Relu(u) [down] d = MatMul(h, wd) z = Add(d, r)
        [head] l = MatMul(z, wh) y = Tanh(l)"""
    square = dict.fromkeys(["wq", "wk", "wv", "wo"], (64, 64))
    return parse("(float[n,64] x) => (float[n,100] y)", nodes, **square, wu=(64, 128), wd=(128, 64), wh=(64, 100))


def test_a_head_and_attentions_values_get_8_bits(quantize):
    mixed, uniform, unseen = quantize(decoder()), quantize(decoder(), uniform_bits=True), [{"x": normal(30, 64)}]
    assert {name for name, bits in bits_of(mixed).items() if bits == 8} == {"head", "value"}
    assert set(bits_of(uniform).values()) == {4}
    assert quality(decoder(), mixed, unseen) > quality(decoder(), uniform, unseen) + 1


def test_samples_show_which_matrix_is_far_worse_than_the_others(quantize):
    """Its weights are large where the input is loud, but cancel there, as their rounding errors do not."""
    names = [f"w{i}" for i in range(10)]
    nodes = " ".join(f"[{name}] p{name} = MatMul(x, {name})" for name in names)
    nodes += f" y = Sum({', '.join(f'p{name}' for name in names)})"
    weights, loud = normal(10, 32, 24), np.linalg.qr(normal(32, 16, seed=3))[0]
    weights[4] -= loud @ (loud.T @ weights[4])
    model = parse("(float[n,32] x) => (float[n,24] y)", nodes, **dict(zip(names, weights, strict=True)))
    samples = [{"x": normal(400, 16, seed=4) @ loud.T + 0.01 * normal(400, 32, seed=5)}]
    assert set(bits_of(quantize(model)).values()) == {4}
    assert [name for name, bits in bits_of(quantize(model, samples)).items() if bits == 8] == ["w4"]


def test_shared_weights_are_rounded_once_for_the_inputs_of_all_readers(quantize):
    nodes = "a = MatMul(x, w) r = Slice(x, start, end, axis, step) b = MatMul(r, w) y = Concat<axis=1>(a, b)"
    bounds = {"start": [-1], "end": [-100], "axis": [1], "step": [-1]}
    model = parse("(float[n,96] x) => (float[n,80] y)", nodes, w=(96, 40), **bounds)
    quantized, unseen = quantize(model, correlated(2, 300, 96)), correlated(1, 100, 96, seed=7)
    assert [tensor.dims for tensor in quantized.graph.initializer].count([40, 48]) == 1
    assert quality(model, quantized, unseen) > quality(model, quantize(model), unseen) + 5


@pytest.mark.parametrize(("scheme", "least", "size"), [("4bit", 18, 0.9), ("8bit", 38, 1.5)])
@pytest.mark.parametrize("width", [96, 100])
def test_a_tied_table_is_stored_once_at_any_width(quantize, scheme, least, size, width):
    nodes = "e = Gather(table, ids) h = Tanh(e) t = Transpose(table) y = MatMul(h, t)"
    model = parse("(int64[n] ids) => (float[n,700] y)", nodes, table=(700, width))
    feed = {"ids": np.arange(0, 700, 37)}
    quantized = quantize(model, [feed], scheme, bias_correction=False)
    assert quantized.ByteSize() < 700 * width * size
    for found in run(quantized, feed), run_peer(quantized, feed):
        assert sqnr(run(model, feed)[0], found[0]) > least


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        (np.nan, {"scheme": "8bit"}, "Gemm 'fc': its weights are infinite or NaN"),
        (1, {"scheme": "8bit", "uniform_bits": True}, "static and 4-bit schemes only"),
        (1, {"scheme": "dynamic", "standard_onnx": True}, "4-bit and 8-bit schemes only"),
        (1, {"scheme": "4bit", "per_tensor_activations": True}, "dynamic scheme only"),
    ],
)
def test_refusals(quantize, weight, options, message):
    with pytest.raises(InvalidError, match=message):
        quantize(linear(np.full((2, 4), weight)), **options)
