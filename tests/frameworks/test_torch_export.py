"""An exported layer gives the bits of its forward pass in training."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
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
