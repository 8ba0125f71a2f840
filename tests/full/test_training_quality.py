"""Over three seeds, the examples learn as well in int8 as in float32."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def scores(example, folder):
    command = [sys.executable, ROOT / "examples/training" / example, "--seeds", "3"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    report = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout
    return [float(score) for score in re.findall(r"^\w+ +([\d.]+) ", report, re.MULTILINE)]


def test_digits(tmp_path):
    plain, v3, fully = scores("digits.py", tmp_path)
    assert plain > 97
    assert min(v3, fully) >= plain - 0.5


def test_text(tmp_path):
    plain, v3, fully = scores("text.py", tmp_path)
    assert plain < 2
    assert max(v3, fully) <= 1.02 * plain


def test_distillation_in_four_bits(tmp_path):
    command = [sys.executable, ROOT / "examples/training/distil.py"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    report = subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout
    in_float, rounded, trained = map(float, re.search(r"^held out +(\S+) +(\S+) +(\S+)", report, re.MULTILINE).groups())
    assert rounded > 1.05 * in_float
    assert trained <= (in_float + rounded) / 2
