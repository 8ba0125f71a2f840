"""Every operator alone, beside ONNX Runtime: `python -m bench.sweep --help`."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import exint

from . import engines, measure
from .engines import Array, Run
from .report import Row, table
from .sweep_cases import Case, Random, all_cases

OPERATORS = Path(__file__).parents[1] / "src/graph/operators.def"
MOST_RATIO = 1.5
PEER_OPSET = 21  # of a case's `peer`
TURN_SECONDS = 0.008


def _nodes(text: str) -> Sequence[onnx.NodeProto]:
    return list(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node)


def name_of(case: Case) -> str:
    """The last operator that is not a QuantizeLinear after it, the inputs that are fed, and the note."""
    *others, last = (node.op_type for node in _nodes(case.nodes))
    operator = others[-1] if others and last == "QuantizeLinear" else last
    fed = ", ".join(str(tensor) for tensor in case.tensors.values() if isinstance(tensor, Random) and tensor.is_fed)
    return f"{operator} {fed}" + f"; {case.note}" * bool(case.note)


def operators_without_a_case() -> list[str]:
    lines = re.findall(r'^OP\(\w+, "(\w+)"(.*)', OPERATORS.read_text(), re.MULTILINE)
    known = {("com.microsoft." * ("MICROSOFT_ONLY" in rest) + name) for name, rest in lines if "INTERNAL" not in rest}
    nodes = (node for case in all_cases() for node in _nodes(case.nodes))
    return sorted(known - {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes})


def _arrays(case: Case) -> tuple[dict[str, Array], dict[str, Array]]:
    """What is fed, and the constants. Python's floats become float32."""
    rng = np.random.default_rng(0)
    feed: dict[str, Array] = {}
    constants: dict[str, Array] = {}
    for name, tensor in case.tensors.items():
        if isinstance(tensor, Random):
            (feed if tensor.is_fed else constants)[name] = tensor.draw(rng)
        else:
            array = np.asarray(tensor)
            constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
    return feed, constants


def _model(text: str, opset: int, feed: dict[str, Array], constants: dict[str, Array]) -> bytes:
    nodes = _nodes(text)
    graph = helper.make_graph(
        nodes,
        "sweep",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()],
        [onnx.ValueInfoProto(name=name) for name in nodes[-1].output],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def runs_of(case: Case, threads: int) -> dict[str, Run]:
    feed, constants = _arrays(case)
    model = _model(case.nodes, case.opset, feed, constants)
    ours = exint.InferenceSession(model, threads=threads)
    theirs = engines.onnxruntime_session(
        _model(case.peer, PEER_OPSET, feed, constants) if case.peer else model, threads
    )
    return {"exint": lambda: ours.run(None, feed), "ort": lambda: theirs.run(None, feed)}


def agree(case: Case, runs: dict[str, Run]) -> bool:
    ours, theirs = runs["exint"](), runs["ort"]()
    if [(y.dtype, y.shape) for y in ours] != [(y.dtype, y.shape) for y in theirs]:
        return False
    return case.decibels is None or measure.decibels(ours, theirs) >= case.decibels


def _rows(
    cases: dict[str, Case], options: argparse.Namespace, ratios: dict[str, float], wrong: list[str]
) -> Iterator[Row]:
    clock = time.process_time if options.cpu_time else time.perf_counter
    width = max(map(len, cases))
    for name, case in cases.items():
        runs = runs_of(case, options.threads)
        if not agree(case, runs):
            wrong.append(name)
        seconds = measure.in_turn(runs, options.rounds, TURN_SECONDS, clock)
        ratios[name] = measure.median_ratio(seconds["exint"], seconds["ort"])
        times = {f"{engine} us": 1e6 * statistics.median(each) for engine, each in seconds.items()}
        yield {"case": name.ljust(width), **times, "exint / ort": ratios[name]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description="Every operator beside ONNX Runtime.")
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match this expression")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a machine that is busy")
    options = parser.parse_args()
    cases = {name: case for case in all_cases() if re.search(options.pattern, name := name_of(case))}
    if not cases:
        parser.error(f"no case matches {options.pattern}")
    ratios: dict[str, float] = {}
    wrong: list[str] = []
    for line in table(f"Operators, on {options.threads} thread(s)", _rows(cases, options, ratios, wrong)):
        print(line, flush=True)
    slow = sum(ratio > MOST_RATIO for ratio in ratios.values())
    print("\nThe worst ratios of exint's time to ONNX Runtime's:")
    for name in sorted(ratios, key=ratios.__getitem__)[-max(slow, 10) :]:
        print(f"{ratios[name]:6.2f}  {name}")
    mean = statistics.geometric_mean(ratios.values())
    print(f"{slow} of {len(ratios)} cases are above {MOST_RATIO}. The geometric mean is {mean:.2f}.")
    faults = [f"the engines disagree on {name}" for name in wrong]
    faults += [f"{name} has no case in bench/sweep_cases.py" for name in operators_without_a_case()]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
