"""Static training: what is trained is the file that is served."""

import copy
import io
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper
from torch import nn
from torch.nn import functional as F

import exint
from exint.torch import export, prepare_static
from exint.torch._static.capture import capture
from exint.torch._static.operators import OPERATORS
from exint.torch._static.rounding import Range
from exint.torch._static.signature import Signature


class Mobile(nn.Module):
    """Depthwise layers, SiLU, HardSwish, squeezing and excitation, a residual, a Concat, and both kinds of pooling."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.SiLU())
        self.depthwise = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.BatchNorm2d(16), nn.Hardswish())
        self.excite, self.project, self.mix = nn.Conv2d(16, 16, 1), nn.Conv2d(16, 16, 1), nn.Conv2d(32, 9, 3)
        self.head = nn.Linear(9, 5)
        self.stem[1].running_var.uniform_(0.1, 0.5)

    def forward(self, x):
        x = self.stem(x)
        y = self.depthwise(x)
        y = F.relu(x + self.project(y * self.excite(F.adaptive_avg_pool2d(y, 1)).sigmoid()))
        y = self.mix(torch.cat([F.max_pool2d(y, 2), F.avg_pool2d(x, 2)], 1))
        return self.head(F.relu6(y).mean((2, 3)))


class Tagger(nn.Module):
    """Keywords, a mask, a layer that runs twice, equal parameters in float, and a nested result."""

    def __init__(self):
        super().__init__()
        self.words, self.first, self.second = nn.Embedding(20, 16), nn.LayerNorm(16), nn.LayerNorm(16)
        self.twice, self.values = nn.Linear(16, 16), nn.Linear(16, 6)

    def forward(self, ids, *, mask, scale):
        x = self.first(self.words(ids))
        x = self.twice(F.gelu(self.twice(x))).masked_fill(~mask[..., None], 0)
        start, end = self.values(self.second(x)).chunk(2, -1)
        return {"spans": (start * scale, end), "best": end.argmax(-1), "nothing": None}


def images(count, seed=1):
    return torch.randn(count, 3, 12, 12, generator=torch.Generator().manual_seed(seed))


def sentences(count, length):
    ids = torch.randint(20, (count, length), generator=torch.Generator().manual_seed(length))
    return {"ids": ids, "mask": ids > 2, "scale": 2}


@pytest.fixture(scope="module")
def plain():
    torch.manual_seed(0)
    return Mobile().eval()


@pytest.fixture(scope="module")
def prepared(plain):
    return prepare_static(plain, images(20))


@pytest.fixture
def model(prepared):
    return copy.deepcopy(prepared)


def distil(model, plain, steps, learning_rate):
    optimizer = torch.optim.Adam(model.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        x = images(16, 100 + step)
        optimizer.zero_grad()
        F.mse_loss(model(x), plain(x).detach()).backward()
        optimizer.step()
        schedule.step()


def cosine(a, b):
    return float(F.cosine_similarity(a.flatten(), b.flatten(), 0))


def test_a_model_may_be_given_one_tensor_twice_write_to_it_and_return_it():
    class Difference(nn.Linear):
        def forward(self, a, b):
            return b, super().forward(a.mul_(2)) - b

    plain, same = Difference(8, 8), torch.linspace(-1, 1, 32).view(4, 8)
    model = prepare_static(plain, [(same, same)])
    assert same.max() == 1
    for found, expected in zip(model(same, -same), plain(same.clone(), -same), strict=True):
        torch.testing.assert_close(found, expected, atol=0.1, rtol=0)


def test_it_starts_as_the_quantizers_file(plain, model, tmp_path):
    floats = capture(plain, Signature(plain, [images(8)], {}), [images(8)], [0]).model.SerializeToString()
    samples = [x.numpy() for x in images(20).split(8)]
    exint.quantize(floats, tmp_path / "q.onnx", samples, equalize=False, uniform_bits=True)
    x = images(30, 2)
    (expected,) = exint.InferenceSession(tmp_path / "q.onnx").run(None, {"x": x.numpy()})
    np.testing.assert_array_equal(model(x).detach().numpy(), expected)
    (exact,) = exint.InferenceSession(floats).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(exact, plain(x).detach().numpy(), atol=1e-5)
    assert not any("running" in key for key in model.state_dict())


def test_the_file_has_the_bits_of_training(plain, model, tmp_path):
    before = copy.deepcopy(model.state_dict())
    distil(model, plain, 3, 1e-3)
    assert [name for name, p in model.named_parameters() if torch.equal(p, before[name])] == []
    export(model, images(1), tmp_path / "m.onnx", input_names=["scale"], output_names=["logits"])
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    file = onnx.load(tmp_path / "m.onnx")
    assert {node.domain for node in file.graph.node} == {""}
    session = exint.InferenceSession(tmp_path / "m.onnx", strict=True)
    assert [step.is_integer for step in session.steps() if "Pool" in step.op or step.op == "ReduceMean"] == [True] * 4
    x = images(33, 2)
    expected = model(x).detach().numpy()
    for part in np.s_[:], np.s_[5:6]:
        np.testing.assert_array_equal(session.run(["logits"], {"scale": x[part].numpy()})[0], expected[part])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (other,) = onnxruntime.InferenceSession(tmp_path / "m.onnx", options).run(None, {"scale": x.numpy()})
    assert np.linalg.norm(other - expected) < 0.01 * np.linalg.norm(expected)


def test_gradients_are_near_the_float_models(plain, model):
    found = []
    for network in copy.deepcopy(plain), model:
        x = images(16).requires_grad_()
        network(x).square().sum().backward()
        found.append([x.grad, network.head.weight.grad, network.head.bias.grad])
    assert min(map(cosine, *found)) > 0.97


def test_the_gradients_of_a_range():
    """Against autograd's, of the formula with a rounding that passes gradients."""
    gains = torch.tensor([0.1, -0.2], requires_grad=True)
    tensors = {"r.log_gain": gains, "r.initial_scale": torch.tensor(0.01), "r.initial_zero_point": torch.tensor(90)}
    x, g = (2 * images(1)).requires_grad_(), images(1, 2)
    scale, zero = Range("r", 0, 255).scale_and_zero(tensors)
    assert (float(scale.detach()), float(zero.detach())) == pytest.approx(
        ((0.9 * np.e**0.1 + 1.65 / np.e**0.2) / 255, 108)
    )
    steps = x / scale
    codes = (steps + (steps.round() - steps).detach() + zero).clamp(-0.25, 255.25)
    codes = codes + (codes.round() - codes).detach()
    expected = torch.autograd.grad((codes - zero) * scale, [x, gains], g)
    found = torch.autograd.grad(Range("r", 0, 255).reals(tensors, x, codes.detach().round().byte()), [x, gains], g)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_state_dicts_copies_and_pickles(plain, model):
    x, other = images(4), prepare_static(plain, 3 * images(1, 5) + 1)
    distil(model, plain, 2, 1e-3)
    expected = model(x)
    assert not torch.equal(other(x), expected)
    other.load_state_dict(model.state_dict())
    torch.save(model, file := io.BytesIO())
    for twin in other, copy.deepcopy(model).train(), torch.load(io.BytesIO(file.getvalue()), weights_only=False):
        assert torch.equal(twin(x), expected)
    model.head.bias.data += 1
    with torch.inference_mode():
        assert (model(x) - expected).mean().item() == pytest.approx(1, abs=0.01)
    assert torch.autograd.grad(model(x).sum(), model.head.bias)[0].tolist() == [4] * 5


