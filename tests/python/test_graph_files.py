"""Reading model files, good and bad."""

import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import exint
from graphs import assert_same, build, load, run, sample

X = {"x": sample((2, 4, 5, 5))}
WEIGHTS = {"w": sample((3, 4, 3, 3), np.int8), "s": np.float32([0.5, 0.25, 1]), "one": 1.0, "shape": [2, -1]}
NODES = """q = Q(x, one) a = DQ(q, one) k = DQ<axis=0>(w, s) c = Conv<pads=[1,1,1,1]>(a, k) r = Relu(c)
    p = MaxPool<kernel_shape=[2,2]>(r) t = Transpose<perm=[0,2,3,1]>(p) y = Reshape(t, shape)"""


def good_model():
    return build(NODES, X, WEIGHTS)


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n"), "Git LFS pointer"),
        (lambda path: path.write_text("\n\n<!DOCTYPE html><html></html>"), "HTML page"),
        (lambda path: path.write_bytes(pickle.dumps({}, 2)), "PyTorch checkpoint"),
        (zipped, "PyTorch checkpoint"),
        (lambda path: path.write_text("Once upon a time"), "not an ONNX model"),
        (lambda path: path.write_bytes(good_model().SerializeToString()[:200]), "cut short"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, make, message):
    make(tmp_path / "m.onnx")
    with pytest.raises(exint.Error, match=f"m.onnx: .*{message}"):
        exint.InferenceSession(tmp_path / "m.onnx")


def test_every_prefix_of_a_model_is_refused():
    model = good_model()
    del model.opset_import[1]
    data = model.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(exint.Error):
            exint.InferenceSession(data[:length], threads=1)


def test_a_damaged_model_runs_or_is_refused():
    data = np.frombuffer(good_model().SerializeToString(), np.uint8)
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(3000):
        damaged = data.copy()
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            exint.InferenceSession(damaged.tobytes(), threads=1).run(None, X)
        except exint.Error:
            refused += 1
    assert 0 < refused < 3000


@pytest.mark.parametrize("lowering", [True, False])
@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", {}, "cycle"),
        ("a = Foo(x) b = Foo(a) y = my.Bar(b)", {}, "unsupported operators: Foo, my.Bar$"),
        ("y = Convert(x)", {}, "unsupported operator: Convert"),
        ("y = Relu(nothing)", {}, "Relu 'y'.*no tensor named 'nothing'"),
        ("y = Relu(x) y = Abs(x)", {}, "'y' is defined twice"),
        ("z = Relu(x)", {}, "output 'y'"),
        ("y = Relu<slope=1>(x)", {}, "Relu 'y'.*attribute 'slope'"),
        ("y = Softmax<axis=1.5>(x)", {}, "'axis' must be an int"),
        ("y = Softmax<axis=4>(x)", {}, "Softmax 'y'.*axis 4 is out of range"),
        ("y = Add(x)", {}, "1 inputs; expected 2"),
        ("y = Add(x, c)", {"c": 1}, "is int64; expected float32"),
        ("y = Add(x, c)", {"c": [1.0, 2.0]}, r"\[2,4,5,5\] and \[2\] do not broadcast"),
        ("y = Cast<to=8>(x)", {}, "data type 8"),
        ("y = Q(x, s)", {"s": np.inf}, "QuantizeLinear 'y'.*scale is inf"),
        ("y = Q(x, s)", {"s": np.nan}, "scale is -?nan"),
        ("a = Abs(x) y = Q(a, s)", {"s": [1.0, 2.0]}, r"'y'.*scales have shape \[2\].*needs \[4\]"),
        ("y = Q<axis=7>(x, s)", {"s": [1.0, 2.0]}, "axis 7 is out of range"),
        ("y = Q(x, s, z)", {"s": 1.0, "z": np.uint8([1, 2])}, "1 scales but 2 zero points"),
        ("y = Conv(x, w)", {"w": sample((3, 5, 1, 1))}, "Conv 'y'.*do not fit the 4 channels"),
        ("y = Conv<group=0>(x, w)", {"w": sample((3, 4, 1, 1))}, "0 group"),
        ("y = Conv<strides=[0,1]>(x, w)", {"w": sample((3, 4, 1, 1))}, "strides holds 0"),
        ("y = Conv<pads=[1,1]>(x, w)", {"w": sample((3, 4, 1, 1))}, "pads has 2 entries; expected 4"),
        ("y = Conv(x, w)", {"w": sample((3, 4, 6, 1))}, "window spans 6"),
        ("y = Conv(x, w, b)", {"w": sample((3, 4, 1, 1)), "b": [1.0]}, r"bias has shape \[1\]"),
        ('y = MaxPool<kernel_shape=[1,1], auto_pad="SAME">(x)', {}, "auto_pad is 'SAME'"),
        ("y = MatMul(x, w)", {"w": sample((4, 4))}, "cannot be multiplied"),
        ("y = Reshape(x, s)", {"s": [3, -1]}, r"cannot take the shape \[3,-1\]"),
        ("y = Expand(x, s)", {"s": [2**40, 2**40, 1, 1, 1, 1]}, "above the limit"),
        ("y = Unsqueeze(x, a)", {"a": [0, 1, 2, 3, 4]}, "9 axes; the limit is 8"),
        ("y = Transpose<perm=[0,0,1,2]>(x)", {}, "perm must list"),
        ("y = Gather(x, i)", {"i": [0, 2]}, "Gather 'y'.*index 2 is out of range"),
        ("y = Slice(x, a, a, a, a)", {"a": [0]}, "a step is 0"),
        ("y, z = Split<axis=1>(x, s)", {"s": [1, 2]}, "do not add up"),
        ("y = Concat<axis=0>(x, c)", {"c": [1.0]}, "cannot be joined"),
        ('y = Pad<mode="mirror">(x, p)', {"p": [0] * 8}, "mode is 'mirror'"),
    ],
)
def test_a_bad_graph_gets_a_message_that_names_the_cause(nodes, constants, message, lowering):
    with pytest.raises(exint.Error, match=message):
        run(build(nodes, X, constants), X, lowering=lowering)


