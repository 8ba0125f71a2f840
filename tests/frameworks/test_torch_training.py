"""exint.torch's products and layers, against exint.train on NumPy arrays."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import exint
from exint import train

ROOT = Path(__file__).resolve().parents[2]


def quiet():
    return train.fully_quantized(use_stochastic_rounding=False)


def network(dtype=torch.float32):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 36, 32), nn.ReLU(), nn.Linear(32, 5)
    return nn.Sequential(*layers).to(dtype)


def gradients(model, x, function=None):
    x = x.clone().requires_grad_()
    model.zero_grad()
    torch.manual_seed(1)
    y = (function or model)(x)
    y.backward(torch.linspace(-1, 1, y.numel()).view(y.shape).to(y.dtype))
    return [y.detach(), x.grad, *(p.grad for p in model.parameters())]


def assert_equal(found, expected):
    for a, b in zip(found, expected, strict=True):
        torch.testing.assert_close(a, b, rtol=0, atol=0)


def assert_near(found, expected, share):
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape
        assert (a - b).float().norm() <= share * b.float().norm()


@pytest.mark.parametrize("config", [train.fully_quantized(), train.config_v3(), train.dot_general_make(1, None, 4)])
def test_matmul_has_the_bits_of_the_numpy_functions(config):
    x, w, g = torch.randn(3, 40, 70).requires_grad_(), torch.randn(50, 70).T.requires_grad_(), torch.randn(3, 40, 50)
    torch.manual_seed(5)
    y = exint.torch.matmul(x, w, config)
    y.backward(g)
    torch.manual_seed(5)
    seed = int(torch.randint(2**63 - 1, ()))
    output, backward = train.dot_general_vjp(x.detach(), w.detach(), (([2], [0]), ([], [])), config, seed=seed)
    assert_equal([y, x.grad, w.grad], map(torch.from_numpy, [output, *backward(g)]))


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [((40,), (40,)), ((40,), (2, 40, 3)), ((2, 5, 40), (40,)), ((2, 1, 5, 40), (3, 40, 6)), ((5, 40), (2, 40, 6))],
)
def test_matmul_broadcasts_as_torchs(lhs, rhs):
    torch.manual_seed(0)
    w = nn.ParameterList([torch.rand(rhs)])
    x = torch.rand(lhs)
    assert_near(
        gradients(w, x, lambda x: exint.torch.matmul(x, w[0], quiet())), gradients(w, x, lambda x: x @ w[0]), 0.03
    )


def test_convert_keeps_parameters_keys_and_hooks():
    model = network()
    plain, parameters, calls = copy.deepcopy(model), list(model.parameters()), []
    model[3].register_forward_hook(lambda *_: calls.append(1))
    assert exint.torch.convert(model, quiet()) is model
    assert [type(model[i]) for i in (0, 3, 5)] == [exint.torch.Conv2d, exint.torch.Linear, exint.torch.Linear]
    assert list(model.state_dict()) == list(plain.state_dict())
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    x = torch.randn(16, 3, 6, 6)
    assert_near([model(x)], [plain(x)], 0.02)
    assert not torch.equal(model(x), plain(x))
    assert calls
    assert "fwd_bits=(8, 8)" in repr(model)


@pytest.mark.parametrize(("filter", "chosen"), [("[03]", [0, 3]), (["5"], [5]), (lambda name: name != "0", [3, 5])])
def test_convert_with_a_filter(filter, chosen):
    model = exint.torch.convert(network(), quiet(), filter)
    assert [i for i, layer in enumerate(model) if hasattr(layer, "config")] == chosen
    with pytest.raises(ValueError, match="no layer that multiplies by weights has a name like 'head'"):
        exint.torch.convert(model, quiet(), "head")


def test_an_encoder_layer_is_quantized_when_evaluated_too():
    model = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    plain, x = copy.deepcopy(model), torch.randn(2, 5, 16)
    assert exint.torch.report(exint.torch.convert(model, train.dot_general_make(3, 3))).converted_share == 1
    trained = model(x)
    with torch.no_grad():
        assert (model.eval()(x) - trained).norm() < 0.01 * (plain(x) - trained).norm()


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "stride": 2, "padding": (2, 1), "groups": 2},
        {"kernel_size": (2, 3), "padding": "same", "dilation": (1, 2), "bias": False},
        {"kernel_size": 3, "padding": 1, "padding_mode": "reflect"},
    ],
)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_conv2d(options, memory_format):
    torch.manual_seed(0)
    plain, x = nn.Conv2d(4, 6, **options), torch.randn(3, 4, 9, 8).contiguous(memory_format=memory_format)
    in_integers = gradients(exint.torch.convert(copy.deepcopy(plain), quiet()), x)
    layer = exint.torch.convert(copy.deepcopy(plain), train.dot_general_make(8, 8))
    found = gradients(layer, x)
    assert_near(in_integers, found, 0.02)
    by_first_axis = train.Tensor(8, calib_shared_axes=[1, 2, 3])
    plain.weight.data, rounded = (torch.tensor(train.fake_quant(t.detach(), by_first_axis)) for t in (plain.weight, x))
    assert_near(found, gradients(plain, rounded), 1e-5)
    assert found[0].stride() == plain(x).stride()
    assert_equal([layer(x[1])], [found[0][1]])

    # Nothing is clipped, but the gradients now come from exint's own kernels.
    for side in layer.config.fwd.lhs, layer.config.fwd.rhs:
        side.calibration = train.ConstantCalibration(8)
    expected = gradients(layer, x)
    layer.config.fwd.lhs.clip_gradient = True
    assert_near(gradients(layer, x), expected, 1e-5)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv2d_has_the_gradients_of_the_numpy_function(groups):
    """A depthwise layer's are in float."""
    config = train.fully_quantized()
    layer, x = exint.torch.Conv2d(4, 8, 3, 2, 1, groups=groups, bias=False, config=config), torch.randn(3, 4, 9, 8)
    y, dx, dw = gradients(layer, x)
    torch.manual_seed(1)
    options = {"strides": 2, "padding": 1, "groups": groups, "seed": int(torch.randint(2**63 - 1, ()))}
    operands = x.permute(0, 2, 3, 1), layer.weight.detach().permute(2, 3, 1, 0)
    _, backward = train.conv_general_dilated_vjp(*operands, config if groups < 4 else config.fwd, **options)
    expected = map(torch.from_numpy, backward(torch.linspace(-1, 1, y.numel()).view(y.shape).permute(0, 2, 3, 1)))
    assert_near([dx.permute(0, 2, 3, 1), dw.permute(2, 3, 1, 0)], expected, 0 if groups < 4 else 1e-5)


