"""The ways to extend a batch of sequences, behind one interface."""

import ctypes
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .engines import Array
from .exports import Exports


class Decoder(Protocol):
    def restart(self) -> None:
        """Leaves one empty sequence."""

    def repeat(self, batch: int) -> None:
        """Makes the batch that many copies of its first sequence."""

    def extend(self, tokens: Array) -> Array:
        """From [batch, positions] to the last position's logits."""


class FedBack:
    """Plain `run`, of either engine, with each present as the next past."""

    def __init__(self, session: Any, heads: int, head_size: int) -> None:
        self.session, self.empty = session, np.zeros((1, heads, 0, head_size), np.float32)
        self.presents = [port.name for port in session.get_outputs() if port.name != "logits"]
        self.pasts = [name.replace("present", "past_key_values") for name in self.presents]
        self.has_positions = any(port.name == "position_ids" for port in session.get_inputs())
        self.restart()

    def restart(self) -> None:
        self.length, self.cache = 0, [self.empty] * len(self.pasts)

    def repeat(self, batch: int) -> None:
        self.cache = [np.repeat(past[:1], batch, 0) for past in self.cache]

    def feed(self, tokens: Array) -> dict[str, Array]:
        """All but the pasts."""
        start, self.length = self.length, self.length + tokens.shape[1]
        feed = {"input_ids": tokens, "attention_mask": np.ones((len(tokens), self.length), np.int64)}
        if self.has_positions:
            feed["position_ids"] = np.tile(np.arange(start, self.length), (len(tokens), 1))
        return feed

    def extend(self, tokens: Array) -> Array:
        feed = self.feed(tokens) | dict(zip(self.pasts, self.cache, strict=True))
        logits, *self.cache = self.session.run(["logits", *self.presents], feed)
        return np.asarray(logits[:, -1])


class SharedBuffers(FedBack):
    """IOBinding with one buffer for each past and its present, as onnxruntime-genai runs its files."""

    def __init__(self, session: Any, heads: int, head_size: int, capacity: int) -> None:
        self.shape = 1, heads, capacity, head_size
        super().__init__(session, heads, head_size)

    def restart(self) -> None:
        self.length, self.cache = 0, [np.zeros(self.shape, np.float32) for _ in self.pasts]
        self.repeat(1)

    def repeat(self, batch: int) -> None:
        super().repeat(batch)
        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")
        for past, present, buffer in zip(self.pasts, self.presents, self.cache, strict=True):
            place = "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data
            self.binding.bind_input(past, *place)
            self.binding.bind_output(present, *place)

    def extend(self, tokens: Array) -> Array:
        for name, array in self.feed(tokens).items():
            self.binding.bind_cpu_input(name, array)
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        return np.array(self.binding.get_outputs()[0].numpy()[:, -1])


class WithStates:
    def __init__(self, session: Any, cache_bits: int | None = None) -> None:
        self.session, self.cache_bits = session, cache_bits
        self.restart()

    def restart(self) -> None:
        self.states = [self.session.create_state(cache_bits=self.cache_bits)]

    def repeat(self, batch: int) -> None:
        self.states[1:] = [self.states[0].fork() for _ in range(1, batch)]

    def extend(self, tokens: Array) -> Array:
        return np.asarray(self.session.advance(self.states, {"input_ids": tokens}, last_only=True)[0][:, -1])


def import_llama_cpp(exports: Exports) -> Any:
    os.environ["LLAMA_CPP_LIB_PATH"] = str(exports.llama_cpp() / "build/bin")
    sys.path += [path for path in map(str, (exports.llama_cpp(), exports.llama_imports())) if path not in sys.path]
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    llama_cpp.llama_backend_init()
    return llama_cpp


def smollm2_gguf(exports: Exports) -> Path:
    def quantize(folder: Path) -> None:
        llama = import_llama_cpp(exports)
        options = llama.llama_model_quantize_default_params()
        options.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
        source, target = bytes(exports.smollm2_gguf_float16()), bytes(folder / "model.gguf")
        if llama.llama_model_quantize(source, target, ctypes.byref(options)) != 0:
            raise RuntimeError("llama.cpp could not quantize the model")

    return exports.made("smollm2-gguf-q4_0", quantize) / "model.gguf"


class LlamaCpp:
    """Through its C interface. Flash attention is its default, but is not the faster way at all lengths."""

    def __init__(self, exports: Exports, threads: int, most_sequences: int, capacity: int, *, flash: bool) -> None:
        self.llama = llama = import_llama_cpp(exports)
        self.model = llama.llama_model_load_from_file(bytes(smollm2_gguf(exports)), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_seq_max = most_sequences * capacity, capacity, most_sequences
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(flash)
        self.context = llama.llama_init_from_model(self.model, options)
        self.memory, self.batch = llama.llama_get_memory(self.context), llama.llama_batch_init(capacity, 0, 1)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        self.length = 0

    def close(self) -> None:
        self.llama.llama_batch_free(self.batch)
        self.llama.llama_free(self.context)
        self.llama.llama_model_free(self.model)

    def restart(self) -> None:
        self.llama.llama_memory_clear(self.memory, False)
        self.length = 0

    def repeat(self, batch: int) -> None:
        for sequence in range(1, batch):
            self.llama.llama_memory_seq_cp(self.memory, 0, sequence, -1, -1)

    def extend(self, tokens: Array) -> Array:
        batch, count = self.batch, tokens.shape[1]
        batch.n_tokens = tokens.size
        for i, token in enumerate(tokens.ravel().tolist()):
            batch.token[i], batch.pos[i], batch.logits[i] = token, self.length + i % count, i % count == count - 1
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, i // count
        if self.llama.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama.cpp could not decode")
        self.length += count
        return np.ctypeslib.as_array(self.llama.llama_get_logits(self.context), (len(tokens), self.vocabulary))


class MemoryBound:
    """Only reads as many bytes as the weights and a cache of floats have."""

    def __init__(self, threads: int, weight_bytes: int, position_bytes: int, most_positions: int) -> None:
        self.weight_bytes, self.position_bytes, self.length = weight_bytes, position_bytes, 0
        self.memory = np.ones(weight_bytes + most_positions * position_bytes, np.uint8)
        self.threads, self.pool = threads, ThreadPoolExecutor(threads)

    def restart(self) -> None:
        self.length = 0

    def repeat(self, batch: int) -> None:
        pass

    def extend(self, tokens: Array) -> Array:
        self.length += tokens.shape[1]
        used = self.memory[: self.weight_bytes + len(tokens) * self.length * self.position_bytes]
        own, *others = np.array_split(used, self.threads)
        rest = self.pool.map(np.max, others)
        return np.array([own.max(), *rest])