def test_few_bits_are_learned_and_packed(plain, tmp_path):
    model = prepare_static(plain, images(20), weight_bits={"*": 3, "stem.*": 6}, exclude="head", activations="int8")
    x = images(64, 2)
    before = F.mse_loss(model(x), plain(x))
    distil(model, plain, 40, 1e-3)
    assert F.mse_loss(model(x), plain(x)) < 0.5 * before
    export(model, x, tmp_path / "m.onnx")
    constants = {tensor.name: tensor for tensor in onnx.load(tmp_path / "m.onnx").graph.initializer}
    codes = {name: onnx.numpy_helper.to_array(constants[f"{name}.weight/codes"]) for name in ("mix", "stem.0")}
    assert (codes["mix"].dtype.name, *np.unique(codes["mix"].astype(int))) == ("int4", *range(-4, 4))
    assert 16 < np.abs(codes["stem.0"]).max() <= 32
    assert "head.weight/codes" not in constants
    assert model.head.weight.grad.any()
    (served,) = exint.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x.numpy()})
    np.testing.assert_array_equal(served, model(x).detach().numpy())


def test_keywords_lengths_and_nested_results(tmp_path):
    torch.manual_seed(0)
    plain = Tagger()
    plain.second.bias.requires_grad = plain.values.weight.requires_grad = False
    model = prepare_static(plain, iter([sentences(8, 5), sentences(8, 9)]), varying_axes=[0, 1])
    assert plain.training
    call = sentences(3, 7)
    results = [network(call["ids"], scale=2, mask=call["mask"]) for network in (plain, model)]
    for result in results:
        result["spans"][0].square().sum().backward()
    assert results[1]["nothing"] is None
    assert torch.equal(results[1]["best"], results[1]["spans"][1].argmax(-1))
    for name in "words.weight", "first.weight", "second.weight", "first.bias":
        assert cosine(plain.get_parameter(name).grad, model.get_parameter(name).grad) > 0.99
    assert model.second.bias.grad is model.values.weight.grad is None
    assert sum(name.endswith(".weight") and "twice" in name for name in model.state_dict()) == 1

    export(model, call, tmp_path / "m.onnx")
    served = exint.InferenceSession(tmp_path / "m.onnx").run(None, {n: call[n].numpy() for n in ("ids", "mask")})
    np.testing.assert_array_equal(served[1], results[1]["spans"][1].detach().numpy())
    with pytest.raises(ValueError, match="scale differs from the first sample's"):
        model(**{**call, "scale": 3})


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).resolve().parents[2] / "docs/static-training.md").read_text()
    (block,) = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(block, {})


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(4, 4), function

    def forward(self, x):
        return self.function(self.layer(x))


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (Calls(lambda x: x if x.sum() > 0 else -x), {}, "PyTorch cannot capture the model as one graph"),
        (Calls(lambda x: x.cumsum(1)), {}, "cannot take the CumSum .*no gradient"),
        (Calls(lambda x: x + torch.rand_like(x)), {}, "numbers differ from run to run"),
        (Calls(torch.relu), {"exclude": "head"}, "exclude: no layer with weights has a name like 'head'"),
        (nn.ReLU(), {}, "nothing to quantize"),
        (nn.Linear(5, 4), {}, "fails on the first sample"),
        (nn.Linear(4, 4), {"samples": []}, "there are no samples"),
        (nn.Linear(4, 4), {"weight_bits": 1}, "weight_bits is 1"),
        (nn.Linear(4, 4), {"min_sqnr": 30}, "takes no argument 'min_sqnr'"),
        (nn.Linear(4, 4).half(), {}, r"prepare model\.float\(\)"),
        (exint.torch.Linear(4, 4, config=exint.train.config_v3()), {}, "quantized already"),
    ],
)
@pytest.mark.filterwarnings("ignore:the output.s SQNR")
def test_what_it_cannot_take(network, options, message):
    with pytest.raises(exint.Error, match=message):
        prepare_static(network, **{"samples": torch.randn(8, 4), **options})


