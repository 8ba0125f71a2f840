"""A small transformer that predicts the next byte of the Python language reference.

The text is the Python Software Foundation's, and comes with Python, for `help`.
"""

import re
from pydoc_data.topics import topics

import torch
from comparison import compare, loss_of
from torch import Tensor, nn

WIDTH, HEADS, BLOCKS, CONTEXT, SYMBOLS = 128, 4, 2, 64, 128


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.symbols = nn.Embedding(SYMBOLS, WIDTH)
        self.places = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.layers = nn.Sequential(*(Block() for _ in range(BLOCKS)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, SYMBOLS))

    def forward(self, text: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.symbols(text) + self.places)
        return logits


def as_bytes(paragraphs: list[str]) -> Tensor:
    return torch.tensor(list("\n".join(paragraphs).encode("ascii", "replace")))


class Text:
    title = "A transformer on the Python reference"
    measure = "validation loss, nats a byte"
    steps = 800
    learning_rate = 6e-3

    def __init__(self) -> None:
        # Topics repeat each other, so paragraphs are made unique before a tenth of them is held out.
        every = (re.sub(r"\s+", " ", part).strip() for topic in topics.values() for part in topic.split("\n\n"))
        paragraphs = list(dict.fromkeys(every))
        self.held_out = as_bytes(paragraphs[::10]).unfold(0, CONTEXT + 1, CONTEXT)
        self.windows = as_bytes([part for i, part in enumerate(paragraphs) if i % 10]).unfold(0, CONTEXT + 1, 1)

    def model(self) -> nn.Module:
        return Transformer()

    def batch(self, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        chosen = self.windows[torch.randint(len(self.windows), (16,), generator=generator)]
        return chosen[:, :-1], chosen[:, 1:]

    def score(self, model: nn.Module) -> float:
        return float(loss_of(model, self.held_out[:, :-1], self.held_out[:, 1:]))


if __name__ == "__main__":
    compare(Text(), "text")
