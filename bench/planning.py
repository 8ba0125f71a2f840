"""What a new shape costs: `python -m bench.planning [decoder.onnx ...]`.

Each feed is run twice in a row on one thread, after a run on another shape, so only the first of the two plans."""

import argparse
import statistics
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import exint

from .engines import Feed
from .transformers import MINILM, encoder_feed, encoder_tokens

LENGTHS = 10  # in a round: more than a session keeps plans for
ROUNDS = 20


def _seconds(session: exint.InferenceSession, feed: Feed) -> float:
    start = time.thread_time()
    session.run(None, feed)
    return time.thread_time() - start


def _report(name: str, session: exint.InferenceSession, feeds: Iterable[Feed]) -> None:
    pairs = [(_seconds(session, feed), _seconds(session, feed)) for feed in feeds][LENGTHS:]
    seen = statistics.median(again for _, again in pairs)
    extra = statistics.median(first - again for first, again in pairs)
    print(f"{name}: {1e3 * seen:.2f} ms, and {1e3 * extra:.2f} ms ({extra / seen:.1%}) more if the shape is new")


def _sentences(shortest: int) -> list[Feed]:
    tokens = encoder_tokens(shortest + LENGTHS)
    return [encoder_feed(tokens[:, : shortest + i]) for i in range(LENGTHS)] * ROUNDS


def _steps(session: exint.InferenceSession, context: int, head_size: int) -> Iterator[Feed]:
    for length in range(context, context + LENGTHS * ROUNDS):
        feed = {}
        for port in session.get_inputs():
            if port.name.startswith("past"):
                feed[port.name] = np.full((1, int(port.shape[1] or 1), length, head_size), 0.1, np.float32)
            else:
                feed[port.name] = np.ones((1, length + 1 if "mask" in port.name else 1), np.int64)
        yield feed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decoders", nargs="*", type=Path, help="exports with a past, such as SmolLM2's")
    parser.add_argument("--head-size", type=int, default=64)
    arguments = parser.parse_args()
    session = exint.InferenceSession(hf_hub_download(MINILM, "onnx/model_quantized.onnx"), threads=1)
    for shortest in 8, 16, 32, 55:
        _report(f"MiniLM, {shortest} to {shortest + LENGTHS - 1} tokens", session, _sentences(shortest))
    for path in arguments.decoders:
        session = exint.InferenceSession(path, threads=1, math="fast")
        _report(f"{path}, a token", session, _steps(session, 128, arguments.head_size))


if __name__ == "__main__":
    main()
