"""SmolLM2 generating text, and Whisper transcribing speech."""

import json
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer

from . import applications, engines, measure
from .decoders import Decoder, FedBack, LlamaCpp, MemoryBound, SharedBuffers, WithStates
from .engines import Array, Feed, Infer
from .exports import SMOLLM2, WHISPER, WHISPER_FILES, Exports, checkpoint
from .report import Row

if TYPE_CHECKING:
    from .suites import Settings

CONTEXTS = {"smollm2-128": 128, "smollm2-2000": 2000}
WHISPERS = {"whisper-tiny-dynamic": Exports.whisper_dynamic, "whisper-tiny-float": Exports.whisper_float}
BATCHES = 1, 8
STEPS_A_ROUND, MOST_ROUNDS, PROMPT_TOKENS = 8, 7, 640  # a shorter prompt is repeated up to the last
PEERS = "ort", "ort shared", "llama.cpp", "llama.cpp flash"
RATIOS = ("ort", "run"), ("ort", "run optimum"), ("best", "state"), ("best", "state optimum"), ("best", "8-bit")


def _exports(settings: "Settings") -> Exports:
    return Exports(settings.workloads.folder, settings.build)


def _text(count: int) -> Array:
    """Tokens of Python's language reference."""
    tokenizer = Tokenizer.from_file(str(checkpoint(SMOLLM2) / "tokenizer.json"))
    words = " ".join(" ".join(topics[topic] for topic in ("execmodel", "objects", "types")).split())
    return np.array(tokenizer.encode(words).ids[:count], np.int64)


def _decoders(exports: Exports, threads: int, batch: int, capacity: int) -> dict[str, Decoder]:
    import exint

    config = json.loads((checkpoint(SMOLLM2) / "config.json").read_bytes())
    heads, size = config["num_key_value_heads"], config["hidden_size"] // config["num_attention_heads"]
    genai, optimum = exports.smollm2_genai(), exports.smollm2_4bit()
    own = exint.InferenceSession(genai, threads=threads)
    own_optimum = exint.InferenceSession(optimum, threads=threads)
    peer = engines.onnxruntime_session(genai, threads)
    weight_bytes = genai.with_suffix(".onnx.data").stat().st_size
    position_bytes = config["num_hidden_layers"] * 2 * heads * size * 4
    return {
        "run": FedBack(own, heads, size),
        "run optimum": FedBack(own_optimum, heads, size),
        "state": WithStates(own),
        "state optimum": WithStates(own_optimum),
        "8-bit": WithStates(own, 8),
        "ort": FedBack(peer, heads, size),
        "ort shared": SharedBuffers(peer, heads, size, capacity),
        "bound": MemoryBound(threads, weight_bytes, position_bytes, batch * capacity),
    }


def _row(labels: Row, seconds: Mapping[str, Sequence[float]]) -> Row:
    best = min((seconds[peer] for peer in PEERS), key=statistics.median)
    times = {name: 1e3 * statistics.median(seconds[name]) for name in seconds if name != "bound"}
    row: Row = {**labels, **times, "bound": 1e3 * statistics.median(seconds["bound"]) if "bound" in seconds else None}
    return row | {f"{a} / {b}": measure.median_ratio(seconds.get(a, best), seconds[b]) for a, b in RATIOS}


def _extending(decoder: Decoder, *, afresh: bool = False) -> Infer:
    def extend(feed: Feed) -> list[Array]:
        if afresh:
            decoder.restart()
        return [decoder.extend(feed["tokens"])]

    return extend


def _generate(decoders: Mapping[str, Decoder], context: int, batches: Sequence[int], rounds: int) -> Iterator[Row]:
    text = _text(context + 1 + STEPS_A_ROUND * rounds)
    prompts = {name: _extending(decoder, afresh=True) for name, decoder in decoders.items()}
    measure.on_traffic(prompts, [[{"tokens": text[None, :STEPS_A_ROUND]}]])
    repeats = min(rounds, math.ceil(PROMPT_TOKENS / context))
    seconds = measure.on_traffic(prompts, [[{"tokens": text[None, :context]}]] * repeats)
    del seconds["bound"]
    yield _row({"phase": "prompt", "batch": 1}, seconds)
    steps = {name: _extending(decoder) for name, decoder in decoders.items()}
    for batch in batches:
        for decoder in decoders.values():
            decoder.repeat(batch)
        first, *feeds = [{"tokens": np.full((batch, 1), token)} for token in text[context:]]
        measure.on_traffic(steps, [[first]])
        turns = [feeds[i : i + STEPS_A_ROUND] for i in range(0, len(feeds), STEPS_A_ROUND)]
        yield _row({"phase": "token", "batch": batch}, measure.on_traffic(steps, turns[: None if batch == 1 else 3]))


def generation(settings: "Settings") -> Iterator[Row]:
    """SmolLM2-135M in 4 bits: ms for a prompt, and for each token after it"""
    exports, rounds = _exports(settings), min(settings.rounds, MOST_ROUNDS)
    batches = [batch for batch in BATCHES if batch in settings.batches]
    for name in settings.chosen(CONTEXTS) if batches else ():
        capacity = CONTEXTS[name] + len(batches) * (1 + STEPS_A_ROUND * rounds)
        for threads in settings.threads:
            llama = partial(LlamaCpp, exports, threads, batches[-1], capacity)
            with closing(llama(flash=False)) as plain, closing(llama(flash=True)) as flash:
                decoders = _decoders(exports, threads, batches[-1], capacity)
                decoders |= {"llama.cpp": plain, "llama.cpp flash": flash}
                for row in _generate(decoders, CONTEXTS[name], batches, rounds):
                    yield {"workload": name, "threads": threads, **row}


