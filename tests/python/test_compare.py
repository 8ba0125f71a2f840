import json
import logging
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import exint
from floats import cnn, images, initializer, linear, node, parse, producer, results, sentences, sqnr, transformer

PRODUCTS = ["stem", "depthwise", "pointwise", "side", "classify"]


def compare(model, quantized, feeds, **options):
    return exint.compare(model.SerializeToString(), quantized.SerializeToString(), feeds, **options)


def quantized_by(tool, model, feeds, folder):
    path = folder / "q.onnx"
    if tool.startswith("exint"):
        exint.quantize(model.SerializeToString(), path, feeds, scheme=tool.split()[1])
        return onnx.load(path)
    remaining = iter(feeds)

    class Reader:
        def get_next(self):
            return next(remaining, None)

    logging.disable(logging.WARNING)
    onnx.save(model, folder / "float.onnx")
    if tool == "dynamic":
        quantization.quantize_dynamic(folder / "float.onnx", path, weight_type=quantization.QuantType.QUInt8)
    else:
        options = {"quant_format": quantization.QuantFormat[tool], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(folder / "float.onnx", path, Reader(), per_channel=True, **options)
    logging.disable(logging.NOTSET)
    return onnx.load(path)


def spoil(model, name, factor):
    tensor = initializer(model, name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), name))


def scales_of(model, layer):
    """The names of the scales of a layer's weights and of its result."""
    product = next(n for n in model.graph.node if n.name in (layer, f"{layer}_quant"))
    if product.op_type == "QLinearConv":
        return product.input[4], product.input[6]
    after = product
    while after.op_type != "QuantizeLinear":
        after = next(n for n in model.graph.node if after.output[0] in n.input)
    return producer(model, product.input[1]).input[1], after.input[1]


@pytest.mark.parametrize("tool", ["exint static", "QDQ", "QOperator"])
@pytest.mark.parametrize("layer", ["stem", "depthwise", "pointwise"])
@pytest.mark.parametrize(("which", "factor"), [(0, 1.3), (1, 0.1), (1, 30)], ids=["weights", "narrow", "wide"])
def test_a_spoiled_scale_puts_its_layer_first(tmp_path, tool, layer, which, factor):
    quantized = quantized_by(tool, cnn(), images(8), tmp_path)
    before = {entry.position: entry for entry in compare(cnn(), quantized, images(4)).layers}
    spoil(quantized, scales_of(quantized, layer)[which], factor)
    worst, *others = compare(cnn(), quantized, images(4)).layers
    assert worst.name.removesuffix("_quant") == layer
    assert worst.own_sqnr < 20 and (worst.clipped > 0.1) == (factor < 1)
    assert all(entry.own_sqnr == before[entry.position].own_sqnr > 28 for entry in others)
    assert all(entry == before[entry.position] for entry in others if entry.position < worst.position)


@pytest.mark.parametrize("tool", ["exint static", "exint dynamic", "exint 4bit", "QDQ", "QOperator", "dynamic"])
def test_files_of_each_tool(tmp_path, tool):
    quantized, feeds = quantized_by(tool, cnn(), images(8), tmp_path), images(3, seed=1, shape=(5, 3, 12, 12))
    report = compare(cnn(), quantized, feeds)
    right, found = results(cnn(), feeds), results(quantized, feeds)
    assert (report.samples, report.unmatched_tensors) == (3, 0)
    assert report.sqnr == pytest.approx(sqnr(right, found))
    assert report.top1_agreement == np.mean(right.reshape(-1, 10).argmax(1) == found.reshape(-1, 10).argmax(1))
    names = [entry.name for entry in report.layers]
    assert [sum(name.startswith(product) for name in names) for product in PRODUCTS] == [1] * 5
    own = [entry.own_sqnr for entry in report.layers]
    assert own == sorted(own) and own[0] > 20
    last = max(report.layers, key=lambda entry: entry.position)
    assert (last.tensor, last.total_sqnr) == ("y", report.sqnr)


@pytest.mark.parametrize("tool", ["exint static", "exint dynamic", "dynamic"])
def test_a_transformer_on_inputs_of_several_lengths(tmp_path, tool):
    report = compare(transformer(), quantized_by(tool, transformer(), sentences(8), tmp_path), sentences(4))
    assert {"embed", "query", "key", "project"} <= {entry.name.removesuffix("_quant") for entry in report.layers}
    assert report.layers[0].own_sqnr > 30 and np.isnan(report.top1_agreement)


