"""Floats of 8 bits inside a model, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import exint
from graphs import assert_same, build, load, run, sample
from saved import saved

f32 = np.float32
E4M3 = ml_dtypes.float8_e4m3fn
FORMATS = [E4M3, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]


def rounded(x, dtype, saturate=True):
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(all="ignore"):
        return (np.clip(x, -largest, largest) if saturate else x).astype(dtype).astype(f32)


@pytest.mark.parametrize("dtype", FORMATS)
def test_every_code_is_read(dtype):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    assert_same(run(build("y = Cast<to=1>(w)", {}, {"w": codes}), {}), [codes.astype(f32)])


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", FORMATS)
def test_every_tie_and_its_neighbours_are_rounded(dtype, saturate):
    bits = np.arange(2**14, dtype=np.uint32) << 18
    x = np.concatenate([bits, bits + 1, bits - 1]).view(f32)
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = build(f"q = Cast<to={number}, saturate={saturate}>(x) y = Cast<to=1>(q)", {"x": x})
    (got,), want = run(model, {"x": x}), rounded(x, dtype, saturate)
    assert_same([got], [want])
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize(
    ("attributes", "shape", "spread"),
    [
        ("axis=1", (), lambda s: s),
        ("axis=0", (4,), lambda s: s[:, None]),
        ("axis=-1, block_size=4", (4, 2), lambda s: s.repeat(4, 1)[:, :6]),
    ],
)
def test_quantizing_and_dequantizing(attributes, shape, spread, tmp_path):
    x, w, scales = {"x": sample((4, 6))}, sample((4, 6), seed=1).astype(E4M3), np.asarray(abs(sample(shape)) / 99, f32)
    nodes = f"""q = Q<{attributes}>(x, s, z) t = Identity(q) a = DQ<{attributes}>(t, s, z)
                k = DQ<{attributes}>(w, s) y = Add(a, k)"""
    model = build(nodes, x, {"s": scales, "z": np.zeros(shape, E4M3), "w": w})
    want = rounded(x["x"] / spread(scales), E4M3) * spread(scales) + w.astype(f32) * spread(scales)
    for lowering in (True, False):
        assert_same(run(model, x, lowering=lowering), [want])
    saved(model, tmp_path / "lowered.onnx", x)


def test_cast_like():
    x = {"x": sample((9,))}
    model = build("t = Transpose(w) q = CastLike(x, t) y = CastLike(q, x)", x, {"w": np.ones(2, E4M3)})
    assert_same(run(model, x), [rounded(x["x"], E4M3)])


@pytest.mark.parametrize(
    ("nodes", "message"), [("y = Cast<to=17>(x)", "only inside a model"), ("y = DQ(one, x, one)", "a constant 0")]
)
def test_what_is_refused(nodes, message):
    with pytest.raises(exint.Error, match=message):
        load(build(nodes, {"x": sample((1,))}, {"one": np.ones(1, E4M3)}))
