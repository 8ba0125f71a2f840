"""What the static scheme does about channels of very different size, and about layers that bear no 8 bits."""

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from floats import images, node, parameters, parse, producer, results, sqnr
from graphs import run_peer

SHAPE = (4, 8, 16, 16)
SIZES = np.float32([1, 1 / 100, 1 / 2, 1 / 30, 1 / 300, 1 / 3, 1 / 50, 1 / 200])
RANDOM = np.random.default_rng(0)
UNEVEN = np.float32(RANDOM.normal(0, 0.4, (8, 8)) * SIZES[:, None])
OTHER = np.float32(RANDOM.normal(0, 0.4, (8, 8)) * SIZES[:, None])
UNDOING = np.float32(RANDOM.normal(0, 0.4, (8, 8)) / SIZES)
CONSTANTS = {
    "uneven": UNEVEN[..., None, None],
    "other": OTHER[..., None, None],
    "undoing": UNDOING[..., None, None],
    "both": np.concatenate([UNDOING, UNDOING[::-1]], axis=1)[..., None, None],
    "swapped": np.roll(UNDOING, 4, axis=1)[..., None, None],
    "part": UNDOING[:, 2:6, None, None],
    "grouped": np.concatenate([UNDOING[:4, :4], UNDOING[4:, 4:]])[..., None, None],
    "depthwise": np.float32(RANDOM.normal(0, 0.3, (8, 1, 3, 3)) / SIZES[:, None, None, None]),
    "mixing": (8, 8, 1, 1),
    "rows": UNDOING,
    "columns": UNDOING.T.copy(),
    "bias": SIZES / 4,
    "slopes": (8, 1, 1),
    "sizes": SIZES,
    "nought": 0.0,
    "ceiling": 1.5,
    "doubled": np.float32([1, 1, 2, 2]),
    "one": [1],
    "two": [2],
    "six": [6],
}

# Each leaves y, from the uneven channels of a. The flag says whether that takes a Mul of its own.
WAYS = {
    "nothing between": ("y = Conv(a, undoing)", False),
    "Relu": ("b = Relu(a) y = Conv(b, undoing)", False),
    "PRelu": ("b = PRelu(a, slopes) y = Conv(b, undoing)", False),
    "Clip": ("b = Clip(a, nought, ceiling) y = Conv<group=8, pads=[1,1,1,1]>(b, depthwise)", False),
    "SiLU": ("s = Sigmoid(a) b = Mul(a, s) y = Conv<group=8, pads=[1,1,1,1]>(b, depthwise)", True),
    "groups": ("y = Conv<group=2>(a, grouped)", False),
    "pooling": (
        "b = MaxPool<kernel_shape=[2,2]>(a) c = AveragePool<kernel_shape=[2,2]>(b) y = Conv(c, undoing)",
        False,
    ),
    "Resize": ('b = Resize(a, "", doubled) y = Conv(b, undoing)', False),
    "Add": ("b = Conv(x, other) c = Add(a, b) d = Relu(c) y = Conv(d, undoing)", False),
    "Concat": ("b = Conv(x, other) c = Tanh(b) d = Concat<axis=1>(a, c) y = Conv(d, both)", True),
    "Split": ("b, c = Split<axis=1>(a) d = Concat<axis=-3>(c, b) y = Conv(d, swapped)", False),
    "Slice": ("b = Slice(a, two, six, one) y = Conv(b, part)", False),
    "a gate": ("b = Conv(x, mixing) c = GlobalAveragePool(b) d = Sigmoid(c) e = Mul(d, a) y = Conv(e, undoing)", False),
    "a head": ("b = Relu(a) c = GlobalAveragePool(b) d = Flatten(c) y = Gemm<transB=1>(d, rows)", False),
    "a reader of floats": ("b = Conv(a, undoing) c = Sin(a) y = Add(b, c)", True),
    "a norm": ("b = Transpose<perm=[0,2,3,1]>(x) c = LayerNormalization(b, sizes) y = MatMul(c, columns)", True),
}


def network(nodes, outputs="float[?,?,?,?] y"):
    nodes = f"[first] a = Conv(x, uneven, bias) {nodes}"
    used = {name: value for name, value in CONSTANTS.items() if name in nodes}
    return parse(f"(float[n,8,16,16] x) => ({outputs})", nodes, **used)


@pytest.fixture
def quantize(tmp_path):
    def run(model, samples, **options):
        report = exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", samples, threads=1, **options)
        onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
        return onnx.load(tmp_path / "q.onnx"), report

    return run


def quality(model, quantized, feeds):
    return sqnr(results(model, feeds), results(quantized, feeds))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.filterwarnings("ignore:the output's SQNR is only")  # of the file without equalization
