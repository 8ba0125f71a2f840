"""RNN, LSTM, GRU and DynamicQuantizeLSTM, against float64 NumPy and ONNX Runtime."""

import os
from unittest import mock

import numpy as np
import onnx
import pytest

import exint
from graphs import assert_same, build, load, run, run_peer, sample, step_names

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "com.microsoft.DynamicQuantizeLSTM": 4}
QUANTIZED = "com.microsoft.DynamicQuantizeLSTM"
NAMES = ("x", "w", "r", "b", "n", "h", "c", "p", "ws", "wz", "rs", "rz")


class Layer:
    """One node, with seeded values for all its inputs but those in `absent`."""

    def __init__(self, op, steps=7, batch=3, width=5, size=19, absent="", codes=np.uint8, **attributes):
        self.op, self.attributes = op, {"hidden_size": size, **attributes}
        ways, sums = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * size
        values = {
            "x": sample((steps, batch, width)),
            "w": sample((ways, sums, width), seed=1) / np.float32(2 + width**0.5),
            "r": sample((ways, sums, size), seed=2) / np.float32(3 * size**0.5),
            "b": sample((ways, 2 * sums)) / 4,
            "n": np.maximum(steps - np.arange(1, batch + 1, dtype=np.int32) * 2 % 5, min(steps, 1)),
            "h": sample((ways, batch, size)) / 4,
        }
        if GATES[op] == 4:
            values |= {"c": sample((ways, batch, size), seed=1), "p": sample((ways, 3 * size)) / 4}
        if op == QUANTIZED:
            for name, depth in (("w", width), ("r", size)):
                values[name] = sample((ways, depth, sums), codes)
                values[name + "s"] = np.array([0.002, 0.003][:ways], np.float32)
                values[name + "z"] = np.array([120, 131] if codes == np.uint8 else [0, 0], codes)[:ways]
        self.values = {name: value for name, value in values.items() if name not in absent.split()}
        self.outputs = ("y", "last", "cell")[: 2 + (GATES[op] == 4)]

    def model(self, fed=("x", "n", "h", "c")):
        """With its inputs."""
        inputs = {name: value for name, value in self.values.items() if name in fed}
        constants = {name: value for name, value in self.values.items() if name not in fed}
        count = 1 + max(map(NAMES.index, self.values))
        operands = ", ".join(name if name in self.values else '""' for name in NAMES[:count])
        model = build(f"{', '.join(self.outputs)} = {self.op}({operands})", inputs, constants, outputs=self.outputs)
        model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in self.attributes.items())
        return model, inputs


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def one_step(layer, d, from_input, h, c):
    """ONNX's equations with their default activations. Gives the next states."""
    attributes, size = layer.attributes, len(h)
    r = layer.values["r"][d].astype(np.float64)
    bias = layer.values["b"][d, len(r) :] if "b" in layer.values else np.zeros(len(r))
    clip = attributes.get("clip", np.inf)
    a, b = from_input.reshape(-1, size), (r @ h + bias).reshape(-1, size)
    if layer.op == "RNN":
        return np.tanh((a + b)[0].clip(-clip, clip)), c
    if layer.op == "GRU":
        update, reset = sigmoid((a + b)[:2].clip(-clip, clip))
        recalled = reset * b[2] if attributes.get("linear_before_reset") else (r @ (reset * h) + bias)[2 * size :]
        return (1 - update) * np.tanh((a[2] + recalled).clip(-clip, clip)) + update * h, c
    p = layer.values["p"][d].reshape(3, size) if "p" in layer.values else np.zeros(3)
    admit = sigmoid((a[0] + b[0] + p[0] * c).clip(-clip, clip))
    keep = 1 - admit if attributes.get("input_forget") else sigmoid((a[2] + b[2] + p[2] * c).clip(-clip, clip))
    c = keep * c + admit * np.tanh((a[3] + b[3]).clip(-clip, clip))
    return sigmoid((a[1] + b[1] + p[1] * c).clip(-clip, clip)) * np.tanh(c), c


