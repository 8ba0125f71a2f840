import os
import signal
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import exint
from floats import cnn, images, linear, node, parameters, parse, results, sentences, sqnr, transformer
from graphs import run_peer

NETWORKS = {"cnn": (cnn, images), "transformer": (transformer, sentences)}


@pytest.fixture
def quantize(tmp_path):
    """Returns the file, which it has checked, and the report."""

    def run(model, samples=(), **options):
        report = exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", samples, **options)
        quantized = onnx.load(tmp_path / "q.onnx")
        onnx.checker.check_model(quantized, full_check=True)
        return quantized, report

    return run


def quality(model, quantized, feeds):
    return sqnr(results(model, feeds), results(quantized, feeds))


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 33),
        ({"activations": "int8"}, 33),
        ({"activations": "int16"}, 40),
        ({"ranges": "minmax"}, 33),
        ({"percentile": 99.99}, 33),
        ({"per_tensor": True, "bias_correction": False}, 30),
        ({"scheme": "dynamic"}, 33),
        ({"scheme": "dynamic", "per_tensor": True}, 30),
        ({"scheme": "dynamic", "per_tensor_activations": True}, 33),
        ({"scheme": "4bit", "block_size": 16}, 22),
        ({"scheme": "8bit"}, 36),
    ],
    ids=str,
)
def test_each_way_gives_a_close_model_that_onnx_runtime_runs(quantize, network, options, least):
    model, feeds = NETWORKS[network][0](), NETWORKS[network][1]
    quantized, report = quantize(model, feeds(20), **options)
    unseen = feeds(6, seed=1)
    assert least < quality(model, quantized, unseen) < 70
    assert report.sqnr == pytest.approx(quality(model, quantized, feeds(20)), abs=1e-3)
    assert (report.samples, report.float_bytes, report.quantized_bytes) == (20, model.ByteSize(), quantized.ByteSize())
    assert "BatchNormalization" not in {n.op_type for n in quantized.graph.node}
    assert sqnr(results(model, unseen), np.concatenate([run_peer(quantized, f)[0].ravel() for f in unseen])) > least
    optimized = onnxruntime.InferenceSession(quantized.SerializeToString())
    assert optimized.run(None, unseen[0])[0].shape == run_peer(model, unseen[0])[0].shape
    steps = exint.InferenceSession(quantized.SerializeToString()).steps(unseen[0])
    in_float = {step.name for step in steps if step.is_product and not step.is_integer}
    convolutions = {n.name for n in quantized.graph.node if n.op_type == "Conv" and "bit" in options.get("scheme", "")}
    assert in_float <= ({"attend"} if "scheme" in options else set()) | convolutions


def test_a_convolutional_network_runs_on_codes_throughout(quantize):
    quantized, _ = quantize(cnn(), images(4))
    steps = exint.InferenceSession(quantized.SerializeToString()).steps(images(1)[0])
    assert [step.name for step in steps if step.why_float] == ["silu"]  # it is rounded after, not before too
    assert parameters(quantized, "stem", 1)[0].shape == (8,)
    assert parameters(quantized, "stem", 2)[1].dtype == np.int32
    assert parameters(quantized, "join", 1) == parameters(quantized, "average", 0)  # rounded once
    assert node(quantized, "classify").output == ["y"]  # not rounded at all


def test_int8_codes_are_the_uint8_ones_less_128(quantize):
    (a, _), (b, _) = (quantize(cnn(), images(4), activations=name) for name in ("uint8", "int8"))
    assert parameters(b, "stem", 0)[1].dtype == np.int8
    np.testing.assert_array_equal(results(a, images(2)), results(b, images(2)))


@pytest.mark.parametrize("options", [{}, {"min_sqnr": 55}, {"scheme": "4bit"}], ids=str)
def test_the_same_file_comes_from_any_threads_and_instruction_set(quantize, monkeypatch, options):
    files = set()
    for index, isa in enumerate(exint.available_isas()):
        monkeypatch.setenv("EXINT_ISA", isa)
        for threads in 1, 2 + index:
            files.add(
                quantize(cnn(), images(3, shape=(8, 3, 12, 12)), threads=threads, **options)[0].SerializeToString()
            )
    assert len(files) == 1


