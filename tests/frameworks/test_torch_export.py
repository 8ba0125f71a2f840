"""An exported layer gives the bits of its forward pass in training."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import prune

import exint
from exint import train


def forward(lhs, rhs=None, accumulator=None):
    config = train.dot_general_make(lhs.bits, (rhs or lhs).bits)
    config.fwd = train.DotGeneralRaw(lhs, rhs or lhs, accumulator)
    return config


CONSTANT = train.ConstantCalibration(2.5)
FUSED = [
    train.config_v3(),
    forward(train.Tensor(4, preserve_max_val=True), train.Tensor(2)),
    forward(train.Tensor(8, po2_scale=True)),
    forward(train.Tensor(8, calibration=CONSTANT), train.Tensor(8)),
    forward(train.Tensor(6, calibration=CONSTANT, po2_scale=True), train.Tensor(8)),
]
OTHERS = [
    forward(train.Tensor(8, preserve_zero=False)),
    forward(train.Tensor(1), train.Tensor(8)),
    forward(train.Tensor(8), train.Tensor(1)),
    forward(train.Tensor(), train.Tensor(4)),
    forward(train.Tensor(12, calibration=CONSTANT), train.Tensor(12, round=False)),
    forward(train.Tensor(8, clip=False), train.Tensor()),
    forward(train.Tensor(8, po2_scale=True, use_fake_quant=True)),
    forward(train.Tensor(4), accumulator="bfloat16"),
    forward(train.Tensor(), train.Tensor(1)),
    train.grouped(lhs_bits=None),
    train.grouped(2, 16, lhs_bits=None),
    train.grouped(8, 64, lhs_bits=None),
]


class SideBySide(nn.Module):
    """One export serves many configurations, as each takes seconds."""

    def __init__(self, configs):
        super().__init__()
        torch.manual_seed(0)
        convs = [
            lambda: nn.Conv2d(16, 24, 3, padding=1),
            lambda: nn.Conv2d(16, 8, (3, 2), (2, 1), (0, 2), (1, 2), 4, bias=False),
            lambda: nn.Conv2d(16, 16, 3, padding=1, groups=16, padding_mode="reflect"),
        ]
        linears = [exint.torch.convert(nn.Linear(600, 70, bias=i % 3 != 1), c) for i, c in enumerate(configs)]
        plain = [c for c in configs if c.fwd.dg_accumulator_dtype != "bfloat16"]
        self.linears = nn.ModuleList(linears)
        self.convs = nn.ModuleList(exint.torch.convert(convs[i % 3](), c) for i, c in enumerate(plain))

    def forward(self, rows, images):
        return [layer(rows) for layer in self.linears] + [layer(images) for layer in self.convs]


def inputs(batch):
    rows, images = torch.randn(batch, 5, 600), torch.randn(batch, 16, 9, 10) * torch.rand(batch, 1, 1, 1)
    rows[0, 1], rows[0, 2], images[-1] = 0, 1e-38, images[-1] * (batch < 3)
    rows[1, 0, 7], rows[1, 1, 0], images[0, 1, 2, 3] = torch.nan, torch.inf, -torch.inf
    return rows, images


@pytest.mark.parametrize("configs", [FUSED, OTHERS], ids=["fused", "others"])
def test_every_configuration_serves_the_same_bits(configs, cli, tmp_path):
    model, path = SideBySide(configs), tmp_path / "model.onnx"
    outputs = [f"y{i}" for i in range(len(model.linears) + len(model.convs))]
    exint.torch.export(model, inputs(2), path, input_names=["rows", "images"], output_names=outputs)
    assert model.training
    onnx.checker.check_model(path, full_check=True)
    rows, images = inputs(4)
    expected, feed = [y.detach().numpy() for y in model(rows, images)], {"rows": rows.numpy(), "images": images.numpy()}

    for name, array in feed.items():
        np.save(tmp_path / f"{name}.npy", array)
    cli("run", path, tmp_path / "rows.npy", tmp_path / "images.npy", "-o", tmp_path)
    unfused = exint.InferenceSession(path, lowering=False).run(None, feed)
    peer = onnxruntime.InferenceSession(path).run(None, feed)
    for i, name in enumerate(outputs):
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected[i], name, strict=True)
        np.testing.assert_array_equal(unfused[i], expected[i], name)
        np.testing.assert_allclose(peer[i], expected[i], rtol=0, atol=0 if configs is FUSED else 1e-5, err_msg=name)


@pytest.mark.parametrize("config", FUSED[::2])
def test_a_layer_is_one_step_with_int8_weights(config, tmp_path):
    torch.manual_seed(0)
    shared = nn.Linear(64, 64)
    model = nn.Sequential(nn.Conv2d(1, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 4), nn.Flatten(), shared, nn.ReLU(), shared)
    path, x = tmp_path / "model.onnx", torch.randn(7, 1, 6, 6)
    exint.torch.export(exint.torch.convert(model, config), x[:1], path, input_names=["x"])
    assert path.stat().st_size < 1.3 * sum(p.numel() for p in model.parameters())
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    session = exint.InferenceSession(path, strict=True)
    assert session.get_outputs()[0].shape == ["batch", 64]
    steps = session.steps({"x": x.numpy()})
    assert [(step.op, step.is_integer) for step in steps] == [("ConvInteger", True)] * 2 + [("MatMulInteger", True)] * 2
    x[3, 0, 0, 0] = torch.nan
    np.testing.assert_array_equal(session.run(None, {"x": x.numpy()})[0], model(x).detach())


def serve(model, path, *inputs):
    """The session, and its steps, once it has given the model's bits."""
    session = exint.InferenceSession(path)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    for found, expected in zip(session.run(None, feed), model.eval()(*inputs), strict=True):
        np.testing.assert_array_equal(found, expected.detach(), strict=True)
    return session, session.steps(feed)


