"""The examples of docs/training.md run. tests/full trains them to the end."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import torch

import exint

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/training"


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/training.md").read_text(), re.DOTALL | re.MULTILINE)
    assert len(blocks) == 3
    for block in blocks:
        exec(block, {})


def test_the_transformer_learns_and_is_served(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["text.py", "--steps", "12", "--export", "text.onnx"])
    task = runpy.run_path(str(EXAMPLES / "text.py"), run_name="__main__")["Text"]()
    losses = [float(loss) for loss in re.findall(r"^\w+ +([\d.]+) ", capsys.readouterr().out, re.MULTILINE)]
    assert len(losses) == 3
    assert max(losses) < min(1.02 * losses[0], 0.75 * np.log(128))
    assert Path("text.png").stat().st_size > 0

    text, following = task.held_out[:, :-1], task.held_out[:, 1:]
    (logits,) = (session := exint.InferenceSession("text.onnx")).run(None, {session.get_inputs()[0].name: text.numpy()})
    served = torch.nn.functional.cross_entropy(torch.tensor(logits).flatten(0, 1), following.flatten())
    assert abs(served - losses[-1]) < 2e-3
