"""A chat with SmolLM2-135M-Instruct, whose answers are printed as they come.

pip install tokenizers 'optimum-onnx[onnxruntime]'
optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past smollm2
exint quantize smollm2/model.onnx --scheme 4bit -o smollm2/4bit.onnx
python examples/chat.py smollm2/4bit.onnx
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import exint

POSITIONS, LONGEST_ANSWER = 8192, 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="an ONNX file, with tokenizer.json beside it")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 takes the likeliest token; default: 0.2")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_buffer(arguments.model.with_name("tokenizer.json").read_bytes())
    session = exint.InferenceSession(arguments.model)
    state, rng = session.create_state(max_length=POSITIONS), np.random.default_rng()

    def token_after(tokens: list[int]) -> int:
        """Gumbel noise makes the largest logit a draw from the softmax."""
        logits = session.advance(state, {"input_ids": [tokens]}, last_only=True)[0][0, 0]
        return int((logits + arguments.temperature * rng.gumbel(size=logits.shape)).argmax())

    before = "<|im_start|>system\nYou are a helpful AI assistant."
    print("> ", end="", flush=True)
    for line in sys.stdin:
        turn = f"{before}<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        before, stream = "", DecodeStream(skip_special_tokens=True)
        token = token_after(tokenizer.encode(turn).ids)
        for _ in range(LONGEST_ANSWER):
            if token == tokenizer.token_to_id("<|im_end|>"):
                break
            print(stream.step(tokenizer, token) or "", end="", flush=True)
            token = token_after([token])
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (exint.Error, OSError) as error:
        sys.exit(f"\n{error}")