class OtherLayers(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.rows = nn.ModuleList([nn.Conv1d(4, 6, 3, 2, 1), nn.ConvTranspose1d(4, 6, 4, 2, 1, groups=2)])
        self.images = nn.ConvTranspose2d(4, 3, 3, 2, dilation=(1, 2))
        self.volumes = nn.ModuleList(
            [nn.Conv3d(4, 6, (2, 3, 1), 2, 1), nn.ConvTranspose3d(4, 2, 2, 2, output_padding=1)]
        )
        self.conv1d, self.grouped = transformers.Conv1D(9, 40), transformers.Conv1D(70, 40)
        self.halves, self.fake = nn.Linear(40, 5), nn.ConvTranspose1d(4, 6, 2, groups=2)

    def forward(self, rows, volumes):
        layers = [*self.rows, self.fake, self.conv1d, self.grouped, self.halves]
        return (
            *(layer(rows) for layer in layers),
            self.images(volumes[:, :, 0], output_size=(14, 17)),
            *(layer(volumes) for layer in self.volumes),
        )


def test_the_other_layers_serve_the_same_bits(tmp_path):
    model, path = exint.torch.convert(OtherLayers(), train.config_v3()), tmp_path / "model.onnx"
    exint.torch.convert(model.grouped, train.grouped())
    exint.torch.convert(model.halves, train.grouped(1, 16))
    exint.torch.convert(model.fake, OTHERS[6])
    exint.torch.export(model, (torch.randn(2, 4, 40), torch.randn(2, 4, 5, 6, 7)), path)
    onnx.checker.check_model(path, full_check=True)
    for batch in 1, 3:
        _, steps = serve(model, path, torch.randn(batch, 4, 40), torch.randn(batch, 4, 5, 6, 7))
    products = [step for step in steps if step.op in ("ConvTranspose", "ConvInteger", "MatMulNBits")]
    assert [step.name.partition("/")[0] for step in products if not step.is_integer] == ["fake"]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1, bias=False) for _ in range(3))
        self.norms = nn.ModuleList(nn.BatchNorm2d(16) for _ in range(3))
        for tensor in self.norms.state_dict().values():
            tensor.copy_(torch.rand(tensor.shape) + 0.5)

    def forward(self, x):
        x = self.norms[0](self.convs[0](x)).relu()
        y = self.norms[1](self.convs[1](x)).relu()
        return [nn.functional.max_pool2d((self.norms[2](self.convs[2](y)) + x).relu(), 2)]


def test_normalization_relu_and_add_join_the_product(tmp_path):
    torch.manual_seed(0)
    model, x = exint.torch.convert(Residual(), train.config_v3()), torch.randn(4, 16, 12, 12)
    exint.torch.export(model, x, tmp_path / "model.onnx")
    session = exint.InferenceSession(tmp_path / "model.onnx")
    assert [step.op for step in session.steps({"x": x.numpy()}) if step.op != "Copy"] == ["ConvInteger"] * 3 + [
        "MaxPool"
    ]
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):  # where PyTorch fuses its multiply-adds
        serve(model, tmp_path / "model.onnx", x)
    np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], model.eval()(x)[0].detach(), atol=0.05)


class Tied(nn.Module):
    def __init__(self, configs):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(700, 100) for _ in configs)
        self.heads = nn.ModuleList(nn.Linear(100, 700, bias=False) for _ in configs)
        for i, config in enumerate(configs):
            self.heads[i].weight = self.tables[i].weight
            exint.torch.convert(self, config, f"heads.{i}")

    def forward(self, ids):
        rows = [table(ids) for table in self.tables]
        return rows + [head(x) for head, x in zip(self.heads, rows, strict=True)]


