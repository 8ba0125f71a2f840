"""exint.train's convolution."""

import numpy as np
import pytest

import exint
import training
from exint import train
from training import F

CASES = [
    ((3, 9, 10, 5), (3, 3, 5, 20), {"padding": ((1, 1), (1, 1))}),
    ((2, 14, 14, 32), (3, 3, 32, 32), {"padding": ((1, 1), (1, 1))}),
    (
        (2, 11, 8, 6),
        (2, 3, 2, 9),
        {"strides": (2, 3), "rhs_dilation": (3, 1), "groups": 3, "padding": ((0, 4), (2, 0))},
    ),
    ((2, 5, 4, 3), (3, 2, 3, 4), {"lhs_dilation": (2, 3), "padding": ((2, 1), (-2, 3))}),
    ((1, 7, 7, 8), (3, 3, 1, 16), {"groups": 8, "padding": ((1, -2), (0, -1))}),
    ((2, 6, 6, 4), (1, 1, 4, 4), {"padding": ((-1, -2), (-7, 3)), "strides": (2, 1)}),
    ((2, 6, 6, 4), (1, 1, 4, 4), {"padding": ((-1, -2), (0, 0))}),
]


def operands(lhs, rhs):
    rng = np.random.default_rng(1)
    return F(rng.standard_normal(lhs) * rng.uniform(1, 9, (lhs[0], 1, 1, 1))), F(rng.standard_normal(rhs))


def quantized(x, w, config):
    axes = config.lhs.calib_shared_axes, config.rhs.calib_shared_axes
    return training.quantize(x, config.lhs, tuple(axes[0])), training.quantize(w, config.rhs, tuple(axes[1]))


@pytest.mark.parametrize(("lhs", "rhs", "options"), CASES)
@pytest.mark.parametrize("bits", [(8, 8), (4, 2), (1, 8)])
def test_forward_is_exact(lhs, rhs, options, bits):
    (x, w), config = operands(lhs, rhs), train.conv_general_dilated_make(2, *bits)
    (x_codes, x_steps, _), (w_codes, w_steps, _) = quantized(x, w, config)
    expected = F(training.convolve(x_codes, w_codes, **options)) * x_steps * w_steps
    np.testing.assert_array_equal(train.conv_general_dilated(x, w, config, **options), expected, strict=True)


@pytest.mark.parametrize(("lhs", "rhs", "options"), [*CASES, ((9, 64, 64, 16), (3, 3, 16, 2), {})])
@pytest.mark.parametrize("bits", [(8, 1), (None, 12)])
def test_gradients_are_those_of_the_dequantized_operands(lhs, rhs, options, bits):
    """A convolution is linear in each operand, so <g, conv(u, w)> = <dx, u> for any u."""
    (x, w), config = operands(lhs, rhs), train.conv_general_dilated_make(2, *bits)
    x_real, w_real = (codes * steps for codes, steps, _ in quantized(x, w, config))
    output, backward = train.conv_general_dilated_vjp(x, w, config, **options)
    rng = np.random.default_rng(2)
    g = F(rng.standard_normal(output.shape))
    dx, dw = backward(g)
    for _ in range(2):
        u, v = rng.standard_normal(lhs), rng.standard_normal(rhs)
        for found, changed in [(dx * u, (u, w_real)), (dw * v, (x_real, v))]:
            terms = g * training.convolve(*changed, **options)
            assert abs(found.sum() - terms.sum()) <= 1e-5 * np.linalg.norm(terms)


def test_clip_gradient():
    (x, w), config = operands(*CASES[0][:2]), train.conv_general_dilated_make(2, 8, 8)
    config.lhs.calibration = config.rhs.calibration = train.ConstantCalibration(1.5)
    g = np.ones((3, 7, 8, 20), F)
    whole = train.conv_general_dilated_vjp(x, w, config)[1](g)
    config.lhs.clip_gradient = config.rhs.clip_gradient = True
    clipped = train.conv_general_dilated_vjp(x, w, config)[1](g)
    for found, before, (_, _, beyond) in zip(clipped, whole, quantized(x, w, config), strict=True):
        assert 0 < beyond.mean() < 1
        np.testing.assert_array_equal(found, before * ~beyond)


