import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from pyarrow import parquet

import exint
from fronts import DIGITS

ROOT = Path(__file__).resolve().parents[2]


def test_two_workers_give_the_bits_of_one_process(tmp_path):
    model, images = tmp_path / "model.onnx", tmp_path / "mes photos"
    onnx.save(onnx.load(DIGITS / "model.onnx"), model, save_as_external_data=True, size_threshold=64)
    (images / "été").mkdir(parents=True)
    session, wanted = exint.InferenceSession(model, threads=2), {}
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (50, 8, 8), np.uint8)):
        path = images / (f"été/{index}.PNG" if index % 2 else f"{index}.pgm")
        Image.fromarray(pixels).save(path)
        (scores,) = session.run(None, {"image": (pixels[None, None] / np.float32(255) - 0.25) / 0.5})
        wanted[str(path)] = scores.tobytes()
    (images / "notes.txt").write_text("no image")
    (images / "broken.jpg").write_text("no image")

    script = ROOT / "examples/ray_data/score_images.py"
    command = [sys.executable, script, model, images, tmp_path / "scores", "--mean", "0.25", "--std", "0.5"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "python")}, check=True, timeout=600)

    rows = parquet.read_table(tmp_path / "scores").to_pylist()
    assert len(rows) == 51 and len(set(wanted.values())) > 40  # a mix-up of images would show
    assert {row["path"]: np.float32(row["scores"]).tobytes() for row in rows if not row["error"]} == wanted
    assert [Path(row["path"]).name for row in rows if "cannot identify" in row["error"]] == ["broken.jpg"]
    assert len({row["worker"] for row in rows}) == 2