@pytest.mark.parametrize("change", [{"dilation": (2, 2), "padding": (2, 2)}, {"stride": 2, "padding": 0}])
def test_conv2d_follows_assigned_attributes(change):
    plain, x = nn.Conv2d(3, 4, 3, padding=1), torch.randn(2, 3, 8, 8)
    vars(plain).update(change)
    assert_near([exint.torch.convert(copy.deepcopy(plain), quiet())(x)], [plain(x)], 0.02)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_conv2d_lays_its_output_out_as_pytorchs(memory_format):
    plain = nn.Conv2d(3, 4, 3).to(memory_format=memory_format)
    layer, pixels = exint.torch.convert(copy.deepcopy(plain), quiet()), torch.randn(2, 8, 8, 3)
    for x in pixels[0].permute(2, 0, 1)[None], pixels.permute(0, 3, 1, 2), pixels.permute(0, 3, 1, 2).contiguous():
        assert layer(x).is_contiguous() == plain(x).is_contiguous()


def test_tensors_can_still_be_resized():
    layer, x = exint.torch.convert(nn.Linear(4, 4), quiet()), torch.ones(2, 4)
    layer(x).sum().backward()
    exint.torch.quantize_rows(x)
    assert x.resize_(9, 9).shape == (9, 9)
    assert layer.weight.untyped_storage().resizable()


def test_second_derivatives_are_refused():
    layer, x = exint.torch.convert(nn.Linear(4, 4), quiet()), torch.ones(2, 4, requires_grad=True)
    with pytest.raises(exint.Error, match="no second derivatives"):
        torch.autograd.grad(layer(x).sum(), x, create_graph=True)


def test_bfloat16_and_autocast():
    x = torch.randn(16, 3, 6, 6)
    model = exint.torch.convert(network(), train.config_v3())
    expected = gradients(model, x)
    halved = gradients(exint.torch.convert(network(torch.bfloat16), train.config_v3()), x.bfloat16())
    assert {t.dtype for t in halved} == {torch.bfloat16}
    assert_near(halved[:1] + halved[-2:], expected[:1] + expected[-2:], 0.03)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = gradients(model, x)
    assert [t.dtype for t in mixed] == [torch.bfloat16] + [torch.float32] * 7
    assert_near(mixed[:1] + mixed[-2:], expected[:1] + expected[-2:], 0.03)


@pytest.mark.parametrize(("backend", "config"), [("aot_eager", train.config_v3()), ("inductor", quiet())])
def test_compile_makes_one_graph(backend, config):
    model = exint.torch.convert(network(), config)

    def whole(x):
        return exint.torch.matmul(model(x), model[5].weight, config)

    compiled = torch.compile(whole, fullgraph=True, backend=backend)
    for batch in (16, 7, 9) if backend == "aot_eager" else (16,):
        x = torch.randn(batch, 3, 6, 6)
        found, expected = gradients(model, x, compiled), gradients(model, x, whole)
        assert_equal(found[:1], expected[:1])
        assert_near(found, expected, 1e-6)


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_activation_checkpoints_repeat_the_noise(use_reentrant):
    model, x = exint.torch.convert(network(), train.fully_quantized()), torch.randn(16, 3, 6, 6)
    model.insert(4, nn.Dropout())
    found = gradients(model, x, lambda x: checkpoint(model, x, use_reentrant=use_reentrant))
    assert_equal(found, gradients(model, x))


