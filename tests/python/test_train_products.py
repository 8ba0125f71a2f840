"""exint.train's arithmetic, against worked examples and training.py."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

import exint
import training
from exint import train
from exint.train import Tensor
from training import MATMUL, F

X = F([[1, -0.5, 0.3], [0, 2, 0.7]])
W = F([[0.25, -1], [0.4, 0.3], [-0.9, 0.7]])
G = F([[1, 0.4], [-0.35, 0.9]])


def normal(shape, seed, dtype=F):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def both_passes(x, w, axes, config, g=None, **options):
    output, backward = train.dot_general_vjp(x, w, axes, config, **options)
    g = normal(output.shape, 3, x.dtype) if g is None else g
    return [output, *backward(g)], g


def each_side(config, *products, **fields):
    for name in products or ("fwd", "dlhs", "drhs"):
        for side in (getattr(config, name).lhs, getattr(config, name).rhs):
            for field, value in fields.items():
                setattr(side, field, value)
    return config


def float_sums(config):
    train.set_accumulator_dtype(config, None, None, None)
    return config


@pytest.mark.parametrize(
    ("config", "scale", "codes"),
    [
        (Tensor(8), 127.5, [127, -64, 38, 0]),
        (Tensor(8, preserve_max_val=True), 127, [127, -64, 38, 0]),
        (Tensor(8, po2_scale=True), 64, [64, -32, 19, 0]),
        (Tensor(4), 7.5, [7, -4, 2, 0]),
        (Tensor(4, preserve_zero=False), 8, [7.5, -3.5, 2.5, 0.5]),
        (Tensor(2), 1.5, [1, -1, 0, 0]),
        (Tensor(1), 1, [0.5, -0.5, 0.5, 0.5]),
    ],
)
def test_worked_examples_of_one_tensor(config, scale, codes):
    x = F([1, -0.5, 0.3, 0])
    q = train.quantize(x, config)
    assert q.codes.dtype == np.int8
    assert (q.codes + q.fraction).tolist() == codes
    assert q.steps.tolist() == [F(1) / F(scale)]
    np.testing.assert_array_equal(train.fake_quant(x, config), F(codes) * q.steps)


@pytest.mark.parametrize(
    ("use_fwd_quant", "dx", "dw"),
    [
        (
            True,
            [[-0.154079, 0.519120, -0.609697], [-0.976309, 0.125733, 0.938478]],
            [[0.988282, 0.392200], [-1.190607, 1.581263], [0.052389, 0.748499]],
        ),
        (
            False,
            [[-0.148435, 0.517340, -0.613426], [-0.981536, 0.129373, 0.942876]],
            [[0.992172, 0.400775], [-1.203107, 1.583945], [0.054687, 0.746563]],
        ),
    ],
)
def test_worked_example_of_the_products(use_fwd_quant, dx, dw):
    config = train.dot_general_make(8, 8, 8, use_fwd_quant)
    config.fwd.lhs.preprocess, config.fwd.rhs.preprocess = left, right = [train.Freezer("convert") for _ in "xw"]
    results, _ = both_passes(X, W, MATMUL, config, G)
    assert left.stored.codes.tolist() == [[127, -64, 38], [0, 127, 45]]
    assert right.stored.codes.tolist() == [[35, -127], [57, 38], [-127, 89]]
    np.testing.assert_array_equal(
        results[0], F([[-4029, -15179], [1524, 8831]]) * left.stored.steps * right.stored.steps
    )
    for found, expected in zip(results, [[[-0.223059, -0.933733], [0.168747, 1.086475]], dx, dw], strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6, rtol=0)


def half_accumulators():
    config = train.dot_general_make(4, 4, 4)
    train.set_accumulator_dtype(config, "float16", np.float16, "float16")
    return config


INTEGER = {
    "fully_quantized": train.fully_quantized,
    "v3": lambda: train.config_v3(drhs_bits=8, rng_type="custom-1"),
    "4 and 2 bits": lambda: train.dot_general_make(4, 2, 5),
    "1 bit": lambda: train.fully_quantized(fwd_bits=1, bwd_bits=1),
    "no zero": lambda: each_side(train.fully_quantized(), preserve_zero=False),
    "zero on one side": lambda: train.dot_general_make(8, 1, 8, use_fwd_quant=False),
    "zero on the other": lambda: train.dot_general_make(1, 8, 8),
    "po2": lambda: each_side(train.fully_quantized(), po2_scale=True, preserve_max_val=True),
    "constant": lambda: each_side(train.fully_quantized(use_dummy_static_bound=True), "fwd", clip_gradient=True),
    "forward noise": lambda: each_side(train.fully_quantized(), noise="custom-1"),
    "float16 sums": half_accumulators,
}
FLOAT = {
    "nothing": train.dot_general_make,
    "v3": train.config_v3,
    "weights only": lambda: train.dot_general_make(None, 4),
    "12 bits": lambda: train.fully_quantized(fwd_bits=12, bwd_bits=22),
    "no clip": lambda: each_side(float_sums(train.dot_general_make(8, 8)), clip=False),
    "no round": lambda: each_side(float_sums(train.dot_general_make(8, 8)), round=False, preserve_zero=False),
}
SHAPES = [
    ((70, 130), (130, 90), MATMUL),
    ((300, 17), (270, 17), (((1,), (1,)), ((), ()))),
    ((1100, 5), (1100, 33), (((0,), (0,)), ((), ()))),
    ((3, 6, 4, 5, 2), (2, 7, 3, 4), (((4, 2), (0, 3)), ((0,), (2,)))),
    ((4, 2, 9, 20), (4, 2, 20, 9), (((3,), (2,)), ((0, 1), (0, 1)))),
    ((37,), (37,), (((0,), (0,)), ((), ()))),
    ((5,), (3, 2), (((), ()), ((), ()))),
    ((4, 0), (0, 3), MATMUL),
    ((0, 4), (4, 3), MATMUL),
]


@pytest.mark.parametrize("name", INTEGER)
def test_integer_products_have_the_references_bits(name):
    config = INTEGER[name]()
    for lhs, rhs, axes in SHAPES:
        x, w = normal(lhs, 1), normal(rhs, 2)
        results, g = both_passes(x, w, axes, config, seed=7)
        for found, expected in zip(results, training.dot_general(x, w, axes, config, g, 7), strict=True):
            np.testing.assert_array_equal(found, expected, f"{lhs} by {rhs}", strict=True)


@pytest.mark.parametrize("name", FLOAT)
def test_float_products_agree_within_rounding(name):
    config = FLOAT[name]()
    for lhs, rhs, axes in SHAPES:
        x, w = normal(lhs, 1), normal(rhs, 2)
        results, g = both_passes(x, w, axes, config, seed=7)
        for found, expected in zip(results, training.dot_general(x, w, axes, config, g, 7), strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=3e-6 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_operands_are_widened_and_results_rounded_once(dtype):
    x, w, config = normal((50, 300), 1, dtype), normal((300, 280), 2, dtype), train.fully_quantized(drhs_local_aqt=2)
    results, g = both_passes(x, w, MATMUL, config, seed=1)
    for found, expected in zip(results, training.dot_general(x, w, MATMUL, config, g, 1), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("use_fwd_quant", [True, False])
def test_shards_have_their_own_scales(use_fwd_quant):
    config = train.fully_quantized(dlhs_local_aqt=3, drhs_local_aqt=train.LocalQ(2), use_fwd_quant=use_fwd_quant)
    x, w, axes = normal((4, 35, 50), 1), normal((50, 75), 2), (((2,), (0,)), ((), ()))
    results, g = both_passes(x, w, axes, config, seed=5)
    for found, expected in zip(results, training.dot_general(x, w, axes, config, g, 5), strict=True):
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(exint.Error, match="drhs cannot cut a contracted axis of 3 into 2 equal shards"):
        both_passes(x[:3, :2], w, axes, config, seed=5)


@pytest.mark.parametrize("preserve_zero", [True, False])
def test_sums_beyond_int32_are_exact(preserve_zero):
    config = each_side(train.dot_general_make(8, 8), "fwd", preserve_zero=preserve_zero)
    x = np.full((2, 140_001), -1, F)
    x[1, ::7] = 0.3
    np.testing.assert_array_equal(
        train.dot_general(x, x.T, MATMUL, config), training.dot_general(x, x.T, MATMUL, config)[0]
    )


def test_fake_quantization_matches_the_integer_path():
    real = each_side(train.dot_general_make(8, 8, 8), po2_scale=True)
    fake = each_side(float_sums(train.dot_general_make(8, 8, 8)), po2_scale=True, use_fake_quant=True)
    x, w = normal((40, 100), 1), normal((100, 30), 2)
    for found, expected in zip(both_passes(x, w, MATMUL, fake)[0], both_passes(x, w, MATMUL, real)[0], strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("make", [train.fully_quantized, train.config_v3, INTEGER["no zero"]])
def test_bits_depend_on_the_seed_but_not_on_threads_instructions_or_layout(make, monkeypatch):
    x, w, config = normal((600, 150), 1), normal((150, 333), 2), make()
    expected, g = both_passes(x, w, MATMUL, config, seed=2**63 + 1, threads=1)
    assert not np.array_equal(both_passes(x, w, MATMUL, config, seed=1)[0][1], expected[1])
    layouts = np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, ::2], lambda a: a[::-1].copy()[::-1]
    for i, isa in enumerate(exint.available_isas() * 2):
        monkeypatch.setenv("EXINT_ISA", isa)
        a, b, c = (layouts[(i + j) % 3](t) for j, t in enumerate((x, w, g)))
        for found, wanted in zip(
            both_passes(a, b, MATMUL, config, c, seed=2**63 + 1, threads=2 + i % 4)[0], expected, strict=True
        ):
            np.testing.assert_array_equal(found, wanted, isa)


@pytest.mark.parametrize("noise", ["jax.uniform", "custom-1"])
@pytest.mark.parametrize("preserve_zero", [True, False])
def test_stochastic_rounding_is_unbiased(noise, preserve_zero):
    """Each code has a deviation of at most half a step, so a mean of n is within 2.5 / sqrt(n) at five sigma."""
    config = Tensor(4, preserve_zero, noise=noise, calibration=train.ConstantCalibration(7.5 if preserve_zero else 8))
    values = F(np.linspace(-7, 7, 113) + 0.013 * (np.arange(113) < 100))
    over_places = train.fake_quant(np.tile(values, (40_000, 1)), config, seed=1)
    assert np.abs(over_places.mean(0, np.float64) - values).max() < 2.5 / 40_000**0.5
    over_seeds = np.array([train.fake_quant(values, config, seed=seed) for seed in range(2500)])
    assert np.abs(over_seeds.mean(0, np.float64) - values).max() < 2.5 / 2500**0.5
    assert np.abs(train.fake_quant(values, dataclasses.replace(config, noise=None)) - values).max() > 0.45

    errors = over_places[:, 1:8] - values[1:8]
    correlations = np.corrcoef(np.hstack([errors[1:], errors[:-1]]).T) - np.eye(14)
    assert np.abs(correlations).max() < 5 / 40_000**0.5


def test_noisy_gradients_average_to_the_float_ones():
    x, w, g = normal((24, 16), 1), normal((16, 20), 2), normal((24, 20), 3)
    config = each_side(train.fully_quantized(fwd_bits=None, bwd_bits=4), preserve_max_val=True)
    runs = [both_passes(x, w, MATMUL, config, g, seed=seed)[0][1:] for seed in range(1000)]
    for found, exact in zip(zip(*runs, strict=True), [g @ w.T, x.T @ g], strict=True):
        assert (np.abs(np.mean(found, 0) - exact) < 5 * np.std(found, 0) / 1000**0.5).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("make", [*INTEGER.values(), *FLOAT.values()])
def test_what_is_not_finite_comes_out_as_nan(make, bad):
    x, w, g = normal((5, 70), 1), normal((70, 6), 2), normal((5, 6), 3)
    x[1, 69], w[3, 2] = bad, bad
    spoiled = np.zeros((5, 6), bool)
    spoiled[1], spoiled[:, 2] = True, True
    (output, dx, dw), _ = both_passes(x, w, MATMUL, make(), g, seed=1)
    np.testing.assert_array_equal(np.isnan(output), spoiled)
    assert np.isnan(dx[:, 3]).all()
    assert np.isnan(dw[69]).all()
    g[4, 5] = bad
    (_, dx, dw), _ = both_passes(normal((5, 70), 1), normal((70, 6), 2), MATMUL, make(), g, seed=1)
    assert np.isnan(dx).tolist() == [[row == 4] * 70 for row in range(5)]
    assert np.isnan(dw).tolist() == [[column == 5 for column in range(6)]] * 70


@pytest.mark.parametrize("small", [0, 1e-45, 3e-37])
def test_a_row_of_zeros_or_nearly_is_fine(small):
    x = np.vstack([X, np.full((1, 3), small, F)])
    results, _ = both_passes(x, W, MATMUL, train.fully_quantized(), seed=1)
    assert not results[0][2].any()
    assert all(np.isfinite(result).all() for result in results)


def test_a_power_of_two_scale_may_be_denormal():
    q = train.quantize(F([3e38, -1e38]), Tensor(2, po2_scale=True, calibration=train.ConstantCalibration(2e38)))
    assert q.steps.tolist() == [2.0**127]
    assert q.codes.tolist() == [1, -1]


@pytest.mark.parametrize("axes", [[], [1], [0, 2], [0, 1, 2]])
def test_shared_axes(axes):
    x, config = normal((5, 33, 18), 1), Tensor(6, calib_shared_axes=axes)
    codes, steps, _ = training.quantize(x, config, tuple(axes))
    q = train.quantize(x, config)
    np.testing.assert_array_equal(q.codes, codes)
    np.testing.assert_array_equal(q.steps, steps, strict=True)
    np.testing.assert_array_equal(train.fake_quant(x, config), codes * steps)


@pytest.mark.parametrize("bits", [(8, 8), (1, 8), (None, 4), (8, 12)])
def test_train_convert_and_serve_give_one_output(bits):
    x, w, axes = normal((3, 20, 70), 1), normal((3, 70, 9), 2), (((2,), (1,)), ((0,), (0,)))
    config = train.dot_general_make(*bits)
    expected = train.dot_general(x, w, axes, config)
    config.fwd.lhs.preprocess, config.fwd.rhs.preprocess = hooks = train.Freezer(), train.Freezer()
    np.testing.assert_array_equal(train.dot_general(x, w, axes, config), expected)
    assert hooks[1].stored is None
    for mode, factor in [("convert", 1), (train.QuantMode.SERVE, np.nan)]:
        hooks[0].mode = hooks[1].mode = mode
        np.testing.assert_array_equal(train.dot_general(x * factor, w * factor, axes, config), expected)
    assert [hook.stored.steps.shape for hook in hooks] == [(3, 20, 1), (3, 1, 9)]
    with pytest.raises(exint.Error, match="has no backward pass"):
        train.dot_general_vjp(x, w, axes, config)


def test_a_freezer_that_converted_two_tensors_serves_only_the_last():
    x, first, second, config = normal((3, 8), 1), normal((8, 4), 2), normal((8, 4), 3), train.config_v3()
    config.fwd.rhs.preprocess = hook = train.Freezer("convert")
    expected = [train.dot_general(x, w, MATMUL, config) for w in (first, second, second)]
    hook.mode = "serve"
    np.testing.assert_array_equal(train.dot_general(x, second, MATMUL, config), expected[1])
    for w in first, 0 * second:
        with pytest.raises(exint.Error, match="converted several tensors, and holds only the last"):
            train.dot_general(x, w, MATMUL, config)
    for mode, w in ("convert", first), (None, first), ("serve", 0 * first):
        if mode:
            hook.mode = mode
        np.testing.assert_array_equal(train.dot_general(x, w, MATMUL, config), expected[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, X, MATMUL), "axis 1 of lhs has 3 elements, but axis 0 of rhs has 2"),
        ((X, W, (((2,), (0,)), ((), ()))), "an axis of lhs is 2; expected -2 to 1"),
        ((X, W, (((1,), (0,)), ((1,), (1,)))), "axis 1 of lhs is named twice"),
        ((X, W, (((1,), ()), ((), ()))), "as many axes of lhs as of rhs"),
        ((X, W, 1), "expected two pairs of lists"),
        ((X, np.float16(W), MATMUL), "lhs is float32 and rhs is float16"),
        ((np.float64(X), W, MATMUL), "lhs is float64"),
        ((np.ones([1] * 5, F), np.ones([1] * 4, F), (((), ()), ((), ()))), "9 axes"),
        ((X, W, MATMUL), "stochastic rounding needs a seed"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(exint.Error, match=message):
        both_passes(*arguments, train.fully_quantized())


def test_a_gradient_of_another_shape():
    with pytest.raises(exint.Error, match=r"the gradient has the shape .*2.*3.*; expected .*2.*2"):
        both_passes(X, W, MATMUL, train.dot_general_make(8, 8), X)