def input_range(quantize, values, **options):
    quantized, _ = quantize(linear(np.eye(4)), np.float32(values).reshape(-1, 250, 4), **options)
    scale, zero = parameters(quantized, "fc", 0)
    return -float(zero) * scale, (255.0 - zero) * scale


def test_ranges(quantize):
    values = np.random.default_rng(0).laplace(0, 3, 400_000)
    growing = values[np.argsort(np.abs(values))]  # so that the histogram is widened again and again
    step = np.ptp(values) / 255
    np.testing.assert_allclose(input_range(quantize, growing, ranges="minmax"), [values.min(), values.max()], atol=step)
    want = np.percentile(values, [1, 99])
    np.testing.assert_allclose(input_range(quantize, growing, percentile=99), want, atol=step / 2)
    assert input_range(quantize, growing) == input_range(quantize, values)

    def error(low, high):
        scale = (high - low) / 255
        return np.mean((np.round(np.clip(values, low, high) / scale) * scale - values) ** 2)

    assert error(*input_range(quantize, values)) < 0.9 * error(values.min(), values.max())


@pytest.mark.parametrize("size", [1e-12, 1, 1e30])
def test_values_of_any_size(quantize, size):
    model, feeds = linear(np.eye(4)), [{"x": feed["x"] * np.float32(size)} for feed in images(4, shape=(50, 4))]
    assert quality(model, quantize(model, feeds)[0], feeds) > 40


@pytest.mark.parametrize("scheme", ["static", "dynamic", "4bit"])
@pytest.mark.parametrize("op", ["Conv<group=2>", "Gemm<transB=1>", "MatMul"])
def test_bias_correction_removes_the_mean_error(quantize, scheme, op):
    shape, weights = {"C": ((20, 64, 1, 1), (6, 32, 1, 1)), "G": ((20, 64), (6, 64)), "M": ((2, 10, 64), (64, 6))}[
        op[0]
    ]
    axes = ",".join("?" * len(shape))
    model = parse(f"(float[{axes}] x) => (float[{axes}] y)", f"y = {op}(x, w)", w=weights)
    means = np.linspace(1, 9, 64, dtype=np.float32).reshape([64 if size == 64 else 1 for size in shape])
    feeds = [{"x": feed["x"] / 4 + means} for feed in images(40, shape=shape)]

    def mean_error(**options):
        errors = results(quantize(model, feeds, scheme=scheme, **options)[0], feeds) - results(model, feeds)
        return np.abs(errors.reshape(-1, 6).mean(axis=0)).max()

    assert mean_error() < mean_error(bias_correction=False) / 10


@pytest.mark.parametrize("options", [{}, {"per_tensor": True}, {"activations": "int16"}], ids=str)
def test_a_weight_scale_is_widened_where_the_bias_would_overflow(quantize, options):
    model, feeds = linear(np.float32([[1e-9] * 4, [0] * 4]), [50, -3]), images(4, shape=(5, 4))
    quantized, _ = quantize(model, feeds, **options)
    np.testing.assert_allclose(results(quantized, feeds), results(model, feeds), rtol=1e-5)
    np.testing.assert_allclose(run_peer(quantized, feeds[0])[0], [[50, -3]] * 5, rtol=1e-5)


@pytest.mark.parametrize("name", ["stem", "norm", "Conv"])
def test_an_excluded_node_stays_float(quantize, name):
    quantized, _ = quantize(cnn(), images(4), exclude=[name])
    assert [parameters(quantized, "stem", index) for index in range(3)] == [None] * 3
    assert (parameters(quantized, "side", 1) is None) == (name == "Conv")
    assert parameters(quantized, "classify", 1) is not None