@pytest.mark.filterwarnings("ignore:the output's SQNR is only")
def test_the_figures_are_those_of_their_definitions(tmp_path):
    weights, feeds = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32), images(2, shape=(200, 4))
    exint.quantize(
        linear(weights).SerializeToString(), tmp_path / "q.onnx", feeds, percentile=90, bias_correction=False
    )
    quantized = onnx.load(tmp_path / "q.onnx")
    first, second = compare(linear(weights), quantized, feeds).layers
    x, step = np.concatenate([feed["x"] for feed in feeds]), (first.high - first.low) / 255
    assert (first.name, first.op, first.min, first.max) == ("x", "Input", x.min(), x.max())
    assert first.clipped == np.mean((x < first.low - step / 2) | (x > first.high + step / 2)) > 0.15
    rounded = np.round(np.clip(x, first.low, first.high) / step) * step
    assert first.own_sqnr == first.total_sqnr == pytest.approx(sqnr(x, rounded), abs=1e-3)
    scales = np.abs(weights).max(axis=1, keepdims=True) / 127
    close = np.round(weights / scales) * scales
    assert second.own_sqnr == pytest.approx(sqnr(x @ weights.T, x @ close.T), abs=1e-2)
    assert second.total_sqnr == pytest.approx(sqnr(x @ weights.T, rounded @ close.T), abs=1e-2)


def test_tensors_are_found_by_their_values_where_names_differ(tmp_path):
    quantized = quantized_by("exint static", cnn(), images(8), tmp_path)
    spoil(quantized, scales_of(quantized, "pointwise")[0], 1.3)
    want = [(entry.tensor, entry.own_sqnr) for entry in compare(cnn(), quantized, images(2)).layers]
    renamed = onnx.compose.add_prefix(quantized, "other/")
    assert [(entry.tensor, entry.own_sqnr) for entry in compare(cnn(), renamed, images(2)).layers] == want


def test_the_page_keeps_names_as_text_and_needs_nothing_else(tmp_path):
    name = "</title></svg><script>alert('&amp;')</script><img src=\"x\">é"
    model = cnn()
    node(model, "stem").name = name + "\x1b"
    report = compare(model, quantized_by("exint static", model, images(2), tmp_path), images(2), html=tmp_path / "p")
    tags, attributes, texts = [], [], []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.append(tag)
            attributes.extend(pairs)

        def handle_data(self, data):
            texts.append(data)

    Parser().feed((tmp_path / "p").read_text(encoding="utf-8"))
    assert tags.count("section") == tags.count("circle") == len(report.layers)
    assert not {"script", "img", "link"} & set(tags)
    assert all(value.startswith("#") for key, value in attributes if key in ("href", "src"))
    assert sum(f"{name}?" in text for text in texts) == 2


@pytest.mark.parametrize("sample", [np.full((2, 4), np.inf), np.zeros((0, 4))], ids=["infinite", "empty"])
def test_results_without_a_finite_value_are_not_called_exact(tmp_path, sample):
    model, feeds = linear(np.eye(4)), [{"x": np.float32(sample)}]
    report = compare(model, quantized_by("exint 4bit", model, [], tmp_path), feeds, html=tmp_path / "page.html")
    assert np.isnan([report.sqnr, report.top1_agreement, report.layers[0].own_sqnr]).all()


def test_bad_input(tmp_path):
    quantized = quantized_by("exint static", cnn(), images(2), tmp_path)
    narrow = quantized_by("exint dynamic", linear(np.eye(3, 4)), [], tmp_path)
    for first, second, feeds, words in [
        (quantized, cnn(), images(1), "give the float one first"),
        (transformer(), quantized, sentences(1), "the float model has no input 'x'"),
        (linear(np.eye(4)), narrow, images(1, shape=(1, 4)), r"output 'y' has shape \[1,3\] in the quantized model"),
        (cnn(), quantized, [], "no inputs"),
        (cnn(), quantized, [np.full((1, 3, 12, 12), np.nan, np.float32)], "sample 0: input 'x' holds NaN"),
    ]:
        with pytest.raises(exint.Error, match=words):
            compare(first, second, feeds, html=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()
    with pytest.raises(exint.Error, match="would be overwritten"):
        exint.compare(
            linear(np.eye(3, 4)).SerializeToString(), tmp_path / "q.onnx", np.ones((1, 4)), html=tmp_path / "q.onnx"
        )


@pytest.mark.parametrize(
    ("nodes", "x", "w"), [("Conv(x, w)", (2, 6, 3, 3), (6, 6, 1, 1)), ("MatMul(x, w)", (1, 2, 3, 6), (6, 6))]
)
def test_the_spread_across_channels(cli, tmp_path, nodes, x, w):
    """The channel of zeros does not count, so the median of the others is 2."""
    weights = np.diag(np.float32([1, -50, 0, 2, 3, 0.5])).reshape(w)
    model = parse("(float[?,?,?,?] x) => (float[?,?,?,?] y)", f"[layer] y = {nodes}", w=weights)
    paths = tmp_path / "m.onnx", tmp_path / "q.onnx"
    onnx.save(model, paths[0])
    np.save(tmp_path / "x.npy", np.ones(x, np.float32))
    exint.quantize(*paths, scheme="dynamic")
    (layer,) = exint.compare(*paths, [np.ones(x, np.float32)], html=tmp_path / "page.html").layers
    assert layer.spread == 25
    assert "<dt>spread<dd>25.0" in (tmp_path / "page.html").read_text()
    assert " 25.0 " in cli("compare", *paths, tmp_path / "x.npy").stdout
    assert json.loads(cli("compare", *paths, tmp_path / "x.npy", "--json").stdout)["layers"][0]["spread"] == 25
