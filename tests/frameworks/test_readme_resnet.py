"""The README's way from timm to a label works as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

README = Path(__file__).resolve().parents[2] / "README.md"


def test_it_labels_a_photo(cli_path, models, tmp_path):
    (script,) = re.findall(r"^pip install \. timm.*?\n(.*?)^```", README.read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "photos").symlink_to(models / "photos")
    (tmp_path / "photo.jpg").symlink_to(models / "photos/grace_hopper.jpg")
    path = os.pathsep.join([str(cli_path.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "military uniform" in result.stdout and "top-1 agreement 100.0%" in result.stdout
    assert (tmp_path / "resnet18.int8.onnx").stat().st_size < 12e6 and (tmp_path / "report.html").exists()