def test_a_table_whose_head_is_converted_is_stored_once_as_codes(tmp_path):
    model, path = Tied([train.config_v3(), train.grouped(), train.dot_general_make(None, 1)]), tmp_path / "model.onnx"
    exint.torch.export(model, torch.zeros(2, 3, dtype=torch.int64), path)
    sizes = [len(tensor.raw_data) for tensor in onnx.load(path).graph.initializer]
    assert [size // 700 for size in sizes if size > 700 * 16] == [100, 128 // 2, 128 // 4]
    _, steps = serve(model, path, torch.randint(700, (3, 9)))
    assert [step.op for step in steps if step.op.startswith("MatMul")] == ["MatMulInteger"] + ["MatMulNBits"] * 2


def test_a_decoder_keeps_its_cache(tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=2000, n_positions=32, n_embd=64, n_layer=1, n_head=4, bos_token_id=0, eos_token_id=0
    )
    model, path = exint.torch.convert(transformers.GPT2LMHeadModel(config), train.grouped()), tmp_path / "model.onnx"
    ids = torch.randint(2000, (3, 9))
    exint.torch.export(model, {"input_ids": ids[:1, :1], "attention_mask": torch.ones(1, 1, dtype=torch.int64)}, path)
    assert path.stat().st_size < 1.3 * model.lm_head.weight.nbytes
    session = exint.InferenceSession(path)
    assert {port.name: port.shape for port in session.get_inputs()[::2]} == {
        "input_ids": ["batch", "sequence"],
        "past_key_values.0.key": ["batch", 4, "past_sequence", 16],
    }
    assert [port.name for port in session.get_outputs()] == ["logits", "present.0.key", "present.0.value"]

    expected, states = model.eval()(ids).logits.detach(), [session.create_state() for _ in ids]
    found = [session.advance(states, {"input_ids": part.numpy()})[0] for part in ids.split([6, 1, 2], 1)]
    np.testing.assert_allclose(np.concatenate(found, 1), expected, atol=0.01 * expected.abs().max())
    past = dict.fromkeys(["past_key_values.0.key", "past_key_values.0.value"], np.zeros((3, 4, 0, 16), np.float32))
    feed = {"input_ids": ids.numpy(), "attention_mask": np.ones((3, 9), np.int64), **past}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(path).run(None, feed)[0], expected, atol=0.02 * expected.abs().max()
    )
    steps = [step.op for step in session.steps(feed)]
    assert (steps.count("ScaledAttention"), steps.count("MatMulNBits"), steps.count("Softmax")) == (1, 4, 0)


def test_an_encoder_takes_keywords_and_any_length(tmp_path):
    torch.manual_seed(0)
    model = exint.torch.convert(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), train.config_v3())

    def example(batch, length):
        return {"src": torch.randn(batch, length, 16), "src_key_padding_mask": torch.eye(batch, length).bool()}

    exint.torch.export(model, {**example(1, 1), "is_causal": False}, tmp_path / "model.onnx")
    session, inputs = exint.InferenceSession(tmp_path / "model.onnx"), example(3, 8)
    feed = {name: x.numpy() for name, x in inputs.items()}
    np.testing.assert_allclose(session.run(None, feed)[0], model.eval()(**inputs).detach(), atol=0.02)
    steps = [step.op for step in session.steps(feed)]
    assert (steps.count("ScaledAttention"), steps.count("MatMulInteger"), steps.count("Softmax")) == (1, 6, 0)


class Paired(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.flat = nn.Linear(4, 4), nn.Linear(12, 4)

    def forward(self, x, pair):
        return {"x": self.rows(x.relu_()), "y": self.flat((pair[0] - pair[1]).flatten(1))}


@pytest.mark.parametrize("by_keywords", [False, True])
def test_each_tensor_of_the_example_is_an_input_with_the_sizes_that_the_model_fixes(by_keywords, tmp_path):
    model, same = exint.torch.convert(Paired(), train.config_v3()), -torch.ones(2, 3, 4)
    example = {"x": same, "pair": (same, same)}
    exint.torch.export(model, example if by_keywords else list(example.values()), tmp_path / "model.onnx")
    assert (same == -1).all()
    session = exint.InferenceSession(tmp_path / "model.onnx")
    assert [port.shape[1:] for port in session.get_inputs()] == [["sequence", 4], [3, 4], [3, 4]]
    x, *pair = torch.randn(5, 7, 4), torch.randn(5, 3, 4), torch.randn(5, 3, 4)
    found = session.run(None, {port.name: t.numpy() for port, t in zip(session.get_inputs(), [x, *pair], strict=True)})
    for served, expected in zip(found, model(x, pair).values(), strict=True):
        np.testing.assert_array_equal(served, expected.detach())


def test_pruned_weights_are_current(tmp_path):
    model, x = exint.torch.convert(nn.Sequential(nn.Linear(8, 4)), train.config_v3()), torch.randn(2, 8)
    prune.l1_unstructured(model[0], "weight", 0.5)
    model[0].weight_orig.data *= 2
    exint.torch.export(model, x, tmp_path / "model.onnx", input_names=["x"])
    (served,) = exint.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
    np.testing.assert_array_equal(served, model(x).detach())


def test_what_cannot_be_exported(tmp_path):
    layer, x = nn.Linear(4, 4), torch.ones(2, 4)
    with pytest.raises(exint.Error, match=r"call exint\.torch\.convert first"):
        exint.torch.export(layer, x, tmp_path / "model.onnx")
    exint.torch.convert(layer, train.config_v3())
    with pytest.raises(OSError, match=r"cannot write '.*model\.onnx': No such file"):
        exint.torch.export(layer, x, tmp_path / "missing" / "model.onnx")
    with pytest.raises(TypeError, match=r"is torch\.bfloat16; export model\.float"):
        exint.torch.export(layer.bfloat16(), x, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
