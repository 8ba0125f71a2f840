"""Which layers `convert` takes, what they compute, and what it reports."""

import copy
import pickle

import pytest
import torch
import transformers
from torch import nn

import exint
from exint import train


def converted(model, config=None, filter=None):
    return exint.torch.convert(copy.deepcopy(model), config or train.config_v3(), filter, verbose=False)


def both_passes(model, *inputs, **options):
    inputs = [x.clone().requires_grad_() for x in inputs]
    outputs = model(*inputs, **options)
    outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
    sum((y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum() for y in outputs).backward()
    return [*outputs, *(x.grad for x in inputs), *(p.grad for p in model.parameters())]


def assert_near(found, expected, share):
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape
        assert (a - b).norm() <= share * b.norm()


def rounded(x, axes):
    return torch.tensor(train.fake_quant(x.detach(), train.Tensor(8, calib_shared_axes=axes)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Conv1d", {"kernel_size": 4, "stride": 2, "padding": 3, "groups": 2}),
        ("Conv1d", {"kernel_size": 3, "padding": 2, "padding_mode": "circular", "bias": False}),
        (
            "Conv3d",
            {"kernel_size": (2, 3, 1), "stride": (2, 1, 3), "padding": (1, 0, 1), "dilation": (2, 1, 1), "groups": 2},
        ),
        ("ConvTranspose1d", {"kernel_size": 4, "stride": 2, "padding": 1}),
        ("ConvTranspose1d", {"kernel_size": 2, "padding": 2}),
        (
            "ConvTranspose2d",
            {"kernel_size": (3, 2), "stride": (2, 3), "output_padding": (1, 2), "dilation": 2, "groups": 2},
        ),
        ("ConvTranspose3d", {"kernel_size": 3, "stride": (2, 1, 2), "padding": 1, "output_padding": (1, 0, 0)}),
    ],
)
@pytest.mark.parametrize("by_exints_kernels", [False, True])
def test_convolutions_are_pytorchs_of_the_rounded_operands(kind, options, by_exints_kernels):
    torch.manual_seed(0)
    plain = getattr(nn, kind)(4, 6, **options)
    x, spatial = torch.randn(3, 4, *(7, 6, 5)[: len(plain.kernel_size)]), list(range(2, plain.weight.ndim))
    layer = converted(plain, train.dot_general_make(8, 8))
    assert type(layer) is getattr(exint.torch, kind)
    if by_exints_kernels:  # which clipping calls for, though nothing is clipped here
        layer.config.fwd.lhs.clip_gradient = layer.config.fwd.lhs.po2_scale = True
    rounded_x = torch.tensor(
        train.fake_quant(x, train.Tensor(8, calib_shared_axes=[1, *spatial], po2_scale=by_exints_kernels))
    )
    if plain.transposed:
        by_groups = plain.weight.unflatten(0, (plain.groups, -1))
        plain.weight.data = rounded(by_groups, [1, *(axis + 1 for axis in spatial)]).flatten(0, 1)
    else:
        plain.weight.data = rounded(plain.weight, [1, *spatial])
    found = both_passes(layer, x)
    assert_near(found, both_passes(plain, rounded_x), 1e-5)
    assert found[0].is_contiguous()
    assert torch.equal(layer(x[1]), found[0][1])


def test_a_transposed_convolution_takes_an_output_size():
    plain, x = nn.ConvTranspose2d(3, 4, 3, 2), torch.randn(2, 3, 5, 5)
    assert_near([converted(plain)(x, output_size=(12, 11))], [plain(x, output_size=(12, 11))], 0.02)


@pytest.mark.parametrize(
    ("layout", "shapes", "options"),
    [
        ({}, [(5, 3, 16), (7, 3, 16), (7, 3, 16)], {}),
        (
            {"batch_first": True, "bias": False},
            [(3, 5, 16)] * 3,
            {"need_weights": False, "attn_mask": torch.ones(5, 5).triu(1).bool(), "is_causal": True},
        ),
        (
            {"kdim": 8, "vdim": 12, "add_bias_kv": True, "add_zero_attn": True},
            [(5, 3, 16), (7, 3, 8), (7, 3, 12)],
            {
                "attn_mask": torch.arange(210.0).view(6, 5, 7).sin(),
                "key_padding_mask": -torch.eye(3, 7),
                "average_attn_weights": False,
            },
        ),
        ({}, [(5, 16), (7, 16), (7, 16)], {"key_padding_mask": torch.arange(7) > 4}),
    ],
)
def test_attention(layout, shapes, options):
    torch.manual_seed(0)
    plain, inputs = nn.MultiheadAttention(16, 2, **layout), [torch.randn(shape) for shape in shapes]
    for parameter in plain.parameters():
        nn.init.normal_(parameter, std=0.3)
    exact, coarse = (converted(plain, train.dot_general_make(bits, bits)) for bits in (None, 8))
    assert list(coarse.state_dict()) == list(plain.state_dict())
    expected = both_passes(plain, *inputs, **options)
    assert_near(both_passes(exact, *inputs, **options), expected, 1e-4)
    found = pickle.loads(pickle.dumps(coarse))(*inputs, **options)[0]
    assert_near([found], expected[:1], 0.05)
    for part in "q_proj", "k_proj", "v_proj", "out_proj":
        alone = converted(plain, train.dot_general_make(3, 3), part)
        assert (alone(*inputs, **options)[0] - expected[0]).norm() > 0.01 * expected[0].norm()
    exint.torch.set_mode(coarse, "convert")
    coarse(*inputs, **options)
    exint.torch.set_mode(coarse, "serve")
    assert torch.equal(coarse(*inputs, **options)[0], found)


def test_attention_refuses_a_mask_of_another_shape():
    x = torch.ones(5, 3, 16)
    with pytest.raises(exint.Error, match=r"attn_mask has the shape \(1, 5\); expected \(5, 5\) or \(6, 5, 5\)"):
        converted(nn.MultiheadAttention(16, 2))(x, x, x, attn_mask=torch.zeros(1, 5))


def gpt2():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_embd=40, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config).eval()


