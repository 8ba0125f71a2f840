"""A convolution's quantized gradients, against sums that are spelled out tap by tap."""

import numpy as np
import pytest

import exint
import training
from exint import train
from training import F

CASES = [
    ((3, 9, 10, 5), (3, 3, 5, 20), {"padding": ((1, 1), (1, 1))}),
    ((2, 14, 14, 32), (3, 3, 32, 32), {"padding": ((1, 1), (1, 1))}),
    ((2, 14, 13, 16), (3, 3, 16, 70), {"padding": ((1, 1), (1, 1)), "strides": (2, 2)}),
    ((2, 8, 8, 16), (1, 1, 16, 8), {"strides": (2, 2)}),
    ((2, 20, 20, 3), (7, 7, 3, 8), {"padding": ((3, 3), (3, 3)), "strides": (2, 2)}),
    ((5, 40, 40, 2), (3, 3, 2, 3), {}),  # more pixels than one block of a sum
    ((1, 7, 7, 8), (3, 3, 1, 16), {"groups": 8, "padding": ((1, -2), (0, -1))}),
    ((2, 6, 6, 4), (1, 1, 4, 4), {"padding": ((-1, -2), (-7, 3)), "strides": (2, 1)}),
]


def random_case(seed):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs, batch = rng.integers(1, 4, 4).tolist()
    options = {name: rng.integers(1, 5, 2).tolist() for name in ("strides", "lhs_dilation", "rhs_dilation")}
    options |= {"groups": groups, "padding": rng.integers(-1, 6, (2, 2)).tolist()}
    kernel, image = rng.integers(1, 4, 2).tolist(), rng.integers(11, 14, 2).tolist()
    return (batch, *image, groups * inputs), (*kernel, inputs, groups * outputs), options


def pairs(lhs, rhs, output, strides=(1, 1), padding=((0, 0), (0, 0)), lhs_dilation=(1, 1), rhs_dilation=(1, 1), **_):
    """For each tap, the pixels of the input and of the output that it joins."""
    for tap in np.ndindex(rhs[:2]):
        inputs, outputs = [], []
        for i in range(2):
            places = np.arange(output[1 + i]) * strides[i] + tap[i] * rhs_dilation[i] - padding[i][0]
            pixels, between = np.divmod(places, lhs_dilation[i])
            outputs.append(np.flatnonzero((between == 0) & (pixels >= 0) & (pixels < lhs[1 + i])))
            inputs.append(pixels[outputs[-1]])
        yield tap, (slice(None), *np.ix_(*inputs)), (slice(None), *np.ix_(*outputs))


def quantized(x, tensor, outer, seed, stream):
    """With a scale for each element of the axes `outer`. Noise goes by those first."""
    order = [*outer, *(axis for axis in range(x.ndim) if axis not in outer)]
    shape = [x.shape[axis] for axis in order]
    added = training.noise(tensor.noise, shape, seed, stream).transpose(np.argsort(order)) if tensor.noise else None
    codes, steps, _ = training.quantize(x, tensor, tuple(order[len(outer) :]), added)
    return np.float64(codes), steps.transpose(order).reshape(-1)