def test_saved_checkpoints(tmp_path):
    model, x = exint.torch.convert(network(), train.config_v3()), torch.randn(16, 3, 6, 6)
    torch.save(model, tmp_path / "whole.pt")
    assert_equal(gradients(torch.load(tmp_path / "whole.pt", weights_only=False), x), gradients(model, x))
    torch.save(model.state_dict(), tmp_path / "state.pt")
    network().load_state_dict(torch.load(tmp_path / "state.pt"))


def saved_bytes(layer, x):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        layer(x)
    return sum(t.nbytes for t in saved if t.ndim and len(t) == len(x))


def test_saved_activations_take_a_quarter():
    layer, x = nn.Linear(512, 64), torch.randn(100, 512)
    assert saved_bytes(layer, x) == x.nbytes
    assert saved_bytes(exint.torch.convert(layer, train.fully_quantized()), x) == x.nbytes / 4 + 4 * len(x)
    layer.weight.requires_grad = False
    assert saved_bytes(layer, x.requires_grad_()) == 0
    layer(x).sum().backward()
    assert x.grad.any()


def test_loss_scaling_sees_an_overflow():
    model = exint.torch.convert(network(), train.fully_quantized())
    before, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
    with torch.autocast("cpu", torch.float16):
        scaler.scale(model(torch.randn(4, 3, 6, 6)).float().sum()).backward()
    assert model[5].weight.grad.isnan().all()
    scaler.step(optimizer)
    assert_equal(model.parameters(), before.parameters())


def test_modes():
    model, x = exint.torch.convert(network(), train.config_v3()), torch.randn(4, 3, 6, 6)
    expected = model(x)
    exint.torch.set_mode(model, "serve")
    with pytest.raises(ValueError, match="run once in the mode 'convert' first"):
        model(x)
    exint.torch.set_mode(model, "convert")
    assert_equal([model(x)], [expected])
    exint.torch.set_mode(model, "serve")
    for i in 0, 3, 5:
        nn.init.zeros_(model[i].weight)
    assert_equal([model(x)], [expected])
    with pytest.raises(ValueError, match="no backward pass"):
        model(x).sum().backward()
    exint.torch.set_mode(model, "train")
    assert_equal([model(x)[0]], [model[5].bias])


@pytest.mark.parametrize(
    ("x", "w", "message"),
    [
        (torch.ones(2, 3), torch.ones(4, 2), "axis 1 of lhs has 3 elements, but axis 0 of rhs has 4"),
        (torch.ones(2, 3).half(), torch.ones(3, 2), r"x is torch\.float16 and w is torch\.float32"),
        (torch.ones(2, 3).double(), torch.ones(3, 2), r"x is torch\.float64"),
        (np.ones((2, 3)), torch.ones(3, 2), "x is a ndarray"),
        (torch.ones(()), torch.ones(3, 2), "x has 0 axes"),
        (torch.ones(2, 2, 3), torch.ones(3, 3, 2), "do not broadcast"),
    ],
)
def test_bad_arguments(x, w, message):
    with pytest.raises(exint.Error, match=message):
        exint.torch.matmul(x, w, quiet())


def run_script(text, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-c", text, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


RANK = """
import gc, os, sys, torch, exint
import torch._dynamo, torch.distributed.nn  # imported later, they would keep the group in their default arguments
rank, folder = int(sys.argv[1]), sys.argv[2]
torch.set_num_threads(3)
torch.randn(1 << 20).exp()
threads = len(os.listdir("/proc/self/task"))
model, batches = torch.load(f"{folder}/job.pt", weights_only=False)
model(torch.randn(512, 3, 6, 6)).sum().backward()
print(len(os.listdir("/proc/self/task")) - threads)
torch.distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
wrapped = torch.nn.parallel.DistributedDataParallel(model)
for _ in range(2):
    model.zero_grad()
    wrapped(batches[rank]).square().sum().backward()
torch.save([p.grad for p in model.parameters()], f"{folder}/{rank}.pt")
del wrapped  # it holds the group, whose threads abort the process if they are still at work when Python ends
gc.collect()
torch.distributed.destroy_process_group()
"""


def test_two_ranks_average_their_gradients_on_pytorchs_own_threads(tmp_path):
    model, batches = exint.torch.convert(network(), quiet()), torch.randn(2, 8, 3, 6, 6)
    torch.save((model, batches), tmp_path / "job.pt")
    ranks = [run_script(RANK, rank, tmp_path) for rank in range(2)]
    try:
        assert [(rank.communicate(timeout=200)[0].split()[0], rank.returncode) for rank in ranks] == [("0", 0)] * 2
    finally:
        for rank in ranks:
            rank.kill()
    for batch in batches:
        (model(batch).square().sum() / 2).backward()
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    assert_equal(*results)
    assert_near(results[0], [p.grad for p in model.parameters()], 1e-5)