def test_conv1d_of_hugging_face_is_a_linear_layer():
    layer, linear, x = transformers.Conv1D(24, 40), nn.Linear(40, 24), torch.randn(2, 5, 40)
    linear.weight.data, linear.bias.data = layer.weight.T.detach(), nn.init.normal_(layer.bias).detach()
    for config in train.dot_general_make(8, 8, 8), train.grouped(bwd_bits=None):
        ours = pickle.loads(pickle.dumps(converted(layer, config)))
        assert isinstance(ours, transformers.Conv1D)
        y, dx, dw, db = both_passes(ours, x)
        assert_near([y, dx, dw.T, db], both_passes(converted(linear, config), x), 0)


@pytest.mark.parametrize(
    ("filter", "count", "has_head"),
    [
        (None, 8, False),
        ("*", 8, False),
        (lambda name: "mlp" not in name, 4, False),
        ("*head", 1, True),
        (["*", "lm_head"], 9, True),
    ],
)
def test_a_tied_head_must_be_named(filter, count, has_head):
    model = converted(gpt2(), filter=filter)
    assert sum(layer.why_float is None for layer in exint.torch.report(model).layers) == count
    assert isinstance(model.lm_head, exint.torch.Linear) == has_head
    table, ids = model.lm_head.weight, torch.tensor([[3, 7, 3]])
    rows = model.transformer.wte(ids)
    assert torch.equal(rows, (rounded(table, [1]) if has_head else table)[ids])
    rows.sum().backward()
    assert table.grad[:, 0].tolist() == torch.bincount(ids[0], minlength=50).tolist()


def test_the_summary(capsys):
    exint.torch.convert(gpt2(), train.config_v3(), ["*.attn.*", "*.0.mlp.c_fc"])
    assert capsys.readouterr().err.splitlines()[1:] == [
        "   47.5%  5 converted: transformer.h.*.attn.c_attn, transformer.h.*.attn.c_proj, transformer.h.0.mlp.c_fc",
        "   47.5%  3 in float (not chosen): transformer.h.*.mlp.c_proj, transformer.h.1.mlp.c_fc",
        "    5.0%  1 in float (tied to an embedding): lm_head",
    ]


