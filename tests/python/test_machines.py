"""The machine's caches and cores decide how work is cut, and never a bit of the result."""

import numpy as np
import pytest

import exint
from graphs import build, load, sample
from test_shared_models import case

# $EXINT_MACHINE, and a number of threads.
MACHINES = [
    ("cores=1,l1=1,l2=1,l3=1", 1),
    ("cores=3,l1=5K,l2=77K,l3=333K", 3),
    ("cores=2,l1=2047M,l2=2047M,l3=2047M", 2),
    ("cores=64,l1=48K,l2=2M,l3=1K", 37),
]


def assert_same_bits_on_all(monkeypatch, model, feed):
    monkeypatch.delenv("EXINT_MACHINE", raising=False)
    expected = [y.tobytes() for y in load(model, threads=1).run(None, feed)]
    for machine, threads in MACHINES:
        monkeypatch.setenv("EXINT_MACHINE", machine)
        assert [y.tobytes() for y in load(model, threads=threads).run(None, feed)] == expected, machine


def random_bytes(shape, dtype):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape, np.uint8).view(dtype)


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize(
    ("op", "attributes", "x", "w"),
    [
        ("Conv", "<pads = [1, 1, 1, 1]>", (1, 72, 23, 19), (100, 72, 3, 3)),
        ("Conv", "<strides = [2, 2]>", (2, 3, 61, 47), (24, 3, 7, 7)),
        ("Conv", "<group = 200, pads = [1, 1, 1, 1]>", (1, 200, 13, 15), (200, 1, 3, 3)),
        ("MatMul", "", (53, 2500), (2500, 150)),
    ],
)
def test_products(monkeypatch, op, attributes, x, w, is_float):
    feed = {"x": sample(x) if is_float else random_bytes(x, np.uint8)}
    weights = {"w": sample(w) if is_float else random_bytes(w, np.int8)}
    model = build(f"y = {op}{'' if is_float else 'Integer'}{attributes}(x, w)", feed, weights)
    assert_same_bits_on_all(monkeypatch, model, feed)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = GlobalAveragePool(x)",
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(x)",
        "y = Transpose<perm = [0, 3, 2, 1]>(x)",
        "t = Transpose<perm = [0, 1, 3, 2]>(x) s = Mul(x, t) y = Erf(s)",
        "t = Transpose<perm = [0, 1, 3, 2]>(x) y = MatMul(x, t)",
    ],
)
def test_other_loops(monkeypatch, nodes):
    feed = {"x": sample((1, 301, 17, 17))}
    assert_same_bits_on_all(monkeypatch, build(nodes, feed), feed)


@pytest.mark.parametrize("name", ["quantized/mobilenetv2-12-int8.onnx", "float/dscnn_kws_logmel.onnx"])
def test_real_networks(monkeypatch, models, name):
    assert_same_bits_on_all(monkeypatch, *case(models, name))


def test_a_wrong_override_is_an_error(monkeypatch):
    monkeypatch.setenv("EXINT_MACHINE", "l2=large")
    with pytest.raises(exint.Error, match="EXINT_MACHINE is 'l2=large'"):
        load(build("y = Relu(x)", {"x": sample((1,))}))