def in_float64(layer):
    values = layer.values
    (steps, batch, _), (ways, sums, size) = values["x"].shape, values["r"].shape
    y = np.zeros((steps, ways, batch, size))
    h, c = (values.get(name, np.zeros((ways, batch, size))).astype(np.float64) for name in "hc")
    for d, i in np.ndindex(ways, batch):
        times = range(values["n"][i] if "n" in values else steps)
        for t in reversed(times) if d or layer.attributes.get("direction") == "reverse" else times:
            from_input = values["w"][d] @ values["x"][t, i].astype(np.float64)
            from_input += values["b"][d, :sums] if "b" in values else 0
            h[d, i], c[d, i] = one_step(layer, d, from_input, h[d, i], c[d, i])
            y[t, d, i] = h[d, i]
    return [array.astype(np.float32) for array in (y, h, c)][: len(layer.outputs)]


def assert_same_everywhere(layer):
    model, inputs = layer.model()
    want = run(model, inputs, threads=1)
    for isa in exint.available_isas():
        with mock.patch.dict(os.environ, EXINT_ISA=isa):
            for threads in (1, 2, 5):
                assert_same(run(model, inputs, threads=threads), want)
    assert_same(run(*layer.model(fed=NAMES)), want)
    assert_same(run(*layer.model(fed=())), want)


CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {}), ("LSTM", {"input_forget": 1})]


@pytest.mark.parametrize("options", [{}, {"clip": 0.75}, {"absent": "b n h c p"}, {"steps": 101, "absent": "p"}])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_the_equations(op, attributes, direction, options):
    layer = Layer(op, direction=direction, **attributes, **options)
    got = run(*layer.model())
    assert_same(got, in_float64(layer), 1e-5)
    assert_same(got, run_peer(*layer.model()), 1e-4)


@pytest.mark.parametrize(
    ("op", "names", "alphas", "betas"),
    [
        ("RNN", ["Relu", "Softsign"], [], []),
        ("RNN", ["LeakyRelu", "Affine"], [0.25, 0.5], []),
        ("GRU", ["HardSigmoid", "Elu", "Sigmoid", "ScaledTanh"], [0.3, 0.5, 0.75], [0.4, 1.5]),
        ("LSTM", ["HardSigmoid", "LeakyRelu", "Softsign", "sigmoid", "Elu", "Tanh"], [], []),
        ("LSTM", ["Sigmoid", "ThresholdedRelu", "Affine", "Sigmoid", "Tanh", "Softplus"], [0.5, 0.25], [0.125]),
    ],
)
def test_activations(op, names, alphas, betas):
    parameters = {name: value for name, value in (("activation_alpha", alphas), ("activation_beta", betas)) if value}
    if op == "RNN" and alphas:  # ONNX Runtime's RNN wants a beta for each direction
        parameters["activation_beta"] = [0.125, 0.125]
    layer = Layer(op, direction="bidirectional", activations=names, **parameters)
    assert_same(run(*layer.model()), run_peer(*layer.model()), 1e-4)
    assert_same_everywhere(layer)


@pytest.mark.parametrize(("batch", "size"), [(1, 150), (13, 70)])
@pytest.mark.parametrize("op", GATES)
def test_the_same_bits_everywhere(op, batch, size):
    assert_same_everywhere(Layer(op, steps=15, batch=batch, width=33, size=size, direction="bidirectional"))