class Scaled(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv1d(2, 8, 3, 2), nn.ConvTranspose1d(8, 4, 2, 2)
        self.attend, self.recur, self.own = nn.MultiheadAttention(4, 2), nn.GRU(4, 3), Scaled(3, 5)

    def forward(self, x):
        x = self.up(self.down(x)).permute(2, 0, 1)
        return self.own(self.recur(self.attend(x[:2], key=x, value=x)[0])[0])


def test_multiplications_are_counted_on_an_example():
    with pytest.warns(UserWarning, match=r"stay in float: recur \(exint has no GRU\), own \(a subclass, Scaled\)"):
        model = converted(Mixed())
    report = exint.torch.report(model, {"x": torch.ones(1, 2, 11)})
    assert model.training
    counts = [5 * 48, 5 * 64, 2 * 16, 10 * 16, 10 * 16, 2 * 16, 2 * 63, 2 * 15]
    assert [layer.multiplications for layer in report.layers] == counts
    assert report.converted_share == sum(counts[:6]) / sum(counts)


def test_a_layer_that_the_model_goes_round_is_reported():
    class Round(nn.Sequential):
        def forward(self, x):
            return self[1](x @ self[0].weight)

    model = converted(Round(nn.Linear(2, 2), nn.Linear(2, 2)))
    assert [layer.why_float for layer in exint.torch.report(model, torch.ones(2)).layers] == ["never called", None]


@pytest.mark.parametrize("config", [train.config_v3(), train.grouped(4, 16)])
def test_a_tied_table_serves_its_heads_stored_codes(config):
    model, ids = nn.Sequential(nn.Embedding(11, 24), nn.Linear(24, 11)), torch.randint(11, (2, 5))
    model[1].weight = model[0].weight
    exint.torch.set_mode(exint.torch.convert(model, config, "1"), "convert")
    expected = model(ids)
    exint.torch.set_mode(model, "serve")
    model[0].weight.data.zero_()
    assert torch.equal(model(ids), expected)


def test_a_convolution_may_be_given_another_forward_product_alone():
    plain, x = nn.Conv2d(2, 3, 2), torch.randn(2, 2, 4, 4, requires_grad=True)
    (expected,) = torch.autograd.grad(plain(x).sum(), x)
    layer = exint.torch.convert(plain, train.config_v3())
    layer.config.fwd = train.DotGeneralRaw()
    torch.testing.assert_close(torch.autograd.grad(layer(x).sum(), x)[0], expected)


def test_converting_nothing_warns():
    for model, filter in (nn.ReLU(), None), (nn.Linear(2, 2), lambda name: False):
        with pytest.warns(UserWarning, match="no layer was converted"):
            converted(model, filter=filter)


def test_layers_that_share_a_freezer_are_not_served_each_others_codes():
    model, x = converted(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))), torch.randn(3, 8)
    expected = model(x)
    model[1].config = model[0].config
    model[0].config.fwd.rhs.preprocess = hook = train.Freezer("convert")
    model(x)
    hook.mode = "serve"
    with pytest.raises(exint.Error, match="give each layer its own"):
        model(x)
    with pytest.raises(exint.Error, match="no codes to serve"):
        converted(model, model[0].config)(x)
    exint.torch.set_mode(model, "serve")
    with pytest.raises(exint.Error, match="no codes to serve"):
        model(x)
    for mode in "convert", "serve":
        exint.torch.set_mode(model, mode)
        assert torch.equal(model(x), expected)


def test_the_new_layers_compile_as_one_graph():
    class Whole(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.attend = nn.Embedding(9, 20), nn.MultiheadAttention(20, 2)
            self.up, self.head = nn.ConvTranspose1d(3, 3, 1), nn.Linear(20, 9)
            self.head.weight = self.table.weight

        def forward(self, ids):
            x = self.up(self.table(ids))
            return self.head(self.attend(x, x, x, attn_mask=torch.eye(2).bool())[0])

    model, ids = converted(Whole(), train.grouped(bwd_bits=None), ["*", "head"]), torch.arange(6).view(2, 3)
    y = torch.compile(model, fullgraph=True, backend="aot_eager")(ids)
    found, expected = ([y, *torch.autograd.grad(y.square().sum(), model.table.weight)] for y in (y, model(ids)))
    assert_near(found, expected, 1e-5)
