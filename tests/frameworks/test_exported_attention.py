"""The attention of small random models, as each of PyTorch's exporters writes it, becomes one step."""

import numpy as np
import pytest
import torch
import transformers

import exint

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
IDS = torch.arange(10).reshape(2, 5)


class Decoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, keys, values):
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        result = self.model(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return result[0], cache.layers[0].keys, cache.layers[0].values


class Translator(Decoder):
    def forward(self, ids, mask, targets):
        return (self.model(input_ids=ids, attention_mask=mask, decoder_input_ids=targets, use_cache=False)[0],)


class Encoder(Decoder):
    def forward(self, ids, mask):
        return (self.model(input_ids=ids, attention_mask=mask)[0],)


def padding(length):
    return (torch.arange(length) >= torch.tensor([[0], [2]])).long()


def example(family):
    """The front, the configuration, the inputs, and how many attentions there are."""
    if family == "bert":
        return Encoder, transformers.BertConfig(vocab_size=50, **SIZES), (IDS, padding(5)), 1
    if family == "t5":
        config = transformers.T5Config(vocab_size=50, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4)
        return Translator, config, (IDS, padding(5), IDS[:, :3].clone()), 3
    heads = 4 if family == "gpt2" else 2
    if family == "gpt2":
        config = transformers.GPT2Config(vocab_size=50, n_embd=32, n_layer=1, n_head=4)
    else:
        config = transformers.LlamaConfig(vocab_size=50, num_key_value_heads=heads, **SIZES)
    return Decoder, config, (IDS, padding(8), torch.randn(2, heads, 3, 8), torch.randn(2, heads, 3, 8)), 1


@pytest.mark.parametrize(
    ("family", "implementation", "exporter"),
    [
        ("llama", "eager", "trace"),
        ("llama", "sdpa", "trace"),
        ("llama", "sdpa", "dynamo"),
        ("gpt2", "sdpa", "trace"),
        ("bert", "sdpa", "trace"),
        ("t5", "eager", "trace"),
    ],
)
def test_each_attention_is_one_step(tmp_path, family, implementation, exporter):
    torch.manual_seed(0)
    front, config, inputs, count = example(family)
    model = front(transformers.AutoModel.from_config(config, attn_implementation=implementation)).eval()
    names = [f"input{i}" for i in range(len(inputs))]
    axes = [(0, 1 if x.dim() == 2 else 2) for x in inputs]
    if exporter == "dynamo":
        how = {"dynamic_shapes": tuple(dict.fromkeys(open_axes, torch.export.Dim.AUTO) for open_axes in axes)}
    else:
        how = {"dynamic_axes": {name: list(open_axes) for name, open_axes in zip(names, axes, strict=True)}}
    torch.onnx.export(model, inputs, tmp_path / "m.onnx", input_names=names, dynamo=exporter == "dynamo", **how)

    session = exint.InferenceSession(tmp_path / "m.onnx")
    feeds = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    steps = [step.op for step in session.steps(feeds)]
    assert steps.count("ScaledAttention") == count and not {"Softmax", "IsNaN"} & set(steps)
    if front is Decoder:
        assert steps[steps.index("ScaledAttention") - 1] == ("RotateHalves" if family == "llama" else "Gemm")
    for got, want in zip(session.run(None, feeds), model(*inputs), strict=True):
        np.testing.assert_allclose(got, want.detach(), atol=1e-4)
