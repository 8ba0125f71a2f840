"""The algorithm that skips zeros, as users meet it. The kernel checker has its hard cases."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import exint
from fronts import model_of
from test_cli_tune import header_for, write

CHANNELS, SIDE = 256, 7
SHAPE = (1, CHANNELS, SIDE, SIDE)
WEIGHTS = np.random.default_rng(0).integers(-128, 128, (CHANNELS, CHANNELS, 1, 1), "int8")


@pytest.fixture(autouse=True)
def _one_cost_model(monkeypatch):
    if "avx2" not in exint.available_isas():
        pytest.skip("the choices that these tests expect are those of AVX2's costs")
    monkeypatch.setenv("EXINT_ISA", "avx2")


def convolution(zero):
    nodes = [
        helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(WEIGHTS)),
        helper.make_node("Constant", [], ["zero"], value=numpy_helper.from_array(np.array(zero))),
        helper.make_node("ConvInteger", ["x", "w", "zero"], ["y"]),
    ]
    return model_of(nodes, [("x", zero.dtype.name, list(SHAPE))], [("y", "int32", None)])


def image(zero, share):
    rng = np.random.default_rng(1)
    return (int(zero) + rng.integers(1, 30, SHAPE) * (rng.random(SHAPE) < share)).astype(zero.dtype)


def algorithm_on(session, x, zero):
    """The one that ran, whose result is checked."""
    want = np.einsum("nchw,oc->nohw", x.astype("int64") - int(zero), WEIGHTS[:, :, 0, 0].astype("int64"))
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], want)
    return next(step.algorithm for step in session.steps({"x": x}, timed=True) if step.is_product)


@pytest.mark.parametrize("zero", [np.uint8(0), np.int8(-128), np.int8(0)])
def test_each_input_chooses(zero):
    session = exint.InferenceSession(convolution(zero), threads=1)
    dense, other = next(step.algorithm for step in session.steps() if step.is_product).split(" or ")
    assert other == "sparse"
    assert [algorithm_on(session, image(zero, share), zero) for share in (0.05, 1, 0)] == ["sparse", dense, "sparse"]


def test_one_negative_code_rules_it_out():
    zero = np.int8(0)
    x = image(zero, 0.05)
    x[0, 200, 3, 5] = -1
    assert algorithm_on(exint.InferenceSession(convolution(zero), threads=1), x, zero) != "sparse"


def sessions_without_and_with(algorithm, tmp_path):
    model, axis = convolution(np.uint8(0)), f"{SIDE},{SIDE},1,1,1,0"
    line = f"layer {algorithm} 0 uint8 batch=1 groups=1 inputs={CHANNELS} outputs={CHANNELS} y={axis} x={axis}"
    path = write(tmp_path / "t", [*header_for(model, tmp_path), line])
    return [exint.InferenceSession(model, threads=1, tuning=tuning) for tuning in (None, path)]


def test_a_tuning_yields_to_another_kind_of_input(tmp_path):
    zero, noise = np.uint8(0), np.random.default_rng(2).integers(1, 256, SHAPE, "uint8")
    _, for_dense = sessions_without_and_with("direct", tmp_path)
    assert [algorithm_on(for_dense, x, zero) for x in (noise, image(zero, 0))] == ["direct", "sparse"]
    _, for_sparse = sessions_without_and_with("sparse", tmp_path)
    assert algorithm_on(for_sparse, noise, zero) != "sparse"


def test_a_tuning_moves_the_point_at_which_zeros_are_skipped(tmp_path):
    zero = np.uint8(0)
    untuned, tuned = (
        [algorithm_on(session, image(zero, n / 16), zero) for n in range(17)].count("sparse")
        for session in sessions_without_and_with("sparse", tmp_path)
    )
    assert 0 < untuned < tuned


def test_by_name_it_says_where_it_does_not_apply():
    assert "sparse" in exint.MatMul(WEIGHTS[:, :, 0, 0]).algorithms
    with pytest.raises(ValueError, match=r"algorithm 'sparse' does not apply: .*multiple of 4"):
        exint.MatMul(WEIGHTS[:, :6, 0, 0], algorithm="sparse")