@pytest.mark.parametrize(("op", "attributes"), CELLS)
def test_a_sequence_does_not_depend_on_its_batch(op, attributes):
    model, inputs = Layer(op, steps=60, size=75, direction="bidirectional", **attributes).model()
    whole = run(model, inputs)
    alone = run(model, {name: array[1:2] if name == "n" else array[:, 1:2] for name, array in inputs.items()})
    assert_same(alone, [array[..., 1:2, :] for array in whole])


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
def test_the_batch_may_come_first(op):
    y, *states = run(*Layer(op, direction="bidirectional").model())
    model, inputs = Layer(op, direction="bidirectional", layout=1).model()
    got = run(model, {name: array if name == "n" else array.swapaxes(0, 1) for name, array in inputs.items()})
    assert_same(got, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


@pytest.mark.parametrize("sizes", [{"steps": 0}, {"batch": 0}, {"width": 0}, {"width": 0, "steps": 1, "batch": 1}])
def test_empty_axes(sizes):
    layer = Layer("LSTM", direction="bidirectional", **sizes)
    assert_same(run(*layer.model()), in_float64(layer), 1e-5)
    quantized = run(*Layer(QUANTIZED, direction="bidirectional", **sizes).model())
    assert [array.shape for array in quantized] == [array.shape for array in in_float64(layer)]


def test_an_empty_sequence_keeps_its_states():
    layer = Layer("LSTM", direction="bidirectional")
    layer.values["n"][1] = 0
    assert_same(run(*layer.model()), in_float64(layer), 1e-5)


def test_a_long_sequence_is_one_step_with_little_memory():
    model, inputs = Layer("LSTM", steps=100_000, batch=1, width=2, size=8, absent="n").model()
    assert step_names(model, inputs) == ["LSTM"]
    assert_same(run(model, inputs, memory_limit=8 << 20), run_peer(model, inputs), 1e-4)


def test_a_saved_model_keeps_its_activations(tmp_path):
    model, inputs = Layer("GRU", activations=["HardSigmoid", "Softsign"], activation_alpha=[0.3]).model()
    load(model).save(tmp_path / "saved.onnx")
    assert_same(run(onnx.load(tmp_path / "saved.onnx"), inputs), run(model, inputs))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("absent", ["", "b n h c p"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_dynamic_quantization(direction, absent, per_channel):
    layer = Layer(QUANTIZED, direction=direction, absent=absent)
    for name in "wr" if per_channel else "":
        layer.values[name + "s"] = layer.values[name + "s"][:, None] * np.linspace(0.5, 2, 76, dtype=np.float32)
        layer.values[name + "z"] = np.full(layer.values[name + "s"].shape, 120, np.uint8)
    assert_same(run(*layer.model()), run_peer(*layer.model()), 1e-5)


@pytest.mark.parametrize("batch", [1, 3])
def test_signed_weights_give_the_sums_of_unsigned_ones(batch):
    layer = Layer(QUANTIZED, batch=batch, width=64, size=76, direction="bidirectional", codes=np.int8)
    layer.values["x"][:] = 1  # codes of 255, whose sums in pairs pass 16 bits
    got = run(*layer.model())
    assert_same_everywhere(layer)
    for name in ("w", "wz", "r", "rz"):
        layer.values[name] = layer.values[name].view(np.uint8) ^ 128
    assert_same(got, run(*layer.model()))
    assert_same(got, run_peer(*layer.model()), 1e-5)


@pytest.mark.parametrize(
    ("op", "options", "values", "message"),
    [
        ("LSTM", {}, {"n": np.array([1, 8, 1], np.int32)}, "sequence_lens holds 8; expected 0 to 7"),
        ("GRU", {}, {"n": np.array([1, -1, 1], np.int32)}, "sequence_lens holds -1"),
        ("LSTM", {}, {"p": sample((1, 19))}, r"input 7 has shape \[1,19\]; expected \[1,57\]"),
        ("LSTM", {"activations": ["Tanh"]}, {}, "1 activations; expected 3"),
        ("RNN", {"activations": ["Gelu"]}, {}, "activation 'Gelu'"),
        ("RNN", {"clip": -1.0}, {}, "clip is -1"),
        (QUANTIZED, {"absent": "ws"}, {}, "input 8 is missing"),
        (QUANTIZED, {}, {"rs": sample((1, 3))}, r"input 10 has shape \[1,3\]; expected \[1,76\]"),
        (QUANTIZED, {}, {"wz": np.zeros(1, np.int8)}, "types of their weights"),
    ],
)
def test_faults(op, options, values, message):
    layer = Layer(op, **options)
    layer.values |= values
    with pytest.raises(exint.Error, match=message):
        run(*layer.model())
