"""exint.jax, and exint's training against the aqtp package."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from aqt.jax.v2 import aqt_conv_general, aqt_dot_general
from aqt.jax.v2 import config as aqt_config

import exint
from exint import train

MATMUL = ((1,), (0,)), ((), ())
BATCHED = ((3, 1), (0, 2)), ((0,), (3,))


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def both_passes(dot, x, w, g, axes):
    output, backward = jax.vjp(lambda x, w: dot(x, w, axes), x, w)
    return [output, *backward(g)]


def without_noise(module, config):
    module.set_stochastic_rounding(config, False, False, "jax.uniform")
    return config


# Each is made by the same call in both libraries.
PRESETS = {
    "float": lambda m: m.dot_general_make(),
    "forward": lambda m: m.dot_general_make(8, 8),
    "weights": lambda m: m.dot_general_make(None, 8),
    "4 bits": lambda m: m.dot_general_make(4, 4, 4, use_fwd_quant=False),
    "1 bit": lambda m: m.dot_general_make(1, 1, 8),
    "12 bits": lambda m: m.dot_general_make(12, 12, 12),
    "fully_quantized": lambda m: m.fully_quantized(),
    "fully_quantized, float operands": lambda m: m.fully_quantized(use_fwd_quant=False),
    "static bound": lambda m: m.fully_quantized(use_dummy_static_bound=True),
    "shards": lambda m: m.fully_quantized(dlhs_local_aqt=shards(m, 2), drhs_local_aqt=shards(m, 4)),
    "config_v3": lambda m: m.config_v3(),
    "config_v4": lambda m: m.config_v4(drhs_bits=8),
}
ALL_INTEGER = {"4 bits", "fully_quantized", "fully_quantized, float operands", "static bound", "shards", "config_v4"}


def shards(module, count):
    return train.LocalQ(count) if module is train else aqt_dot_general.LocalAqt(contraction_axis_shard_count=count)


def pair_of_configs(name, po2_scale):
    ours, theirs = (without_noise(module, PRESETS[name](module)) for module in (train, aqt_config))
    for product in ("fwd", "dlhs", "drhs") if po2_scale else ():
        for side in ("lhs", "rhs"):
            getattr(getattr(ours, product), side).po2_scale = True
            quantizer = getattr(getattr(theirs, product).dg_quantizer, side)
            if quantizer.calibration:
                quantizer.calibration = functools.partial(quantizer.calibration, po2_scale=True)
    return ours, theirs


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("po2_scale", [True, False])
def test_against_aqtp(name, po2_scale):
    ours, theirs = pair_of_configs(name, po2_scale)
    shapes = [((32, 50), (50, 24), (32, 24), MATMUL), ((3, 5, 8, 7), (7, 6, 5, 3), (3, 8, 6), BATCHED)]
    for *sizes, axes in shapes if name in ("fully_quantized", "shards") else shapes[:1]:
        operands = normal(*sizes)
        found = both_passes(exint.jax.dot_general(ours), *operands, axes)
        expected = jax.jit(lambda *arrays, axes=axes: both_passes(theirs, *arrays, axes))(*operands)
        for a, b in zip(found, expected, strict=True):
            if po2_scale and name in ALL_INTEGER:
                np.testing.assert_array_equal(a, b, strict=True)
            elif po2_scale:  # float sums have another order
                np.testing.assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(b).max())
            else:  # aqtp's scale may differ in its last bit, which decides the ties that requantizing makes
                assert np.median(np.abs(a - b)) < 1e-6 * np.abs(b).max()
                assert np.linalg.norm(a - b) < 2e-3 * np.linalg.norm(b)


def test_convolution_against_aqtp():
    x, w = normal((2, 7, 8, 6), (3, 2, 3, 10))
    options = {"padding": [(1, 2), (0, 1)], "lhs_dilation": (2, 1), "rhs_dilation": (1, 2)}
    theirs = aqt_conv_general.make_conv_general_dilated(aqt_conv_general.conv_general_dilated_make(2, 8, 8))
    numbers = jax.lax.conv_dimension_numbers(x.shape, w.shape, ("NHWC", "HWIO", "NHWC"))
    expected = theirs(jnp.array(x), jnp.array(w), (2, 1), dimension_numbers=numbers, feature_group_count=2, **options)
    found = train.conv_general_dilated(
        x, w, train.conv_general_dilated_make(2, 8, 8), strides=(2, 1), groups=2, **options
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "numbers", "options"),
    [
        ([(2, 9, 4), (3, 2, 6)], ("NWC", "WIO", "NWC"), {"padding": "SAME_LOWER", "feature_group_count": 2}),
        ([(2, 4, 7, 6), (5, 4, 3, 2)], None, {"padding": [(1, 2), (0, -1)], "lhs_dilation": (2, 1)}),
        (
            [(5, 6, 2, 7, 3), (4, 3, 2, 2, 3)],
            ("DHNWC", "OIWHD", "CNDHW"),
            {"padding": "SAME", "rhs_dilation": (1, 2, 1)},
        ),
    ],
)
def test_convolution_is_jaxs_of_the_rounded_operands(shapes, numbers, options):
    x, w = normal(*shapes)
    config, specs = train.conv_general_dilated_make(x.ndim - 2, 8, 4), jax.lax.conv_dimension_numbers(*shapes, numbers)
    rounded = [
        train.fake_quant(array, train.Tensor(bits, calib_shared_axes=spec[1:]))
        for array, bits, spec in zip((x, w), (8, 4), specs, strict=False)
    ]

    @functools.partial(jax.jit, static_argnums=0)
    def passes(convolve, x, w):
        output, backward = jax.vjp(
            lambda x, w: convolve(x, w, [2] * (x.ndim - 2), dimension_numbers=numbers, **options), x, w
        )
        return output, *backward(jnp.sin(jnp.arange(output.size, dtype=np.float32)).reshape(output.shape))

    expected = passes(jax.lax.conv_general_dilated, *rounded)
    for a, b in zip(passes(exint.jax.conv_general_dilated(config), x, w), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(b).max(), strict=True)


def test_a_flax_convolution():
    (x,), config = normal((2, 6, 6, 3)), train.DotGeneralRaw.make_conv_general_dilated(2, 8, 8)
    layer = nn.Conv(4, (3, 3), use_bias=False, conv_general_dilated=exint.jax.conv_general_dilated(config))
    (w,) = normal((3, 3, 3, 4))
    expected = train.conv_general_dilated(x, w, config, padding="SAME")
    np.testing.assert_array_equal(layer.apply({"params": {"kernel": w}}, x), expected)


def test_groups_have_the_bits_of_the_numpy_functions():
    x, w, g = normal((9, 70), (70, 4), (9, 4))
    config = train.grouped(bwd_bits=None)
    output, backward = train.dot_general_vjp(x, w, MATMUL, config)
    for a, b in zip(both_passes(exint.jax.dot_general(config), x, w, g, MATMUL), [output, *backward(g)], strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_jit_and_grad_give_the_bits_of_the_numpy_functions(dtype):
    x, w, g = (array.astype(dtype) for array in normal((3, 5, 8, 7), (7, 6, 5, 3), (3, 8, 6)))
    config, key = train.fully_quantized(), jax.random.key(3)
    found = jax.jit(lambda key, *arrays: both_passes(exint.jax.dot_general(config, key), *arrays, BATCHED))(
        key, x, w, g
    )
    high, low = map(int, jax.random.bits(key, (2,), jnp.uint32))
    output, backward = train.dot_general_vjp(x, w, BATCHED, config, seed=high << 32 | low)
    for a, b in zip(found, [output, *backward(g)], strict=True):
        np.testing.assert_array_equal(np.asarray(a), b, strict=True)


@pytest.mark.parametrize("in_axes", [(0, None, 0), (None, 0, 0), (0, 0, None)])
def test_vmap_is_a_loop(in_axes):
    dot = exint.jax.dot_general(train.fully_quantized())
    stacks = normal((2, 3, 9, 20), (2, 3, 20, 4), (2, 3, 9, 4))
    arguments = [stack if axis == 0 else stack[0, 0] for stack, axis in zip(stacks, in_axes, strict=True)]
    found = jax.jit(jax.vmap(jax.vmap(lambda *arrays: both_passes(dot, *arrays, MATMUL), in_axes), in_axes))(*arguments)
    for index in np.ndindex(2, 3):
        one = [array[index] if axis == 0 else array for array, axis in zip(arguments, in_axes, strict=True)]
        for a, b in zip(found, both_passes(dot, *one, MATMUL), strict=True):
            np.testing.assert_array_equal(a[index], b)


def test_other_back_ends_get_the_same_through_copies(monkeypatch):
    dot = exint.jax.dot_general(train.fully_quantized())
    x, w, g = (array.astype(jnp.bfloat16) for array in normal((2, 9, 20), (20, 4), (9, 4)))
    expected = jax.vmap(lambda x: both_passes(dot, x, w, g, MATMUL))(x)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for a, b in zip(jax.vmap(lambda x: both_passes(dot, x, w, g, MATMUL))(x), expected, strict=True):
        np.testing.assert_array_equal(a, b)


def test_noise_without_a_key_changes_with_the_data():
    x, other, w, g = normal((9, 20), (9, 20), (20, 4), (9, 4))
    dot = exint.jax.dot_general(train.config_v3())
    assert (both_passes(dot, x, w, g, MATMUL)[1] != both_passes(dot, other, w, g, MATMUL)[1]).any()


def test_one_core_is_enough():
    script = """if True:
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import jax, exint
        dot, axes = exint.jax.dot_general(exint.train.fully_quantized()), (((1,), (0,)), ((), ()))
        step = jax.jit(jax.grad(lambda w: dot(dot(w, w, axes), w, axes).sum()))
        assert all(step(jax.numpy.ones((512, 512))).min() > 0 for _ in range(5))
    """
    environment = {**os.environ, "PYTHONPATH": str(Path(exint.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=200)


def test_a_flax_layer_learns():
    x, w = normal((256, 16), (16, 4))
    layer = nn.Dense(4, dot_general=exint.jax.dot_general(train.fully_quantized()))

    @jax.jit
    def step(parameters):
        loss, gradients = jax.value_and_grad(lambda p: jnp.mean((layer.apply(p, x) - x @ w) ** 2))(parameters)
        return loss, jax.tree.map(lambda p, g: p - g, parameters, gradients)

    first, parameters = step(layer.init(jax.random.key(0), x))
    for _ in range(30):
        last, parameters = step(parameters)
    assert last < 1e-3 * first


def test_serving_and_bad_arguments():
    x, w = normal((5, 20), (20, 4))
    config = train.config_v3()
    config.fwd.rhs.preprocess = hook = train.Freezer("convert")
    dot = exint.jax.dot_general(config)
    with pytest.raises(exint.Error, match="convert without them"):
        jax.jit(lambda x: dot(x, w, MATMUL))(x)
    expected = dot(x, w, MATMUL)
    hook.mode = "serve"
    np.testing.assert_array_equal(jax.jit(lambda x: dot(x, 0 * w, MATMUL))(x), expected)
    with pytest.raises(exint.Error, match="no backward pass"):
        jax.grad(lambda x: dot(x, w, MATMUL).sum())(x)
    with pytest.raises(TypeError, match="contracting dimensions"):
        dot(x, x, MATMUL)
    with pytest.raises(exint.Error, match="lhs is int32"):
        dot(np.int32(x), w, MATMUL)


def test_no_configuration_gives_the_float_product():
    assert exint.jax.dot_general(None) is jax.lax.dot_general


def test_padding_may_be_an_array():
    conv, x = exint.jax.conv_general_dilated(train.conv_general_dilated_make(1)), np.ones((1, 1, 2), np.float32)
    assert conv(x, x, [1], np.array([[1, 2]])).tolist() == [[[1, 2, 1, 0]]]
