"""T5, whose attention has a learned bias, takes long to export."""

import numpy as np
import torch
import transformers

import exint
from exint import train


def test_a_translator_is_exported_without_its_cache(tmp_path):
    config = transformers.T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    model, ids = exint.torch.convert(transformers.T5Model(config), train.config_v3()), torch.arange(21).view(3, 7)
    exint.torch.export(
        model, {"input_ids": ids[:2, :5], "decoder_input_ids": ids[:2, :3].clone()}, tmp_path / "t5.onnx"
    )
    session, inputs = exint.InferenceSession(tmp_path / "t5.onnx"), {"input_ids": ids, "decoder_input_ids": ids[:, :2]}
    assert [port.name for port in session.get_outputs()] == ["last_hidden_state", "encoder_last_hidden_state"]
    found = session.run(None, {name: x.numpy() for name, x in inputs.items()})[0]
    np.testing.assert_allclose(found, model.eval()(**inputs)[0].detach(), atol=0.05)
