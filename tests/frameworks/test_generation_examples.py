"""The chat and the transcription, short of the exports, which take an environment of their own."""

import runpy
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import WhisperFeatureExtractor

ROOT = Path(__file__).resolve().parents[2]


def test_the_chat_streams_until_the_model_runs_out_of_positions(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    words = [f"w{i}" for i in range(50)]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model = shutil.copy(ROOT / "tests/python/stored/decoder.onnx", tmp_path)
    command = [sys.executable, ROOT / "examples/chat.py", model]
    done = subprocess.run(command, input="w3 w4\n", capture_output=True, text=True, check=False)
    prompt, *answer = done.stdout.split()
    assert (done.returncode, prompt) == (1, ">")
    assert len(answer) > 100
    assert set(answer) <= set(words)
    assert "the model has 192 positions" in done.stderr


def test_the_transcription_hears_what_whisper_was_trained_on(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/transcribe.py"))

    def tones(rate):
        return sum(np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 4 for hertz in (300, 1234, 5000))

    with wave.open(str(tmp_path / "tones.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes((tones(22050) * 2**15).round().astype("<i2").tobytes())
    speech = example["read_speech"](tmp_path / "tones.wav")
    np.testing.assert_allclose(speech, tones(16000), atol=1e-4)
    want = WhisperFeatureExtractor()(speech, sampling_rate=16000).input_features[0]
    np.testing.assert_allclose(example["log_mel"](speech), want, atol=1e-3)
