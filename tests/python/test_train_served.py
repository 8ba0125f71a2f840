"""Layers that exint.torch.export wrote become one step each, with the bits of their nodes."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import exint
from exint import train

STORED = Path(__file__).parent / "stored"
MODEL = STORED / "trained.onnx"  # Conv2d, ReLU, Flatten, Linear with powers of two, Linear with a constant bound


def images(batch):
    x = np.random.default_rng(0).standard_normal((batch, 3, 5, 5), np.float32)
    x[1:2] = 0
    return {"x": x}


@pytest.mark.parametrize("batch", [0, 1, 300])
def test_each_layer_is_one_step(batch):
    session = exint.InferenceSession(MODEL, threads=3)
    products = [step for step in session.steps(images(2)) if step.op != "Copy"]
    assert [step.op for step in products if step.is_integer] == ["ConvInteger", "MatMulInteger", "MatMulInteger"]
    assert sum(len(step.fused) + 1 for step in products) >= len(onnx.load(MODEL).graph.node) - 1
    expected = exint.InferenceSession(MODEL, lowering=False).run(None, images(batch))
    np.testing.assert_array_equal(session.run(None, images(batch)), expected)


def test_a_pattern_with_any_constant_changed_keeps_its_meaning():
    x = images(4)
    x["x"][2] *= 1e-37
    for index, tensor in enumerate(onnx.load(MODEL).graph.initializer):
        values = numpy_helper.to_array(tensor)
        if values.dtype != np.float32 and not tensor.name.endswith("0/axes"):
            continue
        model = onnx.load(MODEL)
        changed = np.float32(values * 0.75 + 0.25 if values.any() else 3) if values.dtype == np.float32 else values[1:]
        changed = np.float32(0.5) if values.size == 1 and values == 1 else changed
        model.graph.initializer[index].CopyFrom(numpy_helper.from_array(changed, tensor.name))
        results = []
        for lowering in True, False:
            try:
                results.append(exint.InferenceSession(model.SerializeToString(), lowering=lowering).run(None, x))
            except exint.Error:  # shapes that no longer fit
                results.append(None)
        np.testing.assert_array_equal(*results, tensor.name)


def test_a_configuration_from_an_earlier_checkpoint_opens():
    config = pickle.loads((STORED / "version-1.config.pickle").read_bytes())
    expected = train.fully_quantized(use_dummy_static_bound=True, drhs_local_aqt=2)
    hook, config.fwd.rhs.preprocess = config.fwd.rhs.preprocess, None
    assert config == expected
    assert (hook.mode, hook.stored) == (train.QuantMode.SERVE, train.QTensor([1], [2], 0.5))
