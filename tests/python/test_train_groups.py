"""Products whose scales go by groups along the sum, against plain NumPy."""

import pickle

import numpy as np
import pytest

import exint
import training
from exint import train
from training import MATMUL, F


def operands(rows, depth, columns):
    rng = np.random.default_rng(depth)
    x, w = rng.standard_normal((rows, depth)), rng.standard_normal((depth, columns)) * rng.uniform(1, 9, (depth, 1))
    return F(x), F(w), F(rng.standard_normal((rows, columns)))


def rounded(w, format, size):
    """The codes, and each one's step."""
    parts = [training.quantize(w[first : first + size], format, 0) for first in range(0, len(w), size)]
    return np.concatenate([p[0] for p in parts]), np.concatenate([np.broadcast_to(p[1], p[0].shape) for p in parts])


def with_int8_input(x, codes, steps, size):
    y = np.zeros((len(x), codes.shape[1]), F)
    for first in range(0, len(codes), size):
        group = x[:, first : first + size]
        scale = np.abs(group).max(1, keepdims=True) / F(127)
        sums = np.rint(group / scale).astype(np.float64) @ codes[first : first + size]
        y = F(sums * (scale * steps[first]) + y)
    return y


@pytest.mark.parametrize("shape", [(1, 64, 5), (37, 100, 70), (9, 7, 33), (70, 288, 129)])
@pytest.mark.parametrize(("bits", "size"), [(4, 32), (3, 16), (2, 64), (8, 128), (1, 32)])
@pytest.mark.parametrize("order", "CF")
def test_forward_is_exact(shape, bits, size, order):
    x, w, _ = operands(*shape)
    w, config = np.asarray(w, order=order), train.grouped(bits, size)
    codes, steps = rounded(w, config.fwd.rhs, size)
    found = train.dot_general(x, w, MATMUL, config, threads=3)
    np.testing.assert_array_equal(found, with_int8_input(x, codes, steps, size), strict=True)
    found = train.dot_general(x, w, MATMUL, train.grouped(bits, size, lhs_bits=None))
    np.testing.assert_array_equal(found, train.dot_general(x, codes * steps, MATMUL, train.dot_general_make()))


def test_any_axes_and_types():
    x, w, _ = operands(6, 40, 12)
    x, w, config = np.float16(x), np.float16(w), train.grouped()
    expected = np.float16(train.dot_general(F(x), F(w), MATMUL, config)).reshape(2, 3, 4, 3)
    lhs, rhs = x.reshape(2, 3, 5, 8).transpose(3, 0, 2, 1), w.reshape(5, 8, 4, 3).transpose(2, 0, 1, 3).copy()
    np.testing.assert_array_equal(train.dot_general(lhs, rhs, (([2, 0], [1, 2]), ([], [])), config), expected)


@pytest.mark.parametrize("use_fwd_quant", [False, True])
@pytest.mark.parametrize("bwd_bits", [None, 8])
def test_gradients(use_fwd_quant, bwd_bits):
    x, w, g = operands(20, 100, 24)
    config = train.grouped(bwd_bits=bwd_bits)
    config.dlhs.rhs.use_fwd_quant = config.drhs.rhs.use_fwd_quant = use_fwd_quant
    found = train.dot_general_vjp(x, w, MATMUL, config, seed=2)[1](g)
    if use_fwd_quant:
        x, w = np.multiply(*rounded(x.T, config.fwd.lhs, 32)).T, np.multiply(*rounded(w, config.fwd.rhs, 32))
    plain = train.dot_general_make(bwd_bits=bwd_bits)
    train.set_stochastic_rounding(plain, True, False)
    for a, b in zip(found, train.dot_general_vjp(x, w, MATMUL, plain, seed=2)[1](g), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("order", "CF")
def test_stored_codes(order):
    x, w, _ = operands(5, 70, 9)
    config = pickle.loads(pickle.dumps(train.grouped()))
    config.fwd.rhs.preprocess = hook = train.Freezer("convert")
    expected = train.dot_general(x, np.asarray(w, order=order), MATMUL, config)
    codes, steps = rounded(w, config.fwd.rhs, 32)
    np.testing.assert_array_equal(hook.stored.codes, codes)
    np.testing.assert_array_equal(hook.stored.steps, steps[::32], strict=True)
    hook.mode = "serve"
    np.testing.assert_array_equal(train.dot_general(x, w * np.nan, MATMUL, config), expected)


@pytest.mark.parametrize("shape", [(0, 32, 4), (3, 0, 4), (3, 32, 0)])
def test_empty_operands(shape):
    x, w, g = operands(*shape)
    output, backward = train.dot_general_vjp(x, w, MATMUL, train.grouped(), seed=0)
    for found, like in zip([output, *backward(g)], [g, x, w], strict=True):
        np.testing.assert_array_equal(found, 0 * like, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: setattr(c, "group_size", 48), "group_size is 48; expected a power of two"),
        (lambda c: setattr(c.fwd.lhs, "bits", 4), r"fwd\.lhs in float, or with 8 bits"),
        (lambda c: train.set_fwd_numerics(c, train.NoNumerics()), r"fwd\.rhs\.bits of 1 to 8"),
        (lambda c: setattr(c.fwd.rhs, "clip_gradient", True), "rules out use_fake_quant and clip_gradient"),
        (lambda c: setattr(c.fwd, "dg_accumulator_dtype", "float16"), r"fwd\.dg_accumulator_dtype has 16 bits"),
        (lambda c: setattr(c.fwd.lhs, "preprocess", train.Freezer()), "stores no codes of lhs"),
    ],
)
def test_what_matmulnbits_lacks_is_refused(change, message):
    config = train.grouped()
    with pytest.raises(exint.Error, match=message):
        change(config)
        train.dot_general(*operands(2, 32, 2)[:2], MATMUL, config)


def test_bad_operands():
    x, w, _ = operands(2, 32, 2)
    with pytest.raises(exint.Error, match="has no batch axes"):
        train.dot_general(x, x, (([1], [1]), ([0], [0])), train.grouped())
    with pytest.raises(exint.Error, match="rhs has NaN or infinity"):
        train.dot_general(x, w * np.nan, MATMUL, train.grouped())
    x[1, 3] = np.nan
    assert np.isfinite(train.dot_general(x, w, MATMUL, train.grouped())).tolist() == [[True] * 2, [False] * 2]
