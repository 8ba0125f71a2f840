"""Packages that are written for ONNX Runtime give its answers with exint in its place. `make test-frameworks` installs
them into build/applications."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

import exint
from bench.applications import PIPER
from bench.measure import decibels
from fronts import DIGITS

ROOT = Path(__file__).resolve().parents[2]

ENDING = """
import json
print(json.dumps([answer, "onnxruntime_pybind11_state" in open("/proc/self/maps").read()]))
"""


def both_answers(tmp_path, program, *arguments):
    """ONNX Runtime's and then exint's. The program leaves its `answer` in a variable."""
    script = tmp_path / "program.py"
    script.write_text(f"import sys\n{program}{ENDING}")
    folders = Path(exint.__file__).parents[1], ROOT / "build/applications"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), "ORT_DISABLE_TELEMETRY": "1"}
    for front in [], ["-m", "exint.replace"]:
        words = [sys.executable, *front, script, *arguments]
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        answer, loaded_onnxruntime = json.loads(done.stdout.splitlines()[-1])
        assert loaded_onnxruntime == (not front)
        yield answer


def test_magika_tells_files_apart(tmp_path):
    program = """
from magika import Magika
answer = [(found.output.label, found.score) for found in Magika().identify_paths(sys.argv[1:])]
"""
    files = json.__file__, ROOT / "README.md", DIGITS / "model.onnx"
    (labels, scores), (our_labels, our_scores) = (
        zip(*answer, strict=True) for answer in both_answers(tmp_path, program, *files)
    )
    assert our_labels == labels and labels[:2] == ("python", "markdown")
    np.testing.assert_allclose(our_scores, scores, atol=1e-4)


def test_rapidocr_finds_and_reads_lines(tmp_path):
    program = """
from rapidocr_onnxruntime import RapidOCR
answer = [(box, text, float(score)) for box, text, score in RapidOCR()(sys.argv[1])[0]]
"""
    lines = "Exact", "quantized networks", "since 1863"
    image = Image.new("RGB", (480, 200), "white")
    ImageDraw.Draw(image).text((12, 12), "\n".join(lines), "black", ImageFont.load_default(32), spacing=24)
    image.save(tmp_path / "page.png")
    (boxes, texts, scores), (our_boxes, our_texts, our_scores) = (
        zip(*answer, strict=True) for answer in both_answers(tmp_path, program, tmp_path / "page.png")
    )
    assert our_texts == texts and "".join(texts).replace(" ", "") == "".join(lines).replace(" ", "")
    np.testing.assert_allclose(our_boxes, boxes, atol=1)
    np.testing.assert_allclose(our_scores, scores, atol=1e-3)


def test_piper_speaks(tmp_path):
    program = """
from piper import PiperVoice, SynthesisConfig
without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
sentences = PiperVoice.load(*sys.argv[1:]).synthesize("Hello. How are you?", without_noise)
answer = [sentence.audio_float_array.tolist() for sentence in sentences]
"""
    files = (hf_hub_download(PIPER[0], PIPER[1] + ending) for ending in ("", ".json"))
    theirs, ours = ([np.array(speech) for speech in answer] for answer in both_answers(tmp_path, program, *files))
    assert len(theirs) == 2 and decibels(ours, theirs) > 60