def test_uneven_channels_are_equalized(quantize, tmp_path, way):
    nodes, needs_mul = WAYS[way]
    model = network(nodes, "float[?,?] y" if way == "a head" else "float[?,?,?,?] y")
    seen, unseen = images(16, shape=SHAPE), images(2, seed=1, shape=SHAPE)
    assert quality(model, quantize(model, seen, equalize=False, uniform_bits=True)[0], unseen) < 22
    quantized, report = quantize(model, seen)
    assert report.kept == [] and quality(model, quantized, unseen) > 30
    assert any(n.name.endswith("_equalizer") for n in quantized.graph.node) == needs_mul
    found = onnxruntime.InferenceSession(quantized.SerializeToString()).run(None, unseen[0])[0]
    right = run_peer(model, unseen[0])[0]
    assert found.shape == right.shape and sqnr(right, run_peer(quantized, unseen[0])[0]) > 30
    steps = exint.InferenceSession(quantized.SerializeToString(), strict=True).steps(unseen[0])
    assert all(step.is_integer for step in steps if step.is_product)
    comparison = exint.compare(model.SerializeToString(), tmp_path / "q.onnx", unseen)
    assert comparison.unmatched_tensors == 0 and comparison.layers[0].own_sqnr > 28


@pytest.mark.parametrize("options", [{"activations": "int16"}, {"activations": "int8"}, {"per_tensor": True}], ids=str)
def test_equalizing_serves_other_options(quantize, options):
    model, feeds = network(WAYS["Clip"][0]), images(8, shape=SHAPE)
    assert quality(model, quantize(model, feeds, uniform_bits=True, **options)[0], feeds) > 30


@pytest.mark.parametrize(
    ("nodes", "kept"),
    [
        ("b = Relu(a) y = Conv(b, undoing)", "b"),
        ("b = Conv(x, other) c = Add(a, b) y = Conv(c, undoing)", "c"),
        ("b = Relu(a) c = Transpose<perm=[0,1,3,2]>(b) y = Conv(c, undoing)", "c"),
    ],
)
def test_an_output_keeps_its_values(quantize, nodes, kept):
    model, feeds = network(nodes, f"float[?,?,?,?] {kept}, float[?,?,?,?] y"), images(4, shape=SHAPE)
    assert quality(model, quantize(model, feeds, uniform_bits=True)[0], feeds) > 30


def test_shared_weights_take_no_factors(quantize):
    model = network("b = Conv(a, undoing) c = Conv(x, other) d = Conv(c, undoing) y = Add(b, d)")
    quantized, _ = quantize(model, images(4, shape=SHAPE), uniform_bits=True)
    assert sum(tensor.name.startswith("undoing") for tensor in quantized.graph.initializer) == 1


def test_a_family_without_codes_is_left_exactly_as_it_was(quantize):
    model, feeds = network(WAYS["Clip"][0]), images(2, shape=SHAPE)
    np.testing.assert_array_equal(results(quantize(model, feeds, min_sqnr=200)[0], feeds), results(model, feeds))


def test_a_channel_that_the_samples_hardly_stirred_keeps_its_room(quantize):
    model = parse("(float[n,64] x) => (float[n,64] y)", "y = MatMul(x, w)", w=(64, 64))
    quiet = np.float32([1, 0.02] * 32)
    seen = [{"x": feed["x"] * quiet} for feed in images(8, shape=(16, 64))]
    assert quality(model, quantize(model, seen)[0], images(1, seed=1, shape=(16, 64))) > 30


def test_the_same_equalized_file_comes_from_any_threads_and_instruction_set(tmp_path, monkeypatch):
    files = set()
    for index, isa in enumerate(exint.available_isas()):
        monkeypatch.setenv("EXINT_ISA", isa)
        for model, feeds in (network(WAYS["Concat"][0]), images(2, shape=SHAPE)), spiky():
            exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", feeds, threads=1 + index)
            files.add((tmp_path / "q.onnx").read_bytes())
    assert len(files) == 2


def test_rounding_follows_an_activation_function_and_does_not_precede_it(quantize):
    model = network("[curve] s = Sigmoid(a) b = Mul(a, s) [last] y = Conv(b, mixing)")
    quantized, _ = quantize(model, images(2, shape=SHAPE), equalize=False)
    assert producer(quantized, node(quantized, "curve").input[0]).name == "first"
    assert parameters(quantized, "last", 0) is not None


