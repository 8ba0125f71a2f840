"""Over three seeds, the examples learn as well in int8 as in float32."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def output_of(example, folder):
    command = [sys.executable, ROOT / "examples/training" / example, "--seeds", "3"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout


def scores(example, folder):
    return [float(score) for score in re.findall(r"^\w+ +([\d.]+) ", output_of(example, folder), re.MULTILINE)]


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


def test_static_training_wins_back_half_of_what_four_bits_lose(tmp_path):
    (means,) = re.findall(r"^mean(.*)", output_of("four_bits.py", tmp_path), re.MULTILINE)
    plain, rounded, prepared, trained = map(float, means.split())
    assert plain > rounded + 2
    assert plain - trained < (plain - max(rounded, prepared)) / 2
