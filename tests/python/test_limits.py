"""Each limit in docs/limits.md refuses what is past it, by name, and lets through what is not."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import exint
import large
from exint.errors import InvalidError, LimitError, UnsupportedError
from fronts import DIGITS, save
from graphs import assert_same, build, load, run, sample

ROOT = Path(__file__).resolve().parents[2]
X = {"x": np.float32([[1, 2]])}
SMALL = {"memory_limit": 4 << 20, "threads": 1}  # a refusal under this cap came before the work


def test_the_manual_lists_each_limit_with_its_value():
    header = (ROOT / "src/base/limits.h").read_text()
    limits = {name: eval(re.sub("U(LL)?", "", value)) for name, value in re.findall(r"#define (\w+) (.+)", header)}
    units = {"": 1, "MiB": 2**20, "GiB": 2**30}
    rows = re.findall(r"\| ([\d,]+) ?(.iB)? \| `(EXINT_MAX_\w+)` \|", (ROOT / "docs/limits.md").read_text())
    listed = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    assert listed == limits | {"EXINT_MAX_RANK": 8}


def nested(depth):
    """Written as bytes, since the protobuf package has a limit of its own."""

    def field(number, body):
        length, count = bytearray(), len(body)
        while count >= 128:
            length.append(count & 127 | 128)
            count >>= 7
        return bytes([number << 3 | 2, *length, count]) + body

    def branch(name, graph):
        return field(5, field(1, name) + field(6, graph))

    output = field(12, field(1, b"y"))
    graph = leaf = field(1, helper.make_node("Abs", ["x"], ["y"]).SerializeToString()) + output
    for _ in range(depth):
        head = helper.make_node("If", ["yes"], ["y"]).SerializeToString()
        graph = field(1, head + branch(b"then_branch", graph) + branch(b"else_branch", leaf)) + output
    model = build("", X, {"yes": True}, outputs=())
    rest = model.graph.SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph + rest)


def test_nesting():
    assert_same(exint.InferenceSession(nested(24)).run(None, X), [X["x"]])
    for depth in (25, 2000):
        with pytest.raises(LimitError, match="nested more than 24 deep"):
            exint.InferenceSession(nested(depth), **SMALL)


def test_rank():
    x = {"x": np.ones((1,) * 8, np.float32)}
    assert_same(run(build("y = Abs(x)", x), x), [x["x"]])
    for model in (build("y = Abs(x)", {"x": x["x"][None]}), build("y = Add(x, c)", X, {"c": x["x"][None]})):
        with pytest.raises(LimitError, match="9 axes; the limit is 8"):
            load(model)


def test_nodes():
    model = build("y = Abs(x)", X)
    model.graph.MergeFromString(b"\x0a\x00" * 1_000_000)
    with pytest.raises(LimitError, match="1000001 nodes; the limit is 1000000"):
        load(model, **SMALL)


@pytest.mark.parametrize("rows", [2**34, 2**40])
def test_tensor_bytes(rows):
    with pytest.raises(LimitError, match=f"above the limit of {2**36}"):
        run(build("e = Expand(x, s) y = Abs(e)", X, {"s": [rows, 2]}), X, **SMALL)


def doubling(times):
    nodes = " ".join(f"c{i + 1} = Concat<axis=0>(c{i}, c{i})" for i in range(times))
    return build(f"{nodes} y = Shape(c{times})", {}, {"c0": np.uint8([1])})


def test_folded_bytes():
    assert run(doubling(22), {})[0] == 2**22
    with pytest.raises(LimitError, match=r"folding constants needs more than the limit of 268\d{6} bytes"):
        load(doubling(36), memory_limit=2**30)


@pytest.mark.parametrize("nodes", ["c = Range(zero, many, one)", "c = ConstantOfShape(s)", "c = Tile(pair, s)"])
def test_a_large_constant_is_not_folded_as_the_model_loads(nodes):
    constants = {"zero": 0.0, "one": 1.0, "many": 2.0**22, "s": [2**22], "pair": [1.0, 2.0]}
    model = build(f"{nodes} a = Abs(c) m = ReduceMin(a) y = Max(x, m)", X, constants)
    session = load(model, **SMALL)
    with pytest.raises(LimitError, match="memory cap of 4194304"):
        session.run(None, X)
    assert_same(run(model, X), [X["x"]])


@pytest.mark.parametrize(
    ("nodes", "shapes", "message"),
    [
        ("y = MaxPool<kernel_shape=[1000001]>(x)", [(1, 1, 2)], "kernel_shape holds 1000001; expected 1 to 1000000"),
        ('y = MaxPool<kernel_shape=[32769,32768], auto_pad="SAME_UPPER">(x)', [(1, 1, 2, 2)], "1073741824 taps"),
        ("y = ConvTranspose<strides=[65,64]>(x, w)", [(1, 1, 2, 2), (1, 1, 65, 64)], "4096"),
    ],
)
def test_limits_of_operators(nodes, shapes, message):
    x = {"x": sample(shapes[0])}
    with pytest.raises(LimitError, match=message):
        run(build(nodes, x, {"w": sample(shapes[-1])}), x, **SMALL)


@pytest.mark.parametrize("size", [48_000, 1_000_000])
@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "Conv", "Depthwise"])
def test_a_window_of_seconds_of_sound(op, is_quantized, size):
    codes = np.random.default_rng(0).integers(0, 4, (1, 2, 2, size), np.uint8)
    codes[0, 0, 1, -1] = 9
    x = {"x": codes.reshape(1, 2, -1).astype(np.uint8 if is_quantized else np.float32)}
    w = np.ones((2, 1 if op == "Depthwise" else 2, size), np.int8 if is_quantized else np.float32)
    window, read = f"kernel_shape=[{size}], strides=[{size}]", "DQ({}, one)" if is_quantized else "Identity({})"
    node, want = {
        "MaxPool": (f"MaxPool<{window}>(a)", codes.max(3)),
        "AveragePool": (f"AveragePool<{window}>(a)", codes.mean(3)),
        "Conv": (f"Conv<{window}>(a, k)", codes.sum((1, 3))[:, None].repeat(2, 1)),
        "Depthwise": (f"Conv<{window}, group=2>(a, k)", codes.sum(3)),
    }[op]
    model = build(f"a = {read.format('x')} k = {read.format('w')} y = {node}", x, {"w": w, "one": 1.0})
    np.testing.assert_allclose(run(model, x)[0], want, rtol=1e-6)


def test_threads():
    assert exint.InferenceSession(DIGITS / "model.onnx", threads=256).threads == 256
    with pytest.raises(InvalidError, match="expected 1 to 256"):
        exint.InferenceSession(DIGITS / "model.onnx", threads=257)


def test_a_session_outlives_a_run_past_its_memory_cap():
    session = exint.InferenceSession(DIGITS / "model.onnx", memory_limit=2 << 20, threads=1)
    feed = {"image": sample((4, 1, 8, 8))}
    want = session.run(None, feed)
    with pytest.raises(LimitError, match="would pass the memory cap of 2097152"):
        session.run(None, {"image": np.zeros((4000, 1, 8, 8), np.float32)})
    assert_same(session.run(None, feed), want)


def test_the_memory_cap_on_the_command_line(cli):
    arguments = "run", DIGITS / "model.onnx", DIGITS / "seven.pgm", "--threads=1", "--memory-limit"
    cli(*arguments, "1.5G")
    assert "memory cap of 10240" in cli(*arguments, "10k", status=1).stderr
    for wrong in ("0", "-1", "1MB", "M", "1e99", ""):
        assert "expected a number of bytes" in cli(*arguments, wrong, status=2).stderr


def test_tuning_leaves_out_what_passes_the_memory_cap(tmp_path):
    """Winograd's weights are 8 times the size of the file's, and would not fit."""
    x = {"x": sample((1, 256, 3, 3), np.uint8)}
    model = build("y = ConvInteger(x, w)", x, {"w": sample((256, 256, 3, 3), np.int8)})
    session = load(model, memory_limit=3 << 20, threads=1)
    want = session.run(None, x)
    session.tune(tmp_path / "tuning", x)
    assert_same(session.run(None, x), want)
    assert_same(run(model, x, memory_limit=3 << 20, threads=1, tuning=tmp_path / "tuning"), want)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "ConvInteger", "QLinearConv"])
def test_a_convolution_has_no_ceil_mode(op):
    with pytest.raises(UnsupportedError, match="attribute 'ceil_mode'"):
        load(build(f"y = {op}<ceil_mode=1>(x, x)", X))


def with_external_data(locations):
    names = [f"c{i}" for i in range(len(locations))]
    model = large.model_of([helper.make_node("Concat", names, ["y"], axis=0)], inputs={})
    for name, location in zip(names, locations, strict=True):
        tensor = model.graph.initializer.add(name=name, dims=[1], data_type=TensorProto.UINT8)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.append(onnx.StringStringEntryProto(key="location", value=location))
    return model.SerializeToString()


def test_external_files(tmp_path):
    (tmp_path / "data").write_bytes(b"7")
    spellings = ["".join(("./", ".//")[i >> bit & 1] for bit in range(16)) + "data" for i in range(32769)]
    with pytest.raises(LimitError, match="more than the limit of 32768 files"):
        exint.InferenceSession(save(tmp_path / "m.onnx", with_external_data(spellings)))


def cache(snapshot, data):
    """The model's file and its links, where the second link leads to `data`."""
    up = "../" * (1 + snapshot.count("/"))
    return "c/blobs/1", "data", {f"{snapshot}/m": f"{up}c/blobs/1", f"{snapshot}/data": up + data, data: None}


