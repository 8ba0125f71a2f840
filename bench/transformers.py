"""A text encoder, on 128 tokens of English."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from .engines import Array, Case, Feed

TOKENS = 128
MINILM = "Xenova/all-MiniLM-L6-v2"

# Abraham Lincoln, the Gettysburg Address, 1863.
TEXT = """Four score and seven years ago our fathers brought forth on this continent, a new nation, conceived in \
Liberty, and dedicated to the proposition that all men are created equal. Now we are engaged in a great civil war, \
testing whether that nation, or any nation so conceived and so dedicated, can long endure. We are met on a great \
battle-field of that war. We have come to dedicate a portion of that field, as a final resting place for those who \
here gave their lives that that nation might live. It is altogether fitting and proper that we should do this. But, \
in a larger sense, we can not dedicate, we can not consecrate, we can not hallow this ground. The brave men, living \
and dead, who struggled here, have consecrated it, far above our poor power to add or detract."""


def _tokens(repository: str) -> Array:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    return np.array(tokenizer.encode(TEXT).ids[:TOKENS], np.int64).reshape(1, TOKENS)


def encoder_tokens(count: int) -> Array:
    return np.resize(_tokens(MINILM), (1, count))


def encoder_feed(ids: Array) -> Feed:
    return {"input_ids": ids.copy(), "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def minilm(name: str) -> Case:
    """As it is published: dynamically quantized, with a scale for each column of the weights.

    A run encodes two texts, which are one cut in two at a new place each time: the lengths change, but not the work."""
    ids = encoder_tokens(2 * TOKENS)
    cuts = np.random.default_rng(0).permutation(range(TOKENS // 2, TOKENS))
    traffic = [[encoder_feed(text) for text in np.split(ids, [cut], axis=1)] for cut in cuts]
    others = dict(traffic[0][0])
    return Case(
        name, Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx")), others.pop("input_ids"), others, traffic
    )