@pytest.mark.parametrize("text", ["", "2", "9" + "3f80" * 8, "2" + "3f80" * 7, "2" + "0000" * 8, "2" + "zzzz" * 8])
def test_a_comparison_passes_over_a_damaged_note(quantize, text):
    model, feeds = network(WAYS["Relu"][0]), images(2, shape=SHAPE)
    quantized, report = quantize(model, feeds)
    assert len(quantized.graph.value_info) == 2
    for info in quantized.graph.value_info:
        info.metadata_props[0].value = text
    comparison = exint.compare(model.SerializeToString(), quantized.SerializeToString(), feeds)
    assert comparison.sqnr == pytest.approx(report.sqnr)


def spiky(width=16):
    """Twelve layers in a row. The sixth reads a tensor in which one row is huge, and a Clip then tames that."""
    names = [f"v{i}" for i in range(13)]
    nodes = [f"[layer{i}] {names[i + 1]} = MatMul({'s' if i == 5 else names[i]}, w{i})" for i in range(12)]
    nodes[5] = f"s = Add(v5, spikes) {nodes[5].replace('v6 =', 'u =')} v6 = Clip(u, low, high)"
    weights = {
        f"w{i}": np.float32(np.linalg.qr(np.random.default_rng(i).normal(size=(width, width)))[0]) for i in range(12)
    }
    signature = f"(float[n,{width}] v0, float[n,{width}] spikes) => (float[n,{width}] v12)"
    spikes = np.zeros((200, width), np.float32)
    spikes[0] = 400
    feeds = [{"v0": feed["x"], "spikes": spikes} for feed in images(2, shape=spikes.shape)]
    return parse(signature, " ".join(nodes), low=-2.0, high=2.0, **weights), feeds


@pytest.mark.parametrize(("width", "precision"), [(16, "float32"), (128, "int16")])
def test_the_layer_that_causes_most_of_a_poor_answer_gets_more_bits(quantize, width, precision):
    model, feeds = spiky(width)
    with pytest.warns(UserWarning, match="SQNR is only"):
        assert quantize(model, feeds, uniform_bits=True)[1].kept == []
    quantized, report = quantize(model, feeds)
    assert report.kept == [exint.KeptLayer("layer5", "MatMul", precision)]
    assert quality(model, quantized, feeds) > 25


@pytest.mark.parametrize(("keys", "is_float"), [(16, False), (1000, True)])
def test_a_softmax_over_many_keys_is_not_rounded(quantize, keys, is_float):
    model = parse(
        "(float[n,8] x) => (float[n,8] y)",
        "q = MatMul(x, w) k = Transpose(x) s = MatMul(q, k) p = Softmax(s) [attend] y = MatMul(p, x)",
        w=(8, 8),
    )
    feeds = images(2, shape=(keys, 8))
    quantized, report = quantize(model, feeds)
    assert (parameters(quantized, "attend", 0) is None) == is_float
    assert report.kept == [] and quality(model, quantized, feeds) > 30


@pytest.mark.parametrize("pooling", ["GlobalAveragePool(a)", "ReduceMean<axes=[2,3]>(a)"])
def test_squeeze_and_excitation_computes_in_float(quantize, pooling):
    nodes = (
        f"b = {pooling} [excite] c = Conv(b, mixing) d = Sigmoid(c) [gate] e = Mul(a, d) [last] y = Conv(e, undoing)"
    )
    model, feeds = network(nodes), images(16, shape=SHAPE)
    quantized, report = quantize(model, feeds)
    assert [parameters(quantized, *use) is None for use in (("excite", 0), ("gate", 0), ("gate", 1))] == [True] * 3
    assert parameters(quantized, "excite", 1)[1].dtype == np.int8 and parameters(quantized, "last", 0) is not None
    assert quality(model, quantized, feeds) > 30 and any("gate" in note for note in report.notes)
    assert sqnr(run_peer(model, feeds[0])[0], run_peer(quantized, feeds[0])[0]) > 30
    assert parameters(quantize(model, feeds, uniform_bits=True)[0], "excite", 0) is not None


RECORD = "exint.float_product:"


def gated():
    nodes = "b = GlobalAveragePool(a) [excite] c = Conv(b, mixing) d = Sigmoid(c) e = Mul(a, d) y = Conv(e, undoing)"
    return network(nodes), images(4, shape=SHAPE)


def attentive():
    nodes = "q = MatMul(x, w) k = Transpose(x) [score] s = MatMul(q, k) p = Softmax(s) [attend] y = MatMul(p, x)"
    return parse("(float[n,8] x) => (float[n,8] y)", nodes, w=(8, 8)), images(2, shape=(100, 8))


def recorded(model):
    return {entry.key.removeprefix(RECORD) for entry in model.metadata_props if entry.key.startswith(RECORD)}