def test_a_matmul_is_known_as_one_after_batch_normalization_is_folded_into_it(quantize):
    nodes = "[first] a = MatMul(x, w) b = BatchNormalization(a, v, v, v, one) c = Relu(b) [last] y = Gemm(c, w, v)"
    model = parse("(float[n,16] x) => (float[n,16] y)", nodes, w=(16, 16), v=(16,), one=np.ones(16, np.float32))
    feeds = images(2, shape=(20, 16))
    for operator, name in ("MatMul", "first"), ("Gemm", "last"):
        assert quantize(model, feeds, exclude=[operator])[0] == quantize(model, feeds, exclude=[name])[0]
    kept = quantize(model, feeds, min_sqnr=200)[1].kept
    assert {layer.name: layer.op for layer in kept} == {"first": "MatMul", "last": "Gemm"}


@pytest.mark.parametrize("scheme", ["static", "dynamic", "8bit"])
def test_shared_weights_are_stored_once_for_each_axis(quantize, tmp_path, scheme):
    forms = ["MatMul(@, w)", "Gemm<transB=1>(@, w, b)", "Gemm(@, w, b)"] * 2

    def network(name_of):
        layers = [form.replace("@", f"v{i}").replace(" w", f" {name_of(i)}") for i, form in enumerate(forms)]
        nodes = " ".join(f"v{i + 1} = {layer}" for i, layer in enumerate(layers))
        weights = np.random.default_rng(0).normal(0, 0.1, (64, 64)).astype(np.float32)
        return parse("(float[n,64] v0) => (float[n,64] v6)", nodes, b=(64,), **{name_of(i): weights for i in range(6)})

    feeds = [{"v0": feed["x"]} for feed in images(2, shape=(20, 64))]
    apart, shared = (quantize(network(name_of), feeds, scheme=scheme)[0] for name_of in ("w{}".format, "w".format))
    assert [sum(tensor.dims == [64, 64] for tensor in q.graph.initializer) for q in (apart, shared)] == [6, 2]
    np.testing.assert_array_equal(results(shared, feeds), results(apart, feeds))
    a, b = (onnxruntime.InferenceSession(q.SerializeToString()).run(None, feeds[0])[0] for q in (apart, shared))
    assert np.array_equal(a, b) or sqnr(a, b) > 15
    assert len(exint.compare(network("w".format).SerializeToString(), tmp_path / "q.onnx", feeds).layers) >= 6


@pytest.mark.parametrize(
    "nodes",
    [
        "b = Transpose<perm=[0,1,3,2]>(a) c = Clip(b, nought, six)",
        "b = Transpose<perm=[0,1,3,2]>(a) d = Clip(b, nought, six) c = MaxPool<kernel_shape=[2,2]>(d)",
        "b = Transpose<perm=[0,1,3,2]>(a) c = Clip(b, far, further)",
        "b, d = Split<axis=2>(a) c = Clip(b, far, further)",
    ],
)
def test_a_clip_after_data_movement_has_its_own_range(quantize, tmp_path, nodes):
    model = parse(
        "(float[1,1,12,12] x) => (float[1,1,?,?] y)",
        f"a = Conv(x, first) {nodes} [last] y = Conv(c, first)",
        first=np.full((1, 1, 1, 1), 20, np.float32),
        nought=0.0,
        six=6.0,
        far=500.0,
        further=600.0,
    )
    feeds = images(2, shape=(1, 1, 12, 12))
    quantized, _ = quantize(model, feeds, ranges="minmax")
    scale, zero = parameters(quantized, "last", 0)
    assert (255 * scale, zero) == (pytest.approx(500 if "far" in nodes else 6), 0)
    with np.errstate(divide="ignore"):
        assert quality(model, quantized, feeds) > 30
    assert exint.compare(model.SerializeToString(), tmp_path / "q.onnx", feeds).layers[0].own_sqnr > 30
    steps = exint.InferenceSession(quantized.SerializeToString()).steps(feeds[0])
    assert all(step.is_integer for step in steps if step.is_product)


