"""YOLOX's detections, and how far two models agree on them."""

from dataclasses import dataclass

import numpy as np

from .engines import Array

SIZE, STRIDES, FIELDS = 416, (8, 16, 32), 85
LEAST_SCORE, SUPPRESSING_OVERLAP, MATCHING_OVERLAP = 0.3, 0.45, 0.5
CELLS = np.array([(x, y, step) for step in STRIDES for y in range(SIZE // step) for x in range(SIZE // step)])


@dataclass(frozen=True)
class Detection:
    label: int
    low: Array
    high: Array

    def overlap(self, other: "Detection") -> float:
        """Intersection over union; 0 for another class."""
        shared = np.prod(np.maximum(np.minimum(self.high, other.high) - np.maximum(self.low, other.low), 0))
        union = np.prod(self.high - self.low) + np.prod(other.high - other.low) - shared
        return float(shared / union) * (self.label == other.label)


def detect(rows: Array) -> list[Detection]:
    """A row has a cell's box, its score as an object, and those of the classes."""
    scores = rows[:, 4] * rows[:, 5:].max(axis=1)
    kept: list[Detection] = []
    for cell in np.argsort(-scores)[: np.sum(scores >= LEAST_SCORE)]:
        row, step = rows[cell], CELLS[cell, 2]
        centre, half = (row[:2] + CELLS[cell, :2]) * step, np.exp(row[2:4]) * step / 2
        found = Detection(int(row[5:].argmax()), centre - half, centre + half)
        if all(found.overlap(other) < SUPPRESSING_OVERLAP for other in kept):
            kept.append(found)
    return kept


def _count_matched(these: list[Detection], those: list[Detection]) -> int:
    return sum(any(one.overlap(other) >= MATCHING_OVERLAP for other in those) for one in these)


def agreement(right: Array, found: Array) -> str:
    """Of the outputs for any number of images."""
    wanted, made = ([detect(rows) for rows in outputs.reshape(-1, len(CELLS), FIELDS)] for outputs in (right, found))
    matched, invented = (
        sum(map(_count_matched, wanted, made)),
        sum(map(len, made)) - sum(map(_count_matched, made, wanted)),
    )
    return f"finds {matched} of the float model's {sum(map(len, wanted))} detections, and {invented} others"
