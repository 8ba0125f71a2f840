"""exint.train's presets, setters and checks."""

import copy
import pickle

import numpy as np
import pytest

import exint
from exint import train
from exint.train import DotGeneral, DotGeneralRaw, Tensor

UNIFORM = "jax.uniform"


def table(config, field):
    return [getattr(side, field) for p in (config.fwd, config.dlhs, config.drhs) for side in (p.lhs, p.rhs)]


def accumulators(config):
    return [p.dg_accumulator_dtype for p in (config.fwd, config.dlhs, config.drhs)]


@pytest.mark.parametrize(
    ("config", "bits", "use_fwd_quant", "noise", "sums"),
    [
        (train.dot_general_make(), [None] * 6, [None, None], [None] * 4, [None] * 3),
        (train.dot_general_make(8, None, 4), [8, None, 4, 4, 4, 4], [None, True], [None] * 4, [None, "int32", "int32"]),
        (train.fully_quantized(), [8] * 6, [True, True], [UNIFORM] * 4, ["int32"] * 3),
        (train.config_v3(), [8, 8, 8, 8, None, None], [False] * 2, [UNIFORM, None] * 2, ["int32", "int32", None]),
        (
            train.config_v4(drhs_bits=8, rng_type="custom-1"),
            [8] * 6,
            [False] * 2,
            ["custom-1", None] * 2,
            ["int32"] * 3,
        ),
        (
            train.config_v3(fwd_bits=None, dlhs_bits=9),
            [None, None, 9, 9, None, None],
            [None] * 2,
            [UNIFORM, None] * 2,
            [None] * 3,
        ),
    ],
)
def test_presets(config, bits, use_fwd_quant, noise, sums):
    assert table(config, "bits") == bits
    assert table(config, "use_fwd_quant") == [None, None, None, use_fwd_quant[0], None, use_fwd_quant[1]]
    assert table(config, "noise") == [None, None, *noise]
    assert accumulators(config) == sums
    assert pickle.loads(pickle.dumps(config)) == config


def test_defaults():
    assert train.tensor_make(8) == Tensor(8, True, False, True, True, None, False, train.AbsMaxCalibration())
    assert train.tensor_make(1).preserve_zero is False
    assert train.dot_general_raw_make(8, 4, 2) == DotGeneralRaw(Tensor(8), Tensor(4), np.int32, train.LocalQ(2))
    conv = train.conv_general_dilated_make()
    assert (conv.lhs.bits, conv.lhs.calib_shared_axes, conv.rhs.calib_shared_axes) == (None, (1, 2, 3), (0, 1, 2))


@pytest.mark.parametrize("both", [True, False, None])
@pytest.mark.parametrize("left", [True, False, None])
@pytest.mark.parametrize("right", [True, False, None])
def test_the_options_for_stochastic_rounding(both, left, right):
    outcomes = {
        (True, None, None): [UNIFORM, UNIFORM],
        (False, None, None): [None, None],
        (None, True, False): [UNIFORM, None],
        (None, False, True): [None, UNIFORM],
        (None, False, False): [None, None],
    }
    options = {
        "use_stochastic_rounding": both,
        "vjp_lhs_stochastic_rounding": left,
        "vjp_rhs_stochastic_rounding": right,
    }
    if (both, left, right) in outcomes:
        assert table(train.fully_quantized(**options), "noise")[2:] == outcomes[both, left, right] * 2
    else:
        with pytest.raises(ValueError, match="vjp_lhs_stochastic_rounding"):
            train.fully_quantized(**options)