def test_one_spatial_axis_and_same_padding():
    x, w = operands((2, 1, 10, 3), (1, 4, 3, 5))
    flat, backward = train.conv_general_dilated_vjp(
        x[:, 0], w[0], train.conv_general_dilated_make(1, 8, 8), strides=2, padding="SAME"
    )
    whole, expected = train.conv_general_dilated_vjp(
        x, w, train.conv_general_dilated_make(2, 8, 8), strides=(1, 2), padding=[0, (1, 1)]
    )
    np.testing.assert_array_equal(flat, whole[:, 0], strict=True)
    np.testing.assert_array_equal(backward(flat)[1], expected(whole)[1][0], strict=True)


def convolve_volumes(x, w, stride, pads, spacing, dilation):
    """Tap by tap along the depth. The planes have a padding of 1 and 2 groups."""
    spread = np.zeros((len(x), (x.shape[1] - 1) * spacing + 1, *x.shape[2:]))
    spread[:, ::spacing] = x
    spread = np.pad(spread, [(0, 0), np.maximum(pads, 0), (0, 0), (0, 0), (0, 0)])[:, max(-pads[0], 0) :]
    planes = [
        sum(
            training.convolve(spread[:, at + i * dilation], tap, padding=((1, 1),) * 2, groups=2)
            for i, tap in enumerate(w)
        )
        for at in range(0, spread.shape[1] - (len(w) - 1) * dilation, stride)
    ]
    return np.stack(planes, 1)


@pytest.mark.parametrize("depth", [(1, (1, 1), 1, 1), (4, (0, 0), 1, 1), (2, (-1, 3), 2, 3)])
@pytest.mark.parametrize("bits", [(8, 8), (1, 4), (None, 8)])
def test_three_spatial_axes(depth, bits):
    rng, config = np.random.default_rng(3), train.conv_general_dilated_make(3, *bits)
    x, w = F(rng.standard_normal((2, 6, 4, 5, 6))), F(rng.standard_normal((3, 2, 3, 3, 4)))
    (x_codes, x_steps, _), (w_codes, w_steps, _) = quantized(x, w, config)
    names = "strides", "padding", "lhs_dilation", "rhs_dilation"
    output, backward = train.conv_general_dilated_vjp(
        x, w, config, groups=2, **{name: (first, 1, 1) for name, first in zip(names, depth, strict=True)}
    )
    expected = F(convolve_volumes(x_codes, w_codes, *depth)) * x_steps * w_steps
    np.testing.assert_allclose(output, expected, rtol=0, atol=0 if bits[0] else 1e-4, strict=True)
    g, u, v = (F(rng.standard_normal(like.shape)) for like in (output, x, w))
    dx, dw = backward(g)
    for found, changed in [(dx * u, (u, w_codes * w_steps)), (dw * v, (x_codes * x_steps, v))]:
        terms = g * convolve_volumes(*changed, *depth)
        assert abs(found.sum() - terms.sum()) <= 1e-5 * np.linalg.norm(terms)


@pytest.mark.parametrize("config", [train.config_v3(), train.fully_quantized(), train.grouped(8)])
def test_a_volumes_gradients_in_integers(config):
    rng = np.random.default_rng(4)
    x, w, g = (F(rng.standard_normal(shape)) for shape in [(2, 5, 4, 5, 6), (3, 2, 3, 6, 8), (2, 3, 3, 3, 8)])
    found = train.conv_general_dilated_vjp(x, w, config, seed=1)[1](g)
    for a, b in zip(found, train.conv_general_dilated_vjp(x, w, train.DotGeneralRaw())[1](g), strict=True):
        assert np.linalg.norm(a - b) < 0.03 * np.linalg.norm(b)
    assert (found[0] != train.conv_general_dilated_vjp(x, w, config, seed=2)[1](g)[0]).any()