def test_gradients_of_another_function_are_refused(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Tanh", OPERATORS["Sigmoid"])
    with pytest.raises(exint.Error, match="cannot follow the operators that lead up to"):
        prepare_static(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), torch.randn(8, 4))


def test_misuse(model, tmp_path):
    with pytest.raises(exint.Error, match=r"the arguments are \['y'\]"):
        model(y=images(1))
    with pytest.raises(exint.Error, match=r"x is torch\.float32 with 3 axes"):
        model(images(1)[0])
    with pytest.raises(exint.Error, match="not a wrapper"):
        export(nn.Sequential(model), images(1), tmp_path / "m.onnx")
    with pytest.raises(exint.Error, match="no second derivatives"):
        torch.autograd.grad(model(images(1)).sum(), model.head.weight, create_graph=True)
    with pytest.raises(exint.Error, match="expected distinct names"):
        export(model, images(1), tmp_path / "m.onnx", output_names=["x"])
    model.mix.weight.data[0] = torch.nan
    with pytest.raises(exint.Error, match=r"mix\.weight is infinite or NaN"):
        model(images(1))
    with pytest.raises(exint.Error, match="needs float32"):
        model.double()(images(1))


X, CHANNELS = (2, 4, 6, 6), (4,)
NODES = [
    *(
        (op, {}, [X])
        for op in ["Selu", "Softsign", "Mish", "Softplus", "HardSwish", "Erf", "GlobalMaxPool", "GlobalAveragePool"]
    ),
    *((op, {"alpha": 0.3}, [X]) for op in ["Celu", "Elu", "HardSigmoid", "LeakyRelu"]),
    *((f"Reduce{op}", {"keepdims": 0}, [X, [1, -1]]) for op in ["Mean", "Sum", "Max", "Min", "L1", "L2", "LogSumExp"]),
    *((op, {}, [X, (4, 1, 1)]) for op in ["PRelu", "Min", "Max", "Sum"]),
    *((op, {"axis": 2}, [X]) for op in ["Softmax", "LogSoftmax", "Flatten"]),
    ("Gelu", {"approximate": "tanh"}, [X]),
    ("Conv", {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2], "group": 2}, [X, (6, 2, 3, 2), (6,)]),
    ("ConvTranspose", {"pads": [1] * 4, "strides": [2, 2], "output_padding": [1, 0]}, [X, (4, 3, 3, 3)]),
    ("Gemm", {"transA": 1, "alpha": 2.0, "beta": 0.5}, [(3, 2), (3, 4), CHANNELS]),
    ("Einsum", {"equation": "nchw,c->nh"}, [X, CHANNELS]),
    ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}, [X]),
    ("AveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4}, [X]),
    ("LayerNormalization", {"axis": 2}, [X, (6, 6), (6, 6)]),
    ("GroupNormalization", {"num_groups": 2}, [X, CHANNELS, CHANNELS]),
    ("InstanceNormalization", {}, [X, CHANNELS, CHANNELS]),
    ("Reshape", {}, [X, [0, -1, 3]]),
    ("Unsqueeze", {}, [X, [-1, 1]]),
    ("Expand", {}, [(4, 1), [2, 1, 3]]),
    ("Tile", {}, [X, [1, 2, 1, 3]]),
    ("Slice", {}, [X, [-1, 1], [-99, 99], [3, 1], [-2, 2]]),
    ("Gather", {"axis": -2}, [X, [[0, -1], [2, 2]]]),
    ("GatherElements", {"axis": 1}, [(2, 4), [[0, -1], [2, 2]]]),
    ("GatherND", {}, [X, [[0, -1], [1, 2]]]),
    *(("Pad", {"mode": mode}, [X, [0, 0, 1, 2, 0, 0, 3, 0]]) for mode in ("constant", "reflect", "edge", "wrap")),
    (
        "Resize",
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        [X, None, None, [2, 4, 9, 4]],
    ),
    ("Resize", {"coordinate_transformation_mode": "align_corners", "mode": "linear"}, [X, None, None, [2, 4, 9, 4]]),
    *(("DepthToSpace", {"blocksize": 2, "mode": mode}, [(2, 8, 3, 3)]) for mode in ("DCR", "CRD")),
    ("SpaceToDepth", {"blocksize": 2}, [X]),
]


@pytest.mark.parametrize(("op", "attributes", "operands"), NODES)
def test_operators_in_pytorch_are_exints(op, attributes, operands):
    """A tuple is the shape of some floats, and a list holds integers."""
    torch.manual_seed(0)
    inputs = [torch.randn(x) if isinstance(x, tuple) else x and torch.tensor(x) for x in operands]
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    constants = [onnx.numpy_helper.from_array(x.numpy(), name) for x, name in zip(inputs, names, strict=True) if name]
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node(op, names, ["y"], **attributes)], "one", [], [output], constants)
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    (expected,) = exint.InferenceSession(file.SerializeToString(), threads=1).run(None, {})
    torch.testing.assert_close(OPERATORS[op](attributes, *inputs), torch.from_numpy(expected), rtol=1e-4, atol=1e-5)