# `links` gives each other path its target, or None for a plain file. The model is opened as its link m, if it has one.
@pytest.mark.parametrize(
    ("model", "location", "links", "is_read"),
    [
        ("a/m", "sub/data", {"a/sub/data": None}, True),
        ("a/m", "link", {"a/link": "sub/data", "a/sub/data": None}, True),
        ("a/m", "data", {"b/m": "../a/m", "b/data": None}, True),
        ("a/m", "sub/../../b/data", {"a/sub/x": None, "b/data": None}, False),
        ("a/m", "folder/data", {"a/folder": "../b", "b/data": None}, False),
        ("a/m", "link", {"a/link": "next", "a/next": "../a-2/data", "a-2/data": None}, False),
        ("m", "data", {"a/m": "../m", "a/data": "../secret", "secret": None}, False),
        (*cache("c/snapshots/r/onnx", "c/blobs/2"), True),
        (*cache("c/other/r", "c/blobs/2"), False),
        (*cache("c/snapshots/r", "c/token"), False),
        (*cache("c/snapshots/r", "d/blobs/2"), False),
        ("c/snapshots/r/m", "data", {"c/snapshots/r/data": "../../blobs/2", "c/blobs/2": None}, False),
    ],
)
def test_external_data_and_links(tmp_path, model, location, links, is_read):
    for name, target in (links | {model: None}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if target:
            (tmp_path / name).symlink_to(target)
        else:
            (tmp_path / name).write_bytes(with_external_data([location]) if name == model else b"\x07")
    path = tmp_path / next((name for name in links if name.endswith("/m")), model)
    if is_read:
        assert exint.InferenceSession(path).run(None, {})[0].tolist() == [7]
    else:
        with pytest.raises(InvalidError, match="outside the model's folder"):
            exint.InferenceSession(path)


def test_a_complaint_lists_only_the_first_of_many_inputs(cli, tmp_path):
    result = cli("run", save(tmp_path / "m.onnx", large.many_inputs(999).SerializeToString()), "z=x.npy", status=1)
    assert result.stderr.endswith("'x30' float32[?,?], and 968 more\n")


def test_a_plan_with_more_holes_than_it_keeps_track_of():
    y, early, kept = run(large.holes(3000), large.X)
    assert_same([y, early, kept], [np.tile(large.X["x"], (rows, 1)) for rows in (16, 1000, 1000)])
