"""ONNX's own node tests, through exint.backend.

`PYTHONPATH=python python tests/python/test_onnx_backend.py` rewrites the list of those that pass. With `--count`, it
prints how many of those on tensors of ordinary numbers exint and ONNX Runtime each pass.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import exint
import exint.backend
from graphs import onnxruntime

QUANTIZATION = {
    "ConvInteger",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
}
ORDINARY = {"BOOL", "BFLOAT16", "FLOAT16", "FLOAT", "DOUBLE"} | {
    f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)
}
HALF_STEPS = {"float16": 2**-10, "bfloat16": 2**-7}
RANDOM = {"Bernoulli", "RandomUniformLike"}
PASSING = Path(__file__).with_name("passing_node_tests.txt")


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def agree(case, got, want):
    """Integers exactly, and floats within the case's own tolerance, or two steps of a 16-bit type."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if "float" not in want.dtype.name:
        return np.array_equal(got, want)
    relative = max(case.rtol, 2 * HALF_STEPS.get(want.dtype.name, 0))
    absolute = case.atol
    if operator_of(case) == "DFT":
        # The case comes from an FFT in float32, which leaves its rounding errors where the true value is 0.
        absolute = max(absolute, 2**-24 * np.abs(want).max())
    return np.allclose(got.astype(np.float64), want.astype(np.float64), relative, absolute, equal_nan=True)


def outcome(case):
    try:
        prepared = exint.backend.prepare(case.model, threads=1)
        for given, expected in case.data_sets:
            inputs, want = [as_array(x) for x in given], [as_array(y) for y in expected]
            got = prepared.run(inputs)
            if any(node.op_type in RANDOM for node in case.model.graph.node):
                # The case holds one draw of NumPy's generator. test_random_operators.py tests the values.
                return "drawn" if [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in want] else "wrong"
            if all(agree(case, *pair) for pair in zip(got, want, strict=True)):
                continue
            if "_expanded" not in case.name:
                return "wrong"
            # The case expects what one operator gives, and a graph that spells it out may round more.
            feed = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
            want = ReferenceEvaluator(case.model).run(None, feed)
            if not all(agree(case, *pair) for pair in zip(got, want, strict=True)):
                return "wrong"
    except exint.errors.UnsupportedError:
        return "refused"
    except exint.Error as error:
        return f"failed: {error}"
    return "passed"


def all_outcomes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [(case, outcome(case)) for case in load_model_tests(kind="node")]


@pytest.fixture(scope="module")
def outcomes():
    return all_outcomes()


def passing(outcomes):
    return {case.name.removeprefix("test_") for case, result in outcomes if result == "passed"}


def operator_of(case):
    nodes = case.model.graph.node
    return nodes[0].op_type if len(nodes) == 1 and "_expanded" not in case.name else None


def test_each_case_is_right_or_refused_as_unsupported(outcomes):
    assert {case.name: result for case, result in outcomes if result not in ("passed", "drawn", "refused")} == {}
    assert any(result == "refused" for _, result in outcomes)


def test_the_listed_cases_still_pass(outcomes):
    assert sorted(set(PASSING.read_text().split()) - passing(outcomes)) == []


def test_a_hundred_operators_pass_every_one_of_their_cases(outcomes):
    refused = {operator_of(case) for case, result in outcomes if result != "passed"}
    assert len({operator_of(case) for case, _ in outcomes} - refused - {None}) >= 100


def test_quantization_passes_on_every_integer_type(outcomes):
    def has_other_codes(case):
        ports = (*case.model.graph.input, *case.model.graph.output)
        names = (TensorProto.DataType.Name(port.type.tensor_type.elem_type) for port in ports)
        return any(name.startswith(("FLOAT8", "FLOAT6", "FLOAT4")) for name in names)

    chosen = [pair for pair in outcomes if operator_of(pair[0]) in QUANTIZATION and not has_other_codes(pair[0])]
    assert {operator_of(case) for case, _ in chosen} == QUANTIZATION
    assert [case.name for case, result in chosen if result != "passed"] == []


def test_the_other_entry_points():
    x = np.array([-1, 2], np.float32)
    assert exint.backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [x, x[0]])[0].tolist() == [-1, -1]
    model = onnx.parser.parse_model('<opset_import: ["": 21]> g (float[2] x) => (float[2] y) { y = Relu(x) }')
    for inputs in (x, [x], {"x": x}):
        assert exint.backend.run_model(model, inputs)[0].tolist() == [0, 2]
    with pytest.raises(exint.Error, match="an array for each"):
        exint.backend.run_model(model, [x, x])
    with pytest.raises(exint.Error, match="runs on 'CPU'"):
        exint.backend.prepare(model, "CUDA")


def has_ordinary_tensors(case):
    """No sequences, strings, or numbers of fewer than 8 bits, and no 8-bit floats."""
    ports = (*case.model.graph.input, *case.model.graph.output)
    return all(TensorProto.DataType.Name(port.type.tensor_type.elem_type) in ORDINARY for port in ports)


def peer_passes(case):
    """By the same comparison. ONNX Runtime is given the newest IR version that it reads."""
    model = onnx.load_from_string(case.model.SerializeToString())
    model.ir_version = min(model.ir_version, 10)
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        for given, expected in case.data_sets:
            feed = {port.name: as_array(x) for port, x in zip(model.graph.input, given, strict=False)}
            if not all(
                agree(case, y, as_array(want)) for y, want in zip(session.run(None, feed), expected, strict=True)
            ):
                return False
    except Exception:  # its errors share no narrower class
        return False
    return True


def print_counts():
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"  # or it refuses the newest opset's cases unseen
    chosen = [(case, result) for case, result in all_outcomes() if has_ordinary_tensors(case)]
    theirs = sum(peer_passes(case) for case, _ in chosen)
    print(f"Of {len(chosen)} node tests on tensors of ordinary numbers, exint passes {len(passing(chosen))}", end=" ")
    print(f"and ONNX Runtime {onnxruntime.__version__} passes {theirs}.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--count"]:
        print_counts()
    else:
        PASSING.write_text("".join(f"{name}\n" for name in sorted(passing(all_outcomes()))))
