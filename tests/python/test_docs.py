"""The Python examples in the manual run as they are written."""

import re
from pathlib import Path

import pytest

import decoders
from tools import list_operators

ROOT = Path(__file__).resolve().parents[2]


def run_examples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    run_examples(Path(page))


def test_the_quantizers_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").symlink_to(ROOT / "tests/python/stored/small.onnx")
    run_examples(ROOT / "docs/quantizing.md")
    assert Path("report.html").exists()


def test_the_example_of_generation_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(decoders.grouped().SerializeToString())
    run_examples(ROOT / "docs/generation.md")


def test_the_list_of_operators_is_current():
    assert list_operators.PAGE.read_text() == list_operators.page(), "run `python tools/list_operators.py`"
