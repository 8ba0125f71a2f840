"""A text encoder and a decoder's step, on 128 tokens of English."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from .engines import Array, Case, Feed, onnxruntime_session
from .resnet import Builder, make_model

TOKENS = 128
MINILM, DISTILGPT2 = "Xenova/all-MiniLM-L6-v2", "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE, BLOCK = 6, 12, 64, 32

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


class _Decoder(Builder):
    """Attention and GELU are spelt out, as PyTorch's exporter has them."""

    def weight(self, name: str) -> str:
        return self.constant(name, self.weights[f"transformer.{name}"])

    def by(self, op: str, name: str, x: str, number: float) -> str:
        return self.node(op, name, x, self.constant(f"{name}.number", number))

    def reshape(self, name: str, x: str, *shape: int) -> str:
        return self.node("Reshape", name, x, self.constant(f"{name}.shape", shape, np.int64))

    def normalize(self, name: str, x: str) -> str:
        return self.node("LayerNormalization", name, x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def product(self, name: str, x: str, columns: Array) -> str:
        """Symmetric 4-bit codes: the value of each block that is furthest from 0 becomes -8."""
        blocks = columns.reshape(len(columns), -1, BLOCK)
        scales = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1) / -8
        codes = np.clip(np.round(blocks / scales) + 8, 0, 15).astype(np.uint8)
        packed = self.constant(f"{name}.codes", codes[..., ::2] | codes[..., 1::2] << 4, np.uint8)
        inputs = x, packed, self.constant(f"{name}.scales", scales[..., 0])
        sizes = {"N": columns.shape[0], "K": columns.shape[1], "bits": 4, "block_size": BLOCK}
        return self.node("MatMulNBits", name, *inputs, domain="com.microsoft", accuracy_level=4, **sizes)

    def linear(self, name: str, x: str) -> str:
        y = self.product(name, x, self.weights[f"transformer.{name}.weight"].T)
        return self.node("Add", f"{name}.biased", y, self.weight(f"{name}.bias"))

    def attention(self, name: str, x: str, mask: str) -> str:
        parts = [f"{name}.{part}" for part in ("query", "key", "value")]
        self.nodes.append(helper.make_node("Split", [self.linear(f"{name}.c_attn", x)], parts, axis=2))
        rows = [self.reshape(f"{part}.rows", part, 1, 1, HEADS, HEAD_SIZE) for part in parts]
        query, *new = (self.node("Transpose", f"{row}.heads", row, perm=[0, 2, 1, 3]) for row in rows)
        keys, values = (
            self.node("Concat", f"{part}.present", f"{part}.past", own, axis=2)
            for part, own in zip(parts[1:], new, strict=True)
        )
        y = self.node(
            "MatMul", f"{name}.scores", query, self.node("Transpose", f"{name}.keys", keys, perm=[0, 1, 3, 2])
        )
        y = self.node("Add", f"{name}.masked", self.by("Div", f"{name}.scaled", y, HEAD_SIZE**0.5), mask)
        y = self.node("MatMul", f"{name}.mixed", self.node("Softmax", f"{name}.shares", y), values)
        y = self.node("Transpose", f"{name}.rows", y, perm=[0, 2, 1, 3])
        return self.linear(f"{name}.c_proj", self.reshape(f"{name}.joined", y, 1, 1, HEADS * HEAD_SIZE))

    def perceptron(self, name: str, x: str) -> str:
        x = self.linear(f"{name}.c_fc", x)
        y = self.by("Mul", f"{name}.term", self.by("Pow", f"{name}.cube", x, 3), 0.044715)
        y = self.by("Mul", f"{name}.scaled", self.node("Add", f"{name}.sum", x, y), (2 / np.pi) ** 0.5)
        y = self.by("Add", f"{name}.gate", self.node("Tanh", f"{name}.tanh", y), 1)
        y = self.node("Mul", f"{name}.gelu", self.by("Mul", f"{name}.half", x, 0.5), y)
        return self.linear(f"{name}.c_proj", y)


def distilgpt2() -> onnx.ModelProto:
    """From one token and the keys and values of those before it, to the logits and all keys and values."""
    b = _Decoder(load_file(hf_hub_download(DISTILGPT2, "model.safetensors")))
    words = b.node("Gather", "words", b.weight("wte.weight"), "input_ids")
    x = b.node("Add", "embedded", words, b.node("Gather", "positions", b.weight("wpe.weight"), "position_ids"))
    mask = b.node("Cast", "mask.real", b.reshape("mask.rows", "attention_mask", 1, 1, 1, -1), to=TensorProto.FLOAT)
    mask = b.by("Mul", "mask", b.by("Sub", "mask.hidden", mask, 1), 1e4)
    for name in (f"h.{i}" for i in range(LAYERS)):
        x = b.node("Add", f"{name}.attended", x, b.attention(f"{name}.attn", b.normalize(f"{name}.ln_1", x), mask))
        x = b.node("Add", name, x, b.perceptron(f"{name}.mlp", b.normalize(f"{name}.ln_2", x)))
    table = b.weights["transformer.wte.weight"]
    logits = b.product("logits", b.normalize("ln_f", x), table)

    info = helper.make_tensor_value_info
    inputs = [info(name, TensorProto.INT64, [1, 1]) for name in ("input_ids", "position_ids")]
    inputs.append(info("attention_mask", TensorProto.INT64, [1, "all"]))
    outputs = [info(logits, TensorProto.FLOAT, [1, 1, len(table)])]
    for cache in (f"h.{i}.attn.{part}" for i in range(LAYERS) for part in ("key", "value")):
        inputs.append(info(f"{cache}.past", TensorProto.FLOAT, [1, HEADS, "past", HEAD_SIZE]))
        outputs.append(info(f"{cache}.present.out", TensorProto.FLOAT, [1, HEADS, "all", HEAD_SIZE]))
    model = make_model(helper.make_graph(b.nodes, "distilgpt2", inputs, outputs, b.constants))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def save_last_step(model: Path, path: Path) -> None:
    """The inputs for the last token, after ONNX Runtime has read the others."""
    session = onnxruntime_session(str(model), 1)
    names = [port.name for port in session.get_inputs()]
    caches = [np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)] * (2 * LAYERS)
    for position, token in enumerate(_tokens(DISTILGPT2)[0]):
        arrays = [np.array([[token]]), np.array([[position]]), np.ones((1, position + 1), np.int64), *caches]
        feed = dict(zip(names, arrays, strict=True))
        caches = session.run(None, feed)[1:]
    np.savez(path, allow_pickle=False, **feed)