def chain(**changes):
    weights = {f"w{i}": (16, 16) for i in range(4)} | changes
    nodes = "[first] a = MatMul(x, w0) [second] b = MatMul(a, w1) [third] c = MatMul(b, w2) [last] y = MatMul(c, w3)"
    return parse("(float[n,16] x) => (float[n,16] y)", nodes, **weights)


def test_min_sqnr_widens_only_the_layer_whose_input_has_an_outlying_channel(quantize):
    loud, deaf = np.eye(16, dtype=np.float32), np.eye(16, dtype=np.float32)
    loud[0, 0], deaf[0, 0] = 300, 0
    model, feeds = chain(w1=loud, w2=deaf), images(8, shape=(20, 16))
    with pytest.warns(UserWarning, match="SQNR is only"):
        assert quantize(model, feeds, equalize=False, uniform_bits=True)[1].sqnr < 15
    assert quantize(model, feeds, uniform_bits=True)[1].sqnr > 30
    quantized, report = quantize(model, feeds, equalize=False, min_sqnr=30)
    assert report.kept == [exint.KeptLayer("third", "MatMul", "int16")]
    assert parameters(quantized, "third", 0)[1].dtype == np.int16
    assert quality(model, quantized, feeds) >= 30


@pytest.mark.parametrize("scheme", ["static", "dynamic"])
def test_min_sqnr_keeps_float_the_layer_whose_weights_do_not_fit(quantize, scheme):
    silent, uneven = np.eye(16, dtype=np.float32), np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    silent[0, 0], uneven[0] = 0, 500
    model, feeds = chain(w0=silent, w1=uneven), images(8, shape=(20, 16))
    quantized, report = quantize(model, feeds, scheme=scheme, equalize=scheme != "static", min_sqnr=30)
    assert report.kept == [exint.KeptLayer("second", "MatMul", "float32")]
    assert (report.layers, report.quantized_layers) == (4, 3)
    assert quality(model, quantized, feeds) >= 30


@pytest.mark.parametrize("network", NETWORKS)
def test_a_higher_min_sqnr_keeps_more_layers(quantize, network):
    model, feeds = NETWORKS[network][0](), NETWORKS[network][1](6)
    counts = []
    for least in 10, quantize(model, feeds)[1].sqnr + 2, 200:
        quantized, report = quantize(model, feeds, min_sqnr=least)
        assert report.sqnr >= least and (report.sqnr == np.inf or quality(model, quantized, feeds) >= least)
        counts.append(len(report.kept))
    assert 0 == counts[0] < counts[1] < counts[2] == report.layers


@pytest.mark.parametrize(("last", "words"), [("Identity(j)", "stays float"), ("Conv(j, w3)", "share one scale")])
def test_a_concat_of_boxes_and_scores_gets_a_warning(quantize, last, words):
    model = parse(
        "(float[1,3,12,12] x) => (float[1,8,12,12] y)",
        f"boxes = Conv(x, w1) a = Conv(x, w2) scores = Sigmoid(a) [head] j = Concat<axis=1>(boxes, scores) y = {last}",
        w1=np.full((4, 3, 1, 1), 50, np.float32),
        w2=(4, 3, 1, 1),
        w3=(8, 8, 1, 1),
    )
    with pytest.warns(UserWarning, match=f"Concat 'head' joins very different ranges.*'boxes'.*'scores'.*{words}"):
        assert len(quantize(model, images(2))[1].warnings) == 1
    assert quantize(cnn(), images(2))[1].warnings == []