def _perplexity(session: Any, text: Array, cache_bits: int | None) -> float:
    state, loss, at_once = session.create_state(cache_bits=cache_bits), 0.0, 250
    for start in range(0, len(text) - 1, at_once):
        seen, wanted = text[:-1][start : start + at_once], text[1:][start : start + at_once]
        logits = session.advance(state, {"input_ids": seen[None]})[0][0]
        logits -= logits.max(-1, keepdims=True)
        loss += float((np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(wanted)), wanted]).sum())
    return math.exp(loss / (len(text) - 1))


def perplexity(settings: "Settings") -> Iterator[Row]:
    """What a cache of codes costs SmolLM2-135M in 4 bits, on 2,000 tokens"""
    for name in settings.chosen(["smollm2-2000"]):
        session = engines.open_session("exint", _exports(settings).smollm2_genai(), max(settings.threads))
        text = _text(CONTEXTS[name] + 1)
        in_float = _perplexity(session, text, None)
        for bits in None, 8, 4:
            found = _perplexity(session, text, bits) if bits else in_float
            yield {
                "cache bits": bits or 32,
                "perplexity": f"{found:.3f}",
                "% more": f"{100 * (found / in_float - 1):.2f}",
            }


_Step = Callable[[list[int]], Array]  # from new tokens to the logits after them


def whisper_fed_back(decoder: Any, heard: Array) -> _Step:
    names = [port.name for port in decoder.get_outputs()][1:]
    heads, _, size = next(port.shape[1:] for port in decoder.get_inputs() if port.name.startswith("past"))
    pasts = {name: np.zeros((1, heads, 0, size), np.float32) for name in names}

    def step(tokens: list[int]) -> Array:
        is_later = bool(pasts[names[0]].size)
        feed = {
            "input_ids": np.array([tokens]),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([is_later]),
        }
        feed |= {name.replace("present", "past_key_values"): past for name, past in pasts.items()}
        logits, *presents = decoder.run(None, feed)
        pasts.update((name, y) for name, y in zip(names, presents, strict=True) if ".decoder." in name or not is_later)
        return np.asarray(logits[0, -1])

    return step


def whisper_with_state(decoder: Any, heard: Array) -> _Step:
    state = decoder.create_state()

    def step(tokens: list[int]) -> Array:
        feed = {"input_ids": np.array([tokens]), "encoder_hidden_states": heard}
        return np.asarray(decoder.advance(state, feed, last_only=True)[0][0, -1])

    return step


def transcribe(sessions: Sequence[Any], start: Callable[[Any, Array], _Step], feed: Feed) -> list[Array]:
    """Picks as many tokens as the feed says, so that all engines do the same work, and gives those before the end."""
    encoder, decoder = sessions
    step, end = start(decoder, encoder.run(None, {"input_features": feed["features"]})[0]), int(feed["end"])
    tokens, new = [], feed["prompt"].tolist()
    for _ in range(int(feed["count"])):
        new = [int(step(new)[: end + 1].argmax())]
        tokens += new
    return [np.array(tokens[: tokens.index(end)] if end in tokens else tokens)]


def whisper_feed(tokenizer: Tokenizer, features: Path) -> Feed:
    prompt = [f"<|{word}|>" for word in ("startoftranscript", "en", "transcribe", "notimestamps")]
    return {
        "features": np.load(features),
        "prompt": np.array([tokenizer.token_to_id(token) for token in prompt]),
        "end": np.array(tokenizer.token_to_id("<|endoftext|>")),
        "count": np.array(100),
    }


def transcription(settings: "Settings") -> Iterator[Row]:
    """Whisper-tiny: ms for the encoder and the decoder together, on a spoken sentence"""
    exports = _exports(settings)
    for name in settings.chosen(WHISPERS):
        tokenizer = Tokenizer.from_file(str(checkpoint(WHISPER) / "tokenizer.json"))
        feed = whisper_feed(tokenizer, exports.whisper_features(applications.speech_file(settings.workloads)))
        files = [WHISPERS[name](exports) / file for file in WHISPER_FILES]
        for threads in settings.threads:
            own, peer = ([engines.open_session(spec, file, threads) for file in files] for spec in ("exint", "ort"))
            ways: dict[str, Infer] = {
                "run": partial(transcribe, own, whisper_fed_back),
                "state": partial(transcribe, own, whisper_with_state),
                "ort": partial(transcribe, peer, whisper_fed_back),
            }
            said = {way: infer(feed)[0] for way, infer in ways.items()}
            words = {way: tokenizer.decode(tokens.tolist()).strip() for way, tokens in said.items()}
            count = len(said["ort"]) + 1
            seconds = measure.on_traffic(ways, [[{**feed, "count": np.array(count)}]] * min(settings.rounds, 5))
            row: Row = {"workload": name, "threads": threads, "tokens": count}
            row |= {way: 1e3 * statistics.median(times) for way, times in seconds.items()}
            row |= {f"ort / {way}": measure.median_ratio(seconds["ort"], seconds[way]) for way in ("run", "state")}
            yield row | {
                "words": words["state"],
                "ort's words": "the same" if len({*words.values()}) == 1 else words["ort"],
            }