def run_strictly(model, feed):
    session = exint.InferenceSession(model.SerializeToString(), threads=1, strict=True)
    session.run(None, feed)
    return session


@pytest.mark.parametrize(("make", "name"), [(gated, "excite"), (attentive, "attend"), (spiky, "layer5")])
def test_strict_passes_the_products_that_the_defaults_left_in_float(quantize, tmp_path, make, name):
    model, feeds = make()
    quantized, _ = quantize(model, feeds)
    assert recorded(quantized) - {"score"} == {name}
    session = run_strictly(quantized, feeds[0])
    assert name in [step.name for step in session.steps(feeds[0]) if step.is_product and not step.is_integer]

    session.save(tmp_path / "lowered.onnx")
    lowered = onnx.load(tmp_path / "lowered.onnx")
    onnx.checker.check_model(lowered)
    assert recorded(lowered) == recorded(quantized)
    run_strictly(lowered, feeds[0])

    for keys in [], [RECORD, RECORD + name[:-1], RECORD + name + "x", RECORD + name + "x", name]:
        del quantized.metadata_props[:]
        quantized.metadata_props.extend(onnx.StringStringEntryProto(key=key) for key in keys)
        with pytest.raises(exint.Error, match="strict lowering forbids"):
            run_strictly(quantized, feeds[0])


@pytest.mark.parametrize(
    ("make", "options", "name"),
    [
        (gated, {"exclude": ["first"]}, "first"),
        (gated, {"exclude": ["excite"]}, "excite"),
        (attentive, {"exclude": ["score"]}, "attend"),  # one step does both
        (spiky, {"min_sqnr": 60}, r"layer\d+"),
    ],
)
def test_strict_refuses_the_products_that_an_option_left_in_float(quantize, make, options, name):
    model, feeds = make()
    model.metadata_props.add(key=RECORD + name)  # the source's record does not carry over
    with pytest.raises(exint.Error, match=f"'{name}': strict lowering forbids"):
        run_strictly(quantize(model, feeds, **options)[0], feeds[0])


def test_the_record_tells_products_of_one_name_apart(quantize):
    model, feeds = gated()
    node(model, "excite").name = "first"
    quantized, _ = quantize(model, feeds)
    run_strictly(quantized, feeds[0])
    (name,) = recorded(quantized)
    node(quantized, "first").name = name
    with pytest.raises(exint.Error, match="strict lowering forbids"):
        run_strictly(quantized, feeds[0])


def residual_head(pooling):
    nodes = f"b = Conv(x, other) [sum] c = Add(a, b) d = Relu(c) {pooling} y = Gemm<transB=1>(f, rows)"
    return network(nodes, "float[?,?] y")


@pytest.mark.parametrize(
    "mean",
    [
        "[pool] e = ReduceMean<axes=[-1,-2]>(d) f = Flatten(e)",
        "[pool] f = ReduceMean<axes=[2,3], keepdims=0>(d)",
    ],
)
def test_a_mean_over_the_spatial_axes_is_quantized_as_a_global_pool(quantize, mean):
    model, feeds = residual_head(mean), images(8, shape=SHAPE)
    pooled, _ = quantize(residual_head("[pool] e = GlobalAveragePool(d) f = Flatten(e)"), feeds)
    quantized, _ = quantize(model, feeds)
    assert node(quantized, "pool").op_type == "GlobalAveragePool"
    assert all(parameters(quantized, *use) is not None for use in (("sum", 0), ("sum", 1), ("pool", 0)))
    np.testing.assert_array_equal(results(quantized, feeds), results(pooled, feeds))
    assert sqnr(run_peer(model, feeds[0])[0], run_peer(quantized, feeds[0])[0]) > 30
    assert exint.compare(model.SerializeToString(), quantized.SerializeToString(), feeds).sqnr > 30
    assert node(quantize(model, feeds, exclude=["ReduceMean"])[0], "pool").op_type == "ReduceMean"


@pytest.mark.parametrize(
    "nodes",
    [
        "[mean] b = ReduceMean<axes=[0,2]>(a)",
        "[mean] b = ReduceMean<axes=[3]>(a)",
        "[mean] m = ReduceMean<axes=[2,3]>(a) b = Sub(a, m)",
        "u = Unsqueeze(a, two) v = Add(u, u) [mean] m = ReduceMean<axes=[2,3]>(v) b = Squeeze(m, two)",
    ],
)
def test_other_means_stay(quantize, nodes):
    quantized, _ = quantize(network(f"{nodes} y = Conv(b, undoing)"), images(2, shape=SHAPE))
    assert node(quantized, "mean").op_type == "ReduceMean"
