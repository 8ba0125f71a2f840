"""Operators that rank and index, on inputs large enough to be divided among threads."""

import numpy as np
import pytest

import exint
from graphs import assert_same, build, run, run_peer, sample

THREADS = [1, 3]


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize(
    ("nodes", "places"),
    [
        ("y = Gather(x, i)", (7, 90)),
        ("y = Gather<axis=1>(x, i)", (333,)),
        ("y = GatherElements<axis=1>(x, i)", (301, 170)),
        ("y = GatherND(x, i)", (40_001, 2)),
        ("v, y = TopK(x, k)", (1,)),
        ("v, y = TopK<axis=0, largest=0>(x, k)", (1,)),
        ("y = ArgMax<axis=1>(x)", (1,)),
        ("y = ArgMin<axis=1, select_last_index=1>(x)", (1,)),
    ],
)
def test_large_inputs(nodes, places, threads):
    """The numbers are whole, so that many are equal."""
    inputs = {"x": np.round(sample((301, 1100))), "i": sample(places, np.int64) % 602 - 301}
    model = build(nodes, inputs, {"k": [9]})
    assert_same(run(model, inputs, threads=threads), run_peer(model, inputs))


@pytest.mark.parametrize("threads", THREADS)
def test_suppression_of_many_classes(threads):
    """Some classes keep the most that they may, some fewer, and some nothing."""
    scores = sample((2, 31, 900)) + np.linspace(-4, 4, 31, dtype=np.float32)[:, None]
    inputs = {"boxes": sample((2, 900, 4)), "scores": scores}
    model = build("y = NonMaxSuppression(boxes, scores, n, iou, least)", inputs, {"n": 20, "iou": 0.3, "least": 5.0})
    (want,) = run_peer(model, inputs)
    kept = np.bincount(want[:, 0] * 31 + want[:, 1])
    assert {0, 1, 20} < set(kept)
    assert_same(run(model, inputs, threads=threads), [want])


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
def test_the_first_bad_index_is_named(op, threads):
    inputs = {"x": sample((10,)), "i": np.zeros(90_000, np.int64)}
    inputs["i"][[44_000, 46_000, 89_999]] = 11, -12, 13
    with pytest.raises(exint.Error, match="index 11 is out of range for an axis of size 10"):
        run(build(f"y = {op}(x, i)", inputs), inputs, threads=threads)