@pytest.mark.parametrize("opset", [6, 30])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(exint.Error, match=f"opset {opset}; exint reads 7 to 29"):
        load(build("y = Relu(x)", X, opset=opset))


def test_a_tensor_must_hold_what_its_shape_says():
    model = good_model()
    model.graph.initializer[0].dims[0] = 2**30
    with pytest.raises(exint.Error, match="tensor 'w'.*limit|holds 108 bytes"):
        load(model)


def test_nodes_may_come_in_any_order():
    model = good_model()
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(reversed(nodes))
    assert_same(run(model, X), run(good_model(), X))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_tensors_written_number_by_number(dtype):
    values = sample((2, 3), dtype)
    model = build("y = Identity(c)", {})
    model.graph.initializer.append(
        helper.make_tensor("c", helper.np_dtype_to_tensor_dtype(values.dtype), (2, 3), values)
    )
    assert not model.graph.initializer[0].raw_data
    assert_same(run(model, {}), [values])


def test_a_very_deep_graph_in_reverse_order():
    depth = 100_000
    x = {"x": np.float32([3])}
    model = build("y = Identity(t0)", x)
    model.graph.node.extend(helper.make_node("Neg", [f"t{i + 1}"], [f"t{i}"]) for i in range(depth - 1))
    model.graph.node.append(helper.make_node("Neg", ["x"], [f"t{depth - 1}"]))
    assert_same(run(model, x), [x["x"]])


def save_with_external_data(folder):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(good_model(), folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return folder / "m.onnx"


def point_data_at(path, **entries):
    model = onnx.load(path, load_external_data=False)
    assert model.graph.initializer[0].data_location == TensorProto.EXTERNAL
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_external_data(tmp_path):
    path = save_with_external_data(tmp_path)
    assert_same(exint.InferenceSession(path).run(None, X), run(good_model(), X))
    with pytest.raises(exint.Error, match="load it by its path"):
        exint.InferenceSession(path.read_bytes())


def test_external_data_in_a_hugging_face_cache(tmp_path):
    save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshots/main").mkdir(parents=True)
    for name, blob in [("m.onnx", "1a"), ("m.data", "2b")]:
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshots/main" / name).symlink_to(f"../../blobs/{blob}")
    assert_same(exint.InferenceSession(tmp_path / "snapshots/main/m.onnx").run(None, X), run(good_model(), X))


@pytest.mark.parametrize("location", ["../model-2/m.data", "{root}/model-2/m.data", "link"])
def test_external_data_stays_in_the_folder_of_the_model(tmp_path, location):
    save_with_external_data(tmp_path / "model-2")
    path = save_with_external_data(tmp_path / "model")
    (tmp_path / "model/link").symlink_to(tmp_path / "model-2/m.data")
    point_data_at(path, location=location.format(root=tmp_path))
    with pytest.raises(exint.Error, match="outside the model's folder"):
        exint.InferenceSession(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "'gone': cannot open"),
        ({"offset": "100000"}, "cut short"),
        ({"offset": "-1"}, "not a size"),
        ({"length": "7"}, "length is 7"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    path = save_with_external_data(tmp_path)
    point_data_at(path, **entries)
    with pytest.raises(exint.Error, match=f"tensor 'w'.*{message}"):
        exint.InferenceSession(path)
