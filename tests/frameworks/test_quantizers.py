"""The files of PyTorch's fake quantization, NNCF and Brevitas lower with every product in integers, and
can be compared with their float models."""

import os

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.ao import quantization

import exint
from saved import assert_lowers

os.environ["NNCF_CI"] = "1"  # turns its telemetry off
pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
INPUTS = {"x": X.numpy()}


def normalization(channels):
    layer = nn.BatchNorm2d(channels)
    nn.init.uniform_(layer.weight, -1, 2)
    nn.init.normal_(layer.bias, 0, 0.2)
    nn.init.normal_(layer.running_mean, 0, 0.2)
    nn.init.uniform_(layer.running_var, 0.5, 1)
    return layer


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), normalization(8), nn.ReLU()),
        *(nn.Conv2d(8, 8, 3, padding=1, groups=8), normalization(8), nn.ReLU()),
        *(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 10)),
    )


def export(model, path):
    torch.onnx.export(model.eval(), (X,), path, input_names=["x"], opset_version=17, dynamo=False)
    return path


def assert_compares(folder):
    report = exint.compare(folder / "float.onnx", folder / "model.onnx", [INPUTS])
    assert sum(layer.op in ("Conv", "Gemm") for layer in report.layers) == 4
    assert report.unmatched_tensors == 0 and 20 < report.layers[0].own_sqnr < 60


def fake_quantized(backend, fused):
    model = nn.Sequential(quantization.QuantStub(), *network(), quantization.DeQuantStub()).train()
    model.qconfig = quantization.get_default_qat_qconfig(backend, version=0)
    if fused:
        model = quantization.fuse_modules_qat(model, [["1", "2", "3"], ["4", "5", "6"]])
    model = quantization.prepare_qat(model)
    model(X)
    return model.apply(quantization.disable_observer)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("backend", ["x86", "qnnpack"])  # 7 bits and weights by channel; 8 bits and by tensor
def test_pytorch_fake_quantize(backend, fused, tmp_path):
    model = fake_quantized(backend, fused)
    assert_lowers(export(model, tmp_path / "model.onnx"), INPUTS, products=4)
    export(model.apply(quantization.disable_fake_quant), tmp_path / "float.onnx")
    assert_compares(tmp_path)


def test_pytorch_converted(tmp_path):
    model = fake_quantized("x86", fused=True).eval()
    assert_lowers(export(quantization.convert(model), tmp_path / "model.onnx"), INPUTS, products=4)
    export(model.apply(quantization.disable_fake_quant), tmp_path / "float.onnx")
    assert_compares(tmp_path)


@pytest.mark.parametrize("preset", ["performance", "mixed"])
def test_nncf(preset, tmp_path):
    import nncf

    model = onnx.load(export(network(), tmp_path / "float.onnx"))
    model = nncf.quantize(model, nncf.Dataset([INPUTS]), preset=nncf.QuantizationPreset(preset), subset_size=1)
    scales = {tensor.name: np.prod(tensor.dims) for tensor in model.graph.initializer}
    quantizers = [node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.input[0] not in scales]
    assert any(scales[node.input[1]] > 1 for node in quantizers), "expected activations with scales by channel"
    onnx.save(model, tmp_path / "model.onnx")
    assert_lowers(tmp_path / "model.onnx", INPUTS, products=4)
    assert_compares(tmp_path)


@pytest.mark.parametrize(("bits", "options"), [(8, {}), (4, {}), (4, {"export_weight_q_node": True})])
def test_brevitas(bits, options, tmp_path):
    from brevitas import nn as qnn
    from brevitas.export import export_onnx_qcdq
    from brevitas.quant import Int32Bias

    torch.manual_seed(0)
    weights, activations = {"weight_bit_width": bits}, {"bit_width": bits, "return_quant_tensor": True}
    model = nn.Sequential(
        qnn.QuantIdentity(**activations),
        qnn.QuantConv2d(3, 8, 3, padding=1, bias_quant=Int32Bias, weight_scaling_per_output_channel=True, **weights),
        qnn.QuantReLU(**activations),
        qnn.QuantConv2d(8, 8, 3, groups=8, **weights),
        normalization(8),
        qnn.QuantReLU(**activations),
        nn.MaxPool2d(2),
        nn.Flatten(),
        qnn.QuantLinear(72, 10, bias_quant=Int32Bias, **weights),
    )
    model(X)
    path = tmp_path / "model.onnx"
    export_onnx_qcdq(model.eval(), X, str(path), input_names=["x"], opset_version=17, dynamo=False, **options)
    assert_lowers(path, INPUTS, products=3)