def test_setters():
    config = train.config_v3()
    train.set_stochastic_rounding(config, False, True, "custom-1")
    assert table(config, "noise") == [None, None, None, "custom-1", None, "custom-1"]
    train.set_static_bound(config, 3)
    assert table(config, "calibration") == [train.ConstantCalibration(3)] * 6
    assert table(train.config_v3(use_dummy_static_bound=True), "calibration") == [train.ConstantCalibration(1)] * 6
    train.set_fwd_numerics(config, Tensor(4, preserve_max_val=True, po2_scale=True))
    assert (
        config.fwd.lhs == config.fwd.rhs == Tensor(4, preserve_max_val=True, calibration=train.ConstantCalibration(3))
    )
    assert accumulators(config) == ["int32", "int32", None]
    train.set_accumulator_dtype(config, np.float32, None, "bfloat16")
    assert accumulators(config) == ["float32", None, "bfloat16"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: train.set_fwd_numerics(c, train.IntNumerics(1, preserve_zero=True)), "every code would be 0"),
        (lambda c: train.set_accumulator_dtype(c, None, None, "int32"), r"drhs\.dg_accumulator_dtype is int32"),
        (lambda c: train.set_accumulator_dtype(c, None, None, "int8"), "dg_accumulator_dtype is int8"),
        (lambda c: train.set_static_bound(c, 0), "calibration has the bound 0"),
        (lambda c: train.set_stochastic_rounding(c, True, True, "dice"), "implementation is 'dice'"),
    ],
)
def test_a_setter_that_fails_changes_nothing(change, message):
    config = train.config_v3()
    before = copy.deepcopy(config)
    with pytest.raises(exint.Error, match=message):
        change(config)
    assert config == before


def saving(flag):
    return DotGeneralRaw(rhs=Tensor(use_fwd_quant=flag))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tensor(0), "bits is 0; expected 1 to 22"),
        (lambda: Tensor(23), "bits is 23"),
        (lambda: Tensor(8.0), "bits is 8.0; expected an integer"),
        (lambda: Tensor(1, preserve_zero=True), "bits is 1 and preserve_zero is set"),
        (lambda: Tensor(8, noise="gauss"), "noise is 'gauss'"),
        (lambda: Tensor(8, clip="yes"), "clip is 'yes'; expected bool"),
        (lambda: Tensor(8, calibration=2.0), "calibration is 2.0"),
        (lambda: Tensor(8, calib_shared_axes=[8]), "an axis of calib_shared_axes is 8"),
        (lambda: Tensor(8, preprocess="serve"), "preprocess is 'serve'"),
        (lambda: Tensor(8, calibration=train.ConstantCalibration(1e-38)), "calibration has the bound 1e-38"),
        (lambda: train.ConstantCalibration(-1), "bound -1"),
        (lambda: train.ConstantCalibration(float("nan")), "bound nan"),
        (lambda: train.ConstantCalibration(1e39), "bound inf"),
        (lambda: train.LocalQ(0), "contraction_axis_shard_count is 0"),
        (lambda: train.Freezer("frozen"), "mode is 'frozen'"),
        (lambda: train.config_v4(dlhs_bits=1), "dlhs_bits is 1"),
        (lambda: train.config_v3(fwd_bits=9, fwd_accumulator_dtype="int32"), r"fwd\.lhs\.bits is not 2 to 8"),
        (lambda: train.config_v3(rng_type="pcg"), "rng_type is 'pcg'"),
        (
            lambda: DotGeneralRaw(Tensor(8), Tensor(1), "int32"),
            r"^dg_accumulator_dtype is int32, but rhs\.bits is not 2 to 8",
        ),
        (lambda: DotGeneralRaw(Tensor(8, clip=False), Tensor(8), "int32"), r"without lhs\.clip"),
        (lambda: DotGeneralRaw(Tensor(8, use_fake_quant=True)), r"lhs\.use_fake_quant needs lhs\.po2_scale"),
        (lambda: DotGeneralRaw(Tensor(8, use_fake_quant=True), Tensor(8), "int32"), "use_fake_quant multiplies floats"),
        (
            lambda: DotGeneral(DotGeneralRaw(Tensor(8))),
            r"drhs\.rhs\.use_fwd_quant is not set, but fwd\.lhs\.bits is set",
        ),
        (lambda: DotGeneral(dlhs=saving(False)), r"dlhs\.rhs\.use_fwd_quant is set, but fwd\.rhs\.bits is not"),
        (lambda: DotGeneral(saving(True)), r"fwd\.rhs\.use_fwd_quant is set"),
        (lambda: DotGeneral(dlhs=DotGeneralRaw(Tensor(use_fwd_quant=True))), "that operand is the gradient"),
        (lambda: DotGeneral(train.dot_general_raw_make(local_aqt=2)), r"^fwd\.local_aqt is set, but only backward"),
        (lambda: DotGeneral(train.conv_general_dilated_make()), r"fwd\.lhs\.calib_shared_axes is set"),
        (lambda: DotGeneral(drhs=DotGeneralRaw(Tensor(preprocess=print))), "drhs has a preprocess hook"),
        (lambda: DotGeneral(Tensor(8)), "fwd is .*; expected DotGeneralRaw"),
    ],
)
def test_contradictions_are_named_when_made(make, message):
    with pytest.raises(exint.Error, match=message):
        make()


