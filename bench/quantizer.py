"""exint's quantizer beside ONNX Runtime's and NNCF. docs/quantizing.md has the method and the figures."""

import argparse
import contextlib
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import exint

from . import detections, quantizer_transformers
from . import quantizer_peers as peers
from .engines import Array, Feed
from .exports import Exports
from .quantizer_subjects import CALIBRATION_PHOTOS, NAMES, SEEN, TRANSFORMERS, Subject, digits, subject, views
from .workloads import Workloads, add_folder_options

TIMED_SAMPLES, TIMED_RUNS = 16, 9


def outputs(model: Path, feeds: list[Feed]) -> Array:
    """ONNX Runtime runs every file, with sums that do not saturate."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, feed)[0].ravel() for feed in feeds]).astype(np.float64)


def sqnr(right: Array, found: Array) -> float:
    return float(10 * np.log10(np.sum(right**2) / np.sum((found - right) ** 2)))


def check(model: Path, feed: Feed) -> None:
    onnx.checker.check_model(model, full_check=True)
    exint.InferenceSession(model).run(None, feed)


def peer_files(workloads: Workloads, name: str, s: Subject) -> dict[str, Path]:
    prepared = partial(workloads.file, f"{name}-prepared.onnx", partial(peers.prepare, s.model))

    def by_onnxruntime(path: Path) -> None:
        peers.by_onnxruntime(prepared(), path, s.seen)

    def by_nncf(path: Path) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            peers.by_nncf(prepared(), path, s.seen, name in TRANSFORMERS)

    return {
        "ONNX Runtime": workloads.file(f"{name}-by-onnxruntime.onnx", by_onnxruntime),
        "NNCF": workloads.file(f"{name}-by-nncf.onnx", by_nncf),
    }


def speedup(original: Path, quantized: Path, feed: Feed) -> float:
    """In exint, on one thread: the least processor time of each, run in turn."""
    sessions = [exint.InferenceSession(model, threads=1) for model in (original, quantized)]
    least = [np.inf, np.inf]
    for _ in range(TIMED_RUNS):
        for index, session in enumerate(sessions):
            start = time.thread_time()
            session.run(None, feed)
            least[index] = min(least[index], time.thread_time() - start)
    return least[0] / least[1]


def measure_quality(workloads: Workloads, exports: Exports, names: list[str], scratch: Path) -> None:
    print(
        "| Model | ONNX Runtime, dB | NNCF, dB | exint, dB | Gain, dB | Speed over float |\n|---|--:|--:|--:|--:|--:|"
    )
    gains, notes, own = [], [], scratch / "own.onnx"
    for name in names:
        s = subject(workloads, exports, name)
        exint.quantize(s.model, own, s.seen)
        check(own, s.unseen[0])
        right = outputs(s.model, s.unseen)
        found = {
            tool: outputs(path, s.unseen) for tool, path in (peer_files(workloads, name, s) | {"exint": own}).items()
        }
        figures = [sqnr(right, result) for result in found.values()]
        gains.append(figures[-1] - max(figures[:-1]))
        cells = (
            *(f"{figure:.1f}" for figure in figures),
            f"{gains[-1]:+.1f}",
            f"{speedup(s.model, own, s.unseen[0]):.2f}",
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if name == "yolox_nano":
            notes += [f"{name}, {tool}: {detections.agreement(right, result)}" for tool, result in found.items()]
    print(f"\nThe gain over the better peer is {np.mean(gains):+.1f} dB on average, and {min(gains):+.1f} dB at least.")
    print(*notes, sep="\n")


def measure_accuracy(workloads: Workloads, scratch: Path) -> None:
    model, (feeds, labels) = workloads.shared_models / "float/mnist-8.onnx", digits()
    exint.quantize(model, scratch / "own.onnx", feeds[:SEEN])
    for kind, path in ("float", model), ("quantized", scratch / "own.onnx"):
        session = exint.InferenceSession(path, threads=1)
        right = np.array([session.run(None, feed)[0].argmax() for feed in feeds[SEEN:]]) == labels[SEEN:]
        print(f"mnist-8, {kind}: {100 * right.mean():.2f}% of {len(right)} digits")


def measure_memory(workloads: Workloads, program: Path, scratch: Path) -> None:
    from PIL import Image

    folder = scratch / "samples"
    folder.mkdir()
    command: list[Any] = [program, "quantize", workloads.float_resnet("resnet50"), "-o", scratch / "own.onnx"]
    for count, view in enumerate(views(workloads, CALIBRATION_PHOTOS, 500, 224), 1):
        Image.fromarray(view).save(folder / f"{count}.ppm")
        if count not in (50, 500):
            continue
        # A child's peak starts at its parent's size, so a small Python stands between.
        code = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
        code += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        arguments = [*command, "--calibration", folder, "--normalize", "imagenet"]
        peak = int(subprocess.check_output([sys.executable, "-c", code, *arguments]))
        print(f"resnet50, {count} samples: {peak / 1024:.1f} MiB at most")


def measure_time(workloads: Workloads, exports: Exports, scratch: Path) -> None:
    """On few samples, as ONNX Runtime keeps every activation of every sample."""
    s = subject(workloads, exports, "resnet50")
    ways: dict[str, Callable[[], object]] = {
        "exint": partial(exint.quantize, s.model, scratch / "own.onnx", s.seen[:TIMED_SAMPLES]),
        "ONNX Runtime": partial(
            peers.by_onnxruntime, s.model, scratch / "peer.onnx", s.seen[:TIMED_SAMPLES], "Percentile"
        ),
    }
    for name, way in ways.items():
        start = time.perf_counter()
        way()
        print(f"resnet50, {TIMED_SAMPLES} samples, {name}: {time.perf_counter() - start:.1f} s", flush=True)


def main() -> None:
    parts = ["quality", "accuracy", "memory", "time", "transformers"]
    parser = argparse.ArgumentParser(prog="python -m bench.quantizer", description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--models", choices=NAMES, nargs="+", default=NAMES, help="for quality")
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    add_folder_options(parser)
    arguments = parser.parse_args()
    workloads = Workloads(arguments.workloads, arguments.shared / "models")
    exports = Exports(arguments.workloads, arguments.build)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "quality" in arguments.only:
            measure_quality(workloads, exports, arguments.models, scratch)
        if "accuracy" in arguments.only:
            measure_accuracy(workloads, scratch)
        if "memory" in arguments.only:
            measure_memory(workloads, arguments.build / "exint", scratch)
        if "time" in arguments.only:
            measure_time(workloads, exports, scratch)
    if "transformers" in arguments.only:
        quantizer_transformers.report(workloads, exports)


if __name__ == "__main__":
    main()