def expected_gradients(x, w, g, config, options, seed):
    groups = options.get("groups", 1)

    def grouped(a):
        return a.reshape(*a.shape[:-1], groups, a.shape[-1] // groups)

    saved, factors = [x, w], [F(1), F(1)]
    if config.drhs.rhs.use_fwd_quant:
        saved[0], factors[0], _ = training.quantize(x, config.fwd.lhs, (1, 2, 3))
    if config.dlhs.rhs.use_fwd_quant:
        saved[1], factors[1], _ = training.quantize(w, config.fwd.rhs, (0, 1, 2))
    by_image, image_steps = quantized(g * factors[1], config.dlhs.lhs, [0], seed, 2)
    weights, weight_steps = quantized(grouped(saved[1]), config.dlhs.rhs, [3, 2], seed, 3)
    by_channel, output_steps = quantized(g * factors[0], config.drhs.lhs, [3], seed, 4)
    images, input_steps = quantized(saved[0], config.drhs.rhs, [3], seed, 5)

    dx, dw = grouped(np.zeros(x.shape)), grouped(np.zeros(w.shape))
    for tap, inputs, outputs in pairs(x.shape, w.shape, g.shape, **options):
        dx[inputs] += np.einsum("nyxgk,cgk->nyxgc", grouped(by_image[outputs]), weights[tap])
        dw[tap] = np.einsum("nyxgk,nyxgc->cgk", grouped(by_channel[outputs]), grouped(images[inputs]))
    dx = F(dx).reshape(x.shape) * image_steps[:, None, None, None] * weight_steps
    return dx, (F(dw) * grouped(output_steps) * grouped(input_steps).T[..., None]).reshape(w.shape)


def both(lhs, rhs, options, config, threads=None, order="C"):
    rng = np.random.default_rng(1)
    x, w = F(rng.standard_normal(lhs) * rng.uniform(1, 9, (lhs[0], 1, 1, 1))), F(rng.standard_normal(rhs))
    x, w = x.copy(order), w.copy(order)
    output, backward = train.conv_general_dilated_vjp(x, w, config, seed=7, threads=threads, **options)
    g = F(rng.standard_normal(output.shape)).copy(order)
    return zip(backward(g), expected_gradients(x, w, g, config, options, 7), strict=True)


@pytest.mark.parametrize(("lhs", "rhs", "options"), [*CASES, *map(random_case, range(30))])
def test_sums_are_exact(lhs, rhs, options):
    for config, threads, order in (
        (train.fully_quantized(), 1, "C"),
        (train.config_v3(dlhs_bits=4, drhs_bits=8), 3, "F"),
    ):
        for found, expected in both(lhs, rhs, options, config, threads, order):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("lhs", "rhs", "options"), [CASES[2], *map(random_case, range(3))])
@pytest.mark.parametrize("bits", [(8, 8, 12), (1, 1, 8), (8, 8, 1), (None, 8, 8)])
def test_other_codes(lhs, rhs, options, bits):
    for found, expected in both(lhs, rhs, options, train.dot_general_make(*bits)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_windows_that_are_taken_in_parts():
    """They have 80 MB. With a gradient of ones, each tap's is the sum of what it sees."""
    x = F(np.random.default_rng(0).choice([-127, 127], (1, 700, 300, 1)))
    w, config = np.ones((21, 20, 1, 1), F), train.dot_general_make(8, 8, 8)
    config.fwd.lhs.preserve_max_val = config.drhs.lhs.preserve_max_val = config.drhs.rhs.preserve_max_val = True
    output, backward = train.conv_general_dilated_vjp(x, w, config)
    expected = [x[0, y : y + 680, i : i + 281].sum(dtype=np.float64) for y, i in np.ndindex(21, 20)]
    np.testing.assert_allclose(backward(np.ones_like(output))[1].ravel(), expected, rtol=1e-6)


def test_a_product_without_bits_passes_straight_through():
    x, w = (F(np.random.default_rng(0).standard_normal(shape)) for shape in CASES[0][:2])
    config = train.config_v3()
    output, backward = train.conv_general_dilated_vjp(x, w, config, seed=1)
    (dx, dw), (float_dx, float_dw) = backward(output), train.conv_general_dilated_vjp(x, w, config.fwd)[1](output)
    np.testing.assert_array_equal(dw, float_dw)
    assert 0 < np.linalg.norm(dx - float_dx) < 0.03 * np.linalg.norm(float_dx)


def test_nan_reaches_what_shares_its_step():
    x, w, g = np.ones((2, 5, 3), F), np.ones((2, 3, 4), F), np.ones((2, 4, 4), F)
    g[1, 0, 2] = np.inf
    dx, dw = train.conv_general_dilated_vjp(x, w, train.fully_quantized(), seed=1)[1](g)
    assert np.isnan(dx).mean((1, 2)).tolist() == [0, 1]
    assert np.isnan(dw).mean((0, 1)).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("lhs", "rhs"), [((0, 4, 4, 2), (3, 3, 2, 5)), ((2, 4, 4, 0), (3, 3, 0, 5)), ((2, 4, 4, 2), (3, 3, 2, 0))]
)
def test_empty_operands(lhs, rhs):
    output, backward = train.conv_general_dilated_vjp(np.ones(lhs, F), np.ones(rhs, F), train.fully_quantized(), seed=1)
    for found, shape in zip(backward(output + 1), [lhs, rhs], strict=True):
        np.testing.assert_array_equal(found, np.zeros(shape, F), strict=True)


def test_noise_needs_a_seed():
    output, backward = train.conv_general_dilated_vjp(np.ones((1, 4, 2), F), np.ones((3, 2, 2), F), train.config_v3())
    with pytest.raises(exint.Error, match="stochastic rounding needs a seed"):
        backward(output)
