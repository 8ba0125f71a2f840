"""Prints the words in a WAV file of English speech, by Whisper, 30 seconds at a time.

pip install tokenizers 'optimum-onnx[onnxruntime]'
optimum-cli export onnx --model openai/whisper-tiny --task automatic-speech-recognition-with-past whisper
espeak-ng -w speech.wav 'The quick brown fox jumps over the lazy dog.'
python examples/transcribe.py whisper speech.wav
"""

import argparse
import sys
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import exint

RATE, WINDOW, HOP, BANDS, SAMPLES, POSITIONS = 16000, 400, 160, 80, 30 * 16000, 448
PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"


def read_speech(path: Path) -> NDArray[np.float64]:
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2 or not file.getnframes():
            raise wave.Error(f"{path} has no samples of 16 bits")
        channels = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        count = len(channels) * RATE // file.getframerate()
    return np.fft.irfft(np.fft.rfft(channels.mean(1) / 2**15, norm="forward"), count, norm="forward")


def log_mel(speech: NDArray[np.float64]) -> NDArray[np.float32]:
    """Whisper's features. Its bands are triangles on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    bands = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(BANDS)]
    padded = np.pad(np.pad(speech, (0, SAMPLES - len(speech))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP] * np.hanning(WINDOW + 1)[:-1]
    levels = np.log10(np.maximum(np.array(bands) @ (np.abs(np.fft.rfft(frames)) ** 2).T, 1e-10))
    return np.array((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of the exported model")
    parser.add_argument("speech", type=Path)
    arguments = parser.parse_args()
    speech = read_speech(arguments.speech)
    encoder = exint.InferenceSession(arguments.folder / "encoder_model.onnx")
    decoder = exint.InferenceSession(arguments.folder / "decoder_model_merged.onnx")
    tokenizer = Tokenizer.from_buffer((arguments.folder / "tokenizer.json").read_bytes())
    end = tokenizer.get_vocab()["<|endoftext|>"]

    for start in range(0, len(speech), SAMPLES):
        (heard,) = encoder.run(None, {"input_features": log_mel(speech[start : start + SAMPLES])})
        state, tokens = decoder.create_state(), tokenizer.encode(PROMPT, add_special_tokens=False).ids
        while tokens[-1] != end and len(tokens) < POSITIONS:
            feed = {"input_ids": [tokens[state.length :]], "encoder_hidden_states": heard}
            (logits,) = decoder.advance(state, feed, last_only=True)
            tokens.append(int(logits[0, 0, : end + 1].argmax()))  # the tokens after the end are no words
        print(tokenizer.decode(tokens).strip())


if __name__ == "__main__":
    try:
        main()
    except (exint.Error, wave.Error, OSError) as error:
        sys.exit(str(error))
