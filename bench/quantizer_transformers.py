"""What exint's schemes cost SmolLM2 and Whisper, on inputs that calibration did not see."""

import argparse
import importlib
import json
import math
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Final

import numpy as np
import onnx
from tokenizers import Tokenizer

import exint

from . import applications, engines, measure
from .engines import Array, Feed
from .exports import SMOLLM2, WHISPER, WHISPER_FILES, Exports, checkpoint
from .generation import transcribe, whisper_fed_back, whisper_feed, whisper_with_state
from .report import Row, table
from .workloads import Workloads, add_folder_options

WINDOW, SAMPLE_TOKENS, SAMPLES, PEER_TOKENS = 1024, 256, 16, 128
TESTED_TOPICS = "execmodel", "objects", "types", "specialnames"
SAMPLED_MODULES = "heapq", "difflib", "statistics", "random", "pickletools", "smtplib", "doctest", "pdb"

LANGUAGE_WAYS: dict[str, dict[str, Any]] = {
    "8bit": {"scheme": "8bit"},
    "dynamic": {"scheme": "dynamic"},
    "4bit": {"scheme": "4bit"},
    "4bit, with samples": {"scheme": "4bit"},
}
SPEECH_SCHEMES: Final = "dynamic", "8bit"
PARTS, TOKENS, ROUNDS = (*LANGUAGE_WAYS, "whisper"), 10 * WINDOW, 7


def _tokens(texts: Sequence[str], count: int, length: int) -> Array:
    tokenizer = Tokenizer.from_file(str(checkpoint(SMOLLM2) / "tokenizer.json"))
    ids = tokenizer.encode(" ".join(" ".join(texts).split())).ids
    return np.array(ids[: count * length], np.int64).reshape(count, length)


def _prompt(tokens: Array) -> Feed:
    config = json.loads((checkpoint(SMOLLM2) / "config.json").read_bytes())
    size = config["hidden_size"] // config["num_attention_heads"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, size), np.float32)
    pasts = [f"past_key_values.{i}.{part}" for i in range(config["num_hidden_layers"]) for part in ("key", "value")]
    positions = np.arange(len(tokens))[None]
    feed = {"input_ids": tokens[None], "position_ids": positions, "attention_mask": np.ones_like(positions)}
    return feed | dict.fromkeys(pasts, empty)


def _samples() -> Iterator[Feed]:
    """The introductions of some of Python's modules. The tested text is from its language reference."""
    texts = [str(importlib.import_module(name).__doc__) for name in SAMPLED_MODULES]
    return map(_prompt, _tokens(texts, SAMPLES, SAMPLE_TOKENS))


def _loss(session: Any, tokens: Array) -> float:
    """The mean surprise at each token but the first."""
    logits = session.run(["logits"], _prompt(tokens[:-1]))[0][0]
    logits -= logits.max(-1, keepdims=True)
    wanted = logits[np.arange(len(logits)), tokens[1:]]
    return float((np.log(np.exp(logits, out=logits).sum(-1)) - wanted).mean(dtype=np.float64))


def _perplexity(session: Any, windows: Array) -> float:
    return math.exp(statistics.fmean(_loss(session, window) for window in windows))


def perplexities(exports: Exports, ways: Sequence[str], tokens: int, threads: int, scratch: Path) -> Iterator[Row]:
    windows = _tokens([topics[name] for name in TESTED_TOPICS], math.ceil(tokens / WINDOW), WINDOW + 1)
    start, model = windows[:1, :PEER_TOKENS], exports.smollm2_float()

    def row(way: str, path: Path, seconds: float | None, in_float: float | None) -> Row:
        own = engines.open_session("exint", path, threads)
        found, briefly = _perplexity(own, windows), _perplexity(own, start)
        del own
        return {
            "scheme": way,
            "MiB": path.stat().st_size / 2**20,
            "seconds to make": seconds,
            "tokens": windows[:, 1:].size,
            "perplexity": f"{found:.3f}",
            "over float's": f"{found / (in_float or found):.3f}",
            "ort's / exint's, briefly": _perplexity(engines.open_session("ort", path, threads), start) / briefly,
        }

    yield (first := row("float", model, None, None))
    for way in ways:
        path, began = scratch / "smollm2.onnx", time.perf_counter()
        exint.quantize(model, path, _samples() if "samples" in way else (), threads=threads, **LANGUAGE_WAYS[way])
        seconds = time.perf_counter() - began
        onnx.checker.check_model(path)
        yield row(way, path, seconds, float(str(first["perplexity"])))


def transcriptions(workloads: Workloads, exports: Exports, rounds: int, threads: int, scratch: Path) -> Iterator[Row]:
    tokenizer = Tokenizer.from_file(str(checkpoint(WHISPER) / "tokenizer.json"))
    feed = whisper_feed(tokenizer, exports.whisper_features(applications.speech_file(workloads)))
    heard = {"input_features": feed["features"]}

    def words(sessions: Sequence[Any]) -> str:
        return str(tokenizer.decode(transcribe(sessions, whisper_with_state, feed)[0].tolist())).strip()

    originals = [exports.whisper_float() / name for name in WHISPER_FILES]
    in_float = [engines.open_session("exint", path, threads) for path in originals]
    reference, said = in_float[0].run(None, heard), words(in_float)
    clock = time.thread_time if threads == 1 else time.perf_counter
    for scheme in SPEECH_SCHEMES:
        paths = [scratch / f"{scheme}-{name}" for name in WHISPER_FILES]
        for original, path in zip(originals, paths, strict=True):
            exint.quantize(original, path, scheme=scheme, threads=threads)
            onnx.checker.check_model(path)
        own, peer = ([engines.open_session(spec, path, threads) for path in paths] for spec in ("exint", "ort"))
        runs = {"float": partial(in_float[0].run, None, heard), "quantized": partial(own[0].run, None, heard)}
        seconds = measure.in_turn(dict(runs), rounds, clock=clock)
        by_peer = tokenizer.decode(transcribe(peer, whisper_fed_back, feed)[0].tolist()).strip()
        yield {
            "scheme": scheme,
            "MiB": sum(path.stat().st_size for path in paths) / 2**20,
            "encoder's SQNR": f"{measure.decibels(own[0].run(None, heard), reference):.1f} dB",
            "x float": measure.median_ratio(seconds["float"], seconds["quantized"]),
            "words": "float's" if (found := words(own)) == said else found,
            "ort's words": "float's" if by_peer == said else by_peer,
        }


def report(
    workloads: Workloads,
    exports: Exports,
    parts: Sequence[str] = PARTS,
    tokens: int = TOKENS,
    rounds: int = ROUNDS,
    threads: int = 1,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tables = {}
        if ways := [way for way in parts if way in LANGUAGE_WAYS]:
            tables["SmolLM2-135M-Instruct"] = perplexities(exports, ways, tokens, threads, Path(folder))
        if "whisper" in parts:
            tables["Whisper-tiny"] = transcriptions(workloads, exports, rounds, threads, Path(folder))
        for title, rows in tables.items():
            for line in table(title, rows):
                print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantizer_transformers", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--tokens", type=int, default=TOKENS, help="for the perplexity")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of timing Whisper's encoder")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    add_folder_options(parser)
    given = parser.parse_args()
    workloads, exports = Workloads(given.workloads, given.shared / "models"), Exports(given.workloads, given.build)
    report(workloads, exports, given.only, given.tokens, given.rounds, given.threads)


if __name__ == "__main__":
    main()