@pytest.mark.parametrize("scheme", ["static", "dynamic", "4bit"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = ConvTranspose<strides=[2,2]>(a, square, bias)",
        "y = ConvTranspose<group=2>(a, square)",
        "b = Reshape(a, line) y = Conv(b, taps, bias)",
        "b = Flatten(a) y = Gemm<alpha=2.0, beta=0.5>(b, wide, bias)",
        "b = Flatten(a) c = Transpose(b) y = Gemm<transA=1>(c, wide, one)",
        "b = Flatten(a) c = MatMul(b, wide) y = BatchNormalization(c, bias, bias, bias, positive)",
        "b = PRelu(a, slopes) y = Conv(b, square)",
        "y = MatMul(a, stack)",
        "y = MatMul(stack, a)",
        "b, c = Split<axis=1>(a) d = Concat<axis=1>(c, b, c, b) e = Slice(d, zeros, fours, ones) y = Conv(e, square)",
        "b = MaxPool<kernel_shape=[2,2]>(a) c = Relu(b) y = Conv(c, square)",
        "b = Add(a, three) c = Clip(b, nought, six) d = Mul(a, c) e = Div(d, six) y = Conv(e, square)",
        "b = Shape(a) c = Reshape(a, b) d = Conv(c, square) e = ReduceMean(d) y = Mul(a, e)",
        """b = ReduceMax<keepdims=0>(a) c = Greater(b, nought) d = If(c) <
            then_branch = t () => (float[] p) { p = Conv(a, square) },
            else_branch = e () => (float[] q) { q = Relu(a) }>
        y = Conv(d, square)""",
    ],
)
def test_unusual_layers(tmp_path, scheme, nodes):
    model = parse(
        "(float[1,3,12,12] x) => (float[] y)",
        f"a = Conv(x, first) {nodes}",
        first=(4, 3, 1, 1),
        square=(4, 4, 3, 3),
        taps=(4, 4, 5),
        wide=(576, 4),
        stack=(4, 12, 12),
        bias=(4,),
        one=(1,),
        positive=np.float32([1, 2, 3, 4]),
        line=[1, 4, 144],
        zeros=[0],
        fours=[4],
        ones=[1],
        three=3.0,
        six=6.0,
        nought=0.0,
        slopes=(4, 1, 1),
    )
    exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", images(8), scheme=scheme)
    quantized, feeds = onnx.load(tmp_path / "q.onnx"), images(2)
    least = 15 if scheme == "4bit" else 28
    assert least < quality(model, quantized, feeds) < 70
    assert sqnr(run_peer(model, feeds[0])[0], run_peer(quantized, feeds[0])[0]) > least
    assert "BatchNormalization" not in {n.op_type for n in quantized.graph.node}
    assert exint.compare(model.SerializeToString(), tmp_path / "q.onnx", feeds).unmatched_tensors == 0


def test_samples_are_read_once_and_may_be_bare_arrays(quantize):
    arrays = [feed["x"] for feed in images(40)]
    quantized, report = quantize(cnn(), images(40))
    assert (report.samples, report.measured_samples) == (40, 32)
    assert quantize(cnn(), (np.asfortranarray(x) for x in arrays))[0] == quantized
    assert quantize(cnn(), np.concatenate(arrays).astype(np.float64))[0] == quantized


def test_a_tensor_of_zeros_gets_a_warning(quantize):
    with pytest.warns(UserWarning, match="tensor 'x' is 0 in every sample"):
        quantize(linear(np.eye(4)), np.zeros((2, 4), np.float32))