def test_fields_that_were_assigned_are_checked_at_use():
    config, x = train.config_v3(), np.ones((2, 2), np.float32)
    config.dlhs.lhs.bits = 9
    with pytest.raises(exint.Error, match=r"dlhs\.lhs\.bits is not 2 to 8"):
        train.dot_general(x, x, (((1,), (0,)), ((), ())), config)
    with pytest.raises(AttributeError):
        config.fwd.lhs.po2 = True


def test_the_spellings_of_aqt_and_fjformer():
    assert DotGeneral.make(8, 4, bwd_bits=8, dlhs_local_q=2) == train.dot_general_make(8, 4, 8, dlhs_local_aqt=2)
    assert train.config_v4(drhs_local_q=train.LocalQ(2)).drhs.local_q == train.LocalQ(2)
    assert DotGeneralRaw.make(8, local_q=2) == DotGeneralRaw(Tensor.make(8), local_q=train.LocalQ(2))
    conv = DotGeneralRaw.make_conv_general_dilated(3, rhs_bits=4)
    assert (conv.lhs.calib_shared_axes, conv.rhs.calib_shared_axes) == ((1, 2, 3, 4), (0, 1, 2, 3))
    config = train.config_v3()
    train.set_stochastic_rounding(cfg=config, vjp_lhs_stochastic_rounding=False, vjp_rhs_stochastic_rounding=False)
    train.set_static_bound(cfg=config, bound=2)
    train.set_fwd_numerics(cfg=config, fwd_numerics=train.IntNumerics(4))
    train.set_accumulator_dtype(cfg=config, fwd_dtype=None, dlhs_dtype=None, drhs_dtype=None)
    assert config.fwd == DotGeneralRaw(*[Tensor(4, calibration=train.ConstantCalibration(2))] * 2)
    assert config.dlhs.lhs.noise is None
    with pytest.raises(TypeError, match="cfg and config are the same argument"):
        train.set_static_bound(config=config, cfg=config)


def test_numerics_are_a_view_of_the_fields():
    numerics = train.IntNumerics(5, False, True, False, True, UNIFORM, True, np.int8)
    tensor = Tensor(numerics=numerics, po2_scale=True)
    assert tensor == Tensor(5, False, True, False, True, UNIFORM, True, po2_scale=True)
    assert tensor.numerics == numerics
    tensor.numerics = tensor.numerics.replace(bits=3, noise_fn=None)
    assert (tensor.bits, tensor.noise, tensor.clip) == (3, None, False)
    with pytest.raises(exint.Error, match="noise is <built-in"):
        tensor.numerics = train.IntNumerics(8, noise_fn=print)
    assert tensor.bits == 3
    tensor.numerics = train.NoNumerics()
    assert tensor == Tensor(po2_scale=True)
    assert tensor.numerics == train.NoNumerics()


def test_set_fwd_numerics_keeps_the_configuration_usable():
    config = train.config_v3()
    for numerics, bits in (Tensor(16), 16), (train.NoNumerics(), None), (train.IntNumerics(1), 1):
        train.set_fwd_numerics(config, numerics)
        assert config == train.config_v3(fwd_bits=bits)