def test_other_shared_axes():
    (x, w), config = operands(*CASES[0][:2]), train.conv_general_dilated_make(2, 8, 8)
    config.lhs.calib_shared_axes = config.rhs.calib_shared_axes = [0, 1, 2, 3]
    (x_codes, x_steps, _), (w_codes, w_steps, _) = quantized(x, w, config)
    expected = F(training.convolve(x_codes, w_codes)) * x_steps * w_steps
    np.testing.assert_array_equal(train.conv_general_dilated(x, w, config), expected)

    config.lhs.calib_shared_axes = [3]
    with pytest.raises(exint.Error, match=r"lhs\.calib_shared_axes leaves out an axis that is summed over"):
        train.conv_general_dilated(x, w, config)
    config.dg_accumulator_dtype = None
    config.lhs.use_fake_quant = config.lhs.po2_scale = config.rhs.po2_scale = True
    expected = training.convolve(*(codes * steps for codes, steps, _ in quantized(x, w, config)))
    np.testing.assert_array_equal(train.conv_general_dilated(x, w, config), F(expected))


def test_serving_and_nan():
    (x, w), config = operands(*CASES[0][:2]), train.conv_general_dilated_make(2, 8, 8)
    config.rhs.preprocess = train.Freezer("convert")
    expected = train.conv_general_dilated(x, w, config)
    config.rhs.preprocess.mode = "serve"
    x[1, 0, 0, 0] = np.inf
    expected[1] = np.nan
    np.testing.assert_array_equal(train.conv_general_dilated(x, 0 * w, config), expected)


@pytest.mark.parametrize(
    ("lhs", "rhs"), [((0, 4, 4, 2), (3, 3, 2, 5)), ((2, 4, 4, 0), (3, 3, 0, 5)), ((2, 4, 4, 2), (3, 3, 2, 0))]
)
@pytest.mark.parametrize("depth", [(), (1,)])
def test_empty_operands(lhs, rhs, depth):
    lhs, rhs = (lhs[0], *depth, *lhs[1:]), (*depth, *rhs)
    output, backward = train.conv_general_dilated_vjp(
        np.ones(lhs, F), np.ones(rhs, F), train.dot_general_raw_make(8, 8)
    )
    for found, shape in zip([output, *backward(output + 1)], [(lhs[0], *depth, 2, 2, rhs[-1]), lhs, rhs], strict=True):
        np.testing.assert_array_equal(found, np.zeros(shape, F), strict=True)


@pytest.mark.parametrize(
    ("rhs", "options", "message"),
    [
        ((3, 3, 4, 2), {}, r"lhs has 5 channels, which does not fit 1 group\(s\) of a kernel from 4 channels to 2"),
        ((3, 3, 1, 2), {"groups": 5}, "does not fit 5 group"),
        ((12, 3, 5, 2), {}, "the kernel spans 12, but the padded input only 9"),
        ((0, 3, 5, 2), {}, "a kernel must have 1 to"),
        ((3, 3, 5, 2), {"strides": 0}, "strides is 0"),
        ((3, 3, 5, 2), {"strides": 1_000_001}, "stride is 1000001"),
        ((3, 3, 5, 2), {"padding": "full"}, "padding is 'FULL'"),
        ((3, 3, 5, 2), {"padding": (1, 1, 1)}, "one for each of 2 spatial axes"),
        ((3, 5, 2), {}, "lhs has 4 axes and rhs 3"),
    ],
)
def test_bad_arguments(rhs, options, message):
    with pytest.raises(exint.Error, match=message):
        train.conv_general_dilated(
            np.ones((1, 9, 9, 5), F), np.ones(rhs, F), train.dot_general_raw_make(8, 8), **options
        )