@pytest.mark.parametrize(
    ("model", "samples", "options", "words"),
    [
        (cnn(), [], {}, "needs calibration samples"),
        (cnn(), [], {"scheme": "dynamic", "min_sqnr": 20}, "needs calibration samples"),
        (cnn(), "photos/", {}, "expected an iterable of feeds"),
        (cnn(), [*images(2), {"x": np.zeros((1, 3, 5, 5), np.float32)}], {}, r"sample 2: input 'x'.*\[1,3,5,5\]"),
        (cnn(), [np.full((1, 3, 12, 12), np.nan, np.float32)], {}, "sample 0: input 'x' holds NaN"),
        (cnn(), [np.full((1, 3, 12, 12), np.inf, np.float32)], {}, "sample 0: tensor 'x' is infinite or NaN"),
        (transformer(), [{"ids": [[1]]}], {}, "sample 0: input 'mask' is missing"),
        (cnn(), images(1), {"exclude": ["stme"]}, "cannot exclude 'stme'"),
        (cnn(), images(1), {"exclude": ["Conv", "Gemm"]}, "nothing to quantize"),
        (cnn(), images(1), {"percentile": 101}, "percentile is 101"),
        (cnn(), images(1), {"percentile": 99, "ranges": "minmax"}, "a percentile is given"),
        (cnn(), images(1), {"min_sqnr": float("nan")}, "min_sqnr is nan"),
        (cnn(), images(1), {"activations": "int4"}, "activations is 'int4'"),
        (cnn(), images(1), {"scheme": "dynamic", "activations": "int16"}, "static scheme only"),
        (cnn(), images(1), {"scheme": "4bit", "block_size": 24}, "block size is 24"),
        (linear(np.eye(4)), np.full((1, 4), np.inf), {"scheme": "4bit", "min_sqnr": 40}, "needs finite floats"),
        (linear(np.full((2, 4), np.nan)), [], {"scheme": "dynamic"}, "Gemm 'fc': its weights are infinite or NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_writes_nothing(quantize, tmp_path, model, samples, options, words):
    with pytest.raises(exint.Error, match=words):
        quantize(model, samples, **options)
    assert not list(tmp_path.iterdir())


def test_a_quantized_model_is_refused(quantize):
    with pytest.raises(exint.Error, match="quantized already"):
        quantize(quantize(cnn(), images(1))[0], images(1))


def test_external_data_is_read_and_never_overwritten(tmp_path):
    onnx.save(cnn(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(exint.Error, match="would be overwritten"):
            exint.quantize(tmp_path / "m.onnx", path, images(1))
    report = exint.quantize(tmp_path / "m.onnx", tmp_path / "q.onnx", images(4))
    assert report.sqnr > 33 and report.float_bytes == len(before[tmp_path / "m.onnx"] + before[tmp_path / "m.data"])
    assert before == {path: path.read_bytes() for path in before}


def test_ctrl_c_stops_the_search(tmp_path):
    nodes = " ".join(f"v{i + 1} = Conv<pads=[1,1,1,1]>(v{i}, w)" for i in range(300))
    model = parse("(float[1,16,64,64] v0) => (float[1,16,64,64] v300)", nodes, w=np.full((16, 16, 3, 3), 1 / 144, "f"))

    def samples():
        yield from (feed["x"] for feed in images(2, shape=(1, 16, 64, 64)))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        exint.quantize(model.SerializeToString(), tmp_path / "q.onnx", samples(), min_sqnr=100)
    assert not list(tmp_path.iterdir())


TIES = {
    "a transposed copy": "y = MatMul(h, transposed)",
    "a Transpose": "t = Transpose(table) y = MatMul(h, t)",
    "a Transpose of a copy": "t = Transpose<perm=[1,0]>(copy) y = MatMul(h, t)",
    "a Gemm with a bias": "y = Gemm<transB=1>(h, copy, b)",
}


@pytest.mark.parametrize("tie", TIES)
@pytest.mark.parametrize(("scheme", "least"), [("static", 30), ("dynamic", 30), ("4bit", 18)])
def test_a_tied_table_and_head_are_stored_once(quantize, tmp_path, tie, scheme, least):
    table = np.random.default_rng(0).normal(0, 0.3, (700, 96)).astype(np.float32)
    weights = {"table": table, "copy": table, "transposed": table.T.copy(), "b": (700,)}
    nodes = f"e = Gather(table, ids) h = Tanh(e) {TIES[tie]}"
    model = parse("(int64[n] ids) => (float[n,700] y)", nodes, **{k: v for k, v in weights.items() if k in nodes})
    feeds = [{"ids": np.arange(start, 700, 37)} for start in range(3)]
    quantized, report = quantize(model, feeds, scheme=scheme)
    assert report.quantized_bytes < table.size * (0.8 if scheme == "4bit" else 1.4)
    assert quality(model, quantized, feeds) > least
    assert sqnr(results(model, feeds), np.concatenate([run_peer(quantized, f)[0].ravel() for f in feeds])) > least
    assert exint.compare(model.SerializeToString(), tmp_path / "q.onnx", feeds).layers
