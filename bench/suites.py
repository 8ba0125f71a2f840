"""What is compared. A suite makes one table, and yields each row as it is measured."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import cast
from unittest import mock

import numpy as np
import onnx

from . import engines, measure
from .applications import APPLICATIONS
from .engines import Array, Case, Run
from .generation import generation, perplexity, transcription
from .report import Row
from .workloads import LAYERS, NETWORKS, UNTRAINED, Workloads

LAYERS_3X3 = [name for name in LAYERS if name.startswith("3x3")]


@dataclass(frozen=True)
class Settings:
    workloads: Workloads
    build: Path
    only: Sequence[str]
    engines: Sequence[str]  # ratios are speeds of the first
    threads: Sequence[int]
    batches: Sequence[int]
    rounds: int

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.only)]

    def capped(self, isa: str) -> "Settings":
        engines.cap_instruction_set(isa)
        return replace(self, engines=[spec for spec in self.engines if engines.engine_of(spec).can_be_capped])


def _compare(settings: Settings, case: Case, **labels: int | str) -> Iterator[Row]:
    reference = engines.reference_outputs(onnx.load(case.model), case.x, **case.others)
    work = engines.multiply_adds(case)
    first = settings.engines[0]
    for threads in settings.threads:
        runs = dict(_load_all(settings.engines, case, threads))
        errors = {spec: measure.decibels(run(), reference) for spec, run in runs.items()}
        seconds = measure.in_turn(runs, settings.rounds)
        ratios = {spec: measure.median_ratio(seconds[spec], seconds[first]) for spec in runs}
        rivals = [ratios[spec] for spec in runs if spec != first and engines.engine_of(spec).is_rival]
        row: Row = {"workload": case.name, **labels, "threads": threads}
        row |= {
            f"{spec} ms": 1e3 * statistics.median(seconds[spec]) if spec in runs else None for spec in settings.engines
        }
        row |= {f"x {spec}": ratios.get(spec) for spec in settings.engines[1:]}
        row |= {"x best": min(rivals, default=None), "GMAC/s": work / statistics.median(seconds[first]) / 1e9}
        yield row | {f"{spec} dB": errors.get(spec) for spec in settings.engines}


def _load_all(specs: Sequence[str], case: Case, threads: int) -> Iterator[tuple[str, Run]]:
    """Leaves out a peer that refuses the file. OpenVINO crashes on some, so it first tries in a process of its own."""
    for spec in specs:
        try:
            if engines.engine_of(spec).package == "openvino":
                measure.in_fresh_process(measure.footprint, spec, replace(case, traffic=()), threads)
            yield spec, engines.load(spec, case, threads)
        except Exception as error:
            if spec == specs[0] or engines.engine_of(spec).package == "exint":
                raise
            cause = " ".join(str(error).split())[-160:]  # both peers end with it
            print(f"{spec} cannot load {case.name}: ...{cause}", file=sys.stderr)


def networks(settings: Settings) -> Iterator[Row]:
    """Whole networks, on a photo or a text"""
    for name in settings.chosen(NETWORKS):
        yield from _compare(settings, settings.workloads.network(name))


def _application(settings: Settings, specs: Sequence[str], name: str, threads: int) -> Row:
    application = APPLICATIONS[name]
    model, rounds = application.model(settings.workloads), application.rounds(settings.workloads, settings.rounds)
    sample = rounds[0][-1]
    reference = engines.onnxruntime_session(model, threads, exact=True, optimize=False).run(None, sample)
    sessions = {spec: partial(engines.open_session(spec, model, threads).run, None) for spec in specs}
    errors = {spec: measure.decibels(list(map(infer, rounds[0]))[-1], reference) for spec, infer in sessions.items()}
    seconds = measure.on_traffic(sessions, rounds[1:])

    row: Row = {"workload": name, "threads": threads}
    row |= {f"{spec} ms": 1e3 * statistics.median(seconds[spec]) for spec in specs}
    row |= {f"x {spec}": measure.median_ratio(seconds[spec], seconds[specs[0]]) for spec in specs[1:]}
    row |= {f"{spec} dB": errors[spec] for spec in specs}
    early = [feed for feeds in rounds[: 1 + len(rounds) // 3] for feed in feeds]
    for spec in specs:
        row[f"{spec} MB"] = measure.in_fresh_process(measure.peak_bytes, spec, model, early, threads) / 1e6
    row["new / seen"] = None
    if application.times_new_lengths:
        session = engines.open_session(specs[0], model, threads)
        row["new / seen"] = measure.new_over_seen(partial(session.run, None), rounds)
    return row


def applications(settings: Settings) -> Iterator[Row]:
    """Applications' models, on traffic in which no length repeats"""
    specs = [spec for spec in settings.engines if spec.split(":")[0] in ("exint", "ort")]
    for threads in settings.threads if specs else ():
        rows = []
        for name in settings.chosen(APPLICATIONS):
            rows.append(_application(settings, specs, name, threads))
            yield rows[-1]
        if len(rows) > 1:
            ratios = {f"x {spec}": [cast(float, row[f"x {spec}"]) for row in rows] for spec in specs[1:]}
            means = {column: statistics.geometric_mean(values) for column, values in ratios.items()}
            yield {**dict.fromkeys(rows[0]), "workload": "geometric mean", "threads": threads, **means}


def _with_means(settings: Settings, cases: Iterable[Case]) -> Iterator[Row]:
    rows: list[Row] = []
    for case in cases:
        for row in _compare(settings, case):
            rows.append(row)
            yield row
    for threads in settings.threads:
        ratios = [cast(float, row["x best"]) for row in rows if row["threads"] == threads and row["x best"]]
        if len(ratios) > 1:
            mean = statistics.geometric_mean(ratios)
            yield {**dict.fromkeys(rows[0]), "workload": "geometric mean", "threads": threads, "x best": mean}


def untrained(settings: Settings) -> Iterator[Row]:
    """Other architectures in int8, with random weights"""
    cases = (settings.workloads.untrained(name, quantized=True) for name in settings.chosen(UNTRAINED))
    yield from _with_means(settings, cases)


def untrained_floats(settings: Settings) -> Iterator[Row]:
    """Those architectures before they are quantized, with every engine held to float32"""
    cases = (settings.workloads.untrained(name, quantized=False) for name in settings.chosen(UNTRAINED))
    yield from _with_means(settings, (replace(case, keeps_float32=True) for case in cases))


def floats(settings: Settings) -> Iterator[Row]:
    """ResNet-18 before it is quantized, with every engine held to float32"""
    for name in settings.chosen(["resnet18"]):
        yield from _compare(settings, replace(settings.workloads.float_network(name), keeps_float32=True))


def yolox(settings: Settings) -> Iterator[Row]:
    """Each engine's speed on NNCF's YOLOX-Nano over that on the float model, in float32"""
    for _ in settings.chosen(["yolox"]):
        cases = [replace(settings.workloads.yolox(quantized=is_so), keeps_float32=not is_so) for is_so in (False, True)]
        for threads in settings.threads:
            for spec in settings.engines:
                runs = {case.name: engines.load(spec, case, threads) for case in cases}
                floats, codes = measure.in_turn(runs, settings.rounds).values()
                row: Row = {"engine": spec, "threads": threads, "float ms": 1e3 * statistics.median(floats)}
                yield row | {
                    "NNCF's ms": 1e3 * statistics.median(codes),
                    "x float": measure.median_ratio(floats, codes),
                }


def layers(settings: Settings) -> Iterator[Row]:
    """3x3 layers of ResNet-18, on its own activations"""
    for name in settings.chosen(LAYERS_3X3):
        for batch in settings.batches:
            yield from _compare(settings, settings.workloads.layer(name, batch), batch=batch)


def random(settings: Settings) -> Iterator[Row]:
    """Layers on real activations, and on random bytes, the worst case"""
    one_thread_count = replace(settings, threads=settings.threads[:1])
    for name in settings.chosen(LAYERS):
        real = settings.workloads.layer(name)
        noise = replace(real, x=np.random.default_rng(0).integers(0, 256, real.x.shape, np.uint8))
        yield from _compare(one_thread_count, real, data="real")
        yield from _compare(one_thread_count, noise, data="random")


def _at_avx2(suite: Callable[[Settings], Iterator[Row]], settings: Settings) -> list[Row]:
    import exint

    return list(suite(settings.capped("avx2"))) if "avx2" in exint.available_isas() else []


def avx2(settings: Settings) -> Iterator[Row]:
    """Whole networks, with exint and OpenVINO capped at AVX2 (ONNX Runtime has no cap)"""
    yield from measure.in_fresh_process(_at_avx2, networks, settings)


def plain(settings: Settings) -> Iterator[Row]:
    """Random bytes without VNNI: the default algorithm against exint's own plain exact kernels, on one thread"""
    import exint

    rng = np.random.default_rng(0)
    for isa in exint.available_isas()[1:]:
        for side, kernel, stride, inputs, outputs in (56, 1, 1, 64, 256), (28, 1, 1, 512, 128), (56, 3, 2, 64, 128):
            x = rng.integers(0, 256, (1, side, side, inputs), np.uint8)
            w = rng.integers(-127, 128, (outputs, kernel, kernel, inputs), np.int8)
            with mock.patch.dict(os.environ, EXINT_ISA=isa):
                layers = {
                    "default": exint.Conv2d(w, stride, kernel // 2, scale=1e-4, threads=1),
                    "plain": exint.Conv2d(w, stride, kernel // 2, scale=1e-4, threads=1, algorithm="direct"),
                }
            if "split" not in layers["default"].algorithms:  # the default is then the plain kernel itself
                continue
            seconds = measure.in_turn({name: _on(layer, x) for name, layer in layers.items()}, settings.rounds)
            row: Row = {"instruction set": isa, "layer": f"{kernel}x{kernel}-{side}x{side}x{inputs}"}
            row |= {f"{name} ms": 1e3 * statistics.median(times) for name, times in seconds.items()}
            yield row | {"default / plain": measure.median_ratio(seconds["default"], seconds["plain"])}


def _on(layer: Callable[[Array], Array], x: Array) -> Run:
    return lambda: [layer(x)]


def _scale(settings: Settings, cases: Sequence[Case]) -> Iterator[Row]:
    by_shape = {"x".join(map(str, case.x.shape)): case for case in cases}
    work = {shape: engines.multiply_adds(case) for shape, case in by_shape.items()}
    base = next(iter(by_shape))
    for threads in settings.threads:
        runs = {shape: engines.load(settings.engines[0], case, threads) for shape, case in by_shape.items()}
        seconds = measure.in_turn(runs, settings.rounds)
        for shape, case in by_shape.items():
            more_time, more_work = measure.median_ratio(seconds[shape], seconds[base]), work[shape] / work[base]
            row: Row = {"workload": case.name, "input": shape, "threads": threads}
            row["ms"] = 1e3 * statistics.median(seconds[shape])
            yield row | {"x work": more_work, "x time": more_time, "time / work": more_time / more_work}


def scaling(settings: Settings) -> Iterator[Row]:
    """Time against work, with the batch and at ten times the pixels"""
    workloads = settings.workloads
    for name in settings.chosen(["resnet18"]):
        batches = [workloads.network(name, batch) for batch in settings.batches]
        yield from _scale(settings, [*batches, workloads.any_size(name, 640, 784)])
    for name in settings.chosen(LAYERS_3X3):
        batches = [workloads.layer(name, batch) for batch in settings.batches]
        large = replace(batches[0], x=np.tile(batches[0].x[:1], (1, 2, 5, 1)))
        yield from _scale(settings, [*batches, large])


def tuning(settings: Settings) -> Iterator[Row]:
    """What `exint tune` gains, on the input that it was given"""
    import exint

    cases = [settings.workloads.network(name) for name in settings.chosen(["resnet18", "resnet50", "ssd"])]
    cases += [settings.workloads.untrained(name, quantized=True) for name in settings.chosen(UNTRAINED)]
    for case, count in itertools.product(cases, settings.threads):
        sessions = {"untuned": exint.InferenceSession(case.model, threads=count)}
        feed = {sessions["untuned"].get_inputs()[0].name: case.x}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "tuning")
            exint.InferenceSession(case.model, threads=count).tune(path, feed)
            sessions["tuned"] = exint.InferenceSession(case.model, threads=count, tuning=path)
            row: Row = {"workload": case.name, "threads": count, "changed": path.read_text().count("\nlayer ")}
        runs: dict[str, Run] = {name: partial(session.run, None, feed) for name, session in sessions.items()}
        seconds = measure.in_turn(runs, settings.rounds)
        row |= {f"{name} ms": 1e3 * statistics.median(times) for name, times in seconds.items()}
        yield row | {"x untuned": measure.median_ratio(seconds["untuned"], seconds["tuned"])}


def threads(settings: Settings) -> Iterator[Row]:
    """Each engine's speed on two threads over that on one"""
    for name in settings.chosen(["resnet18", "resnet50"]):
        case = settings.workloads.network(name)
        row: Row = {"workload": name}
        for spec in settings.engines:
            seconds = measure.in_turn({str(n): engines.load(spec, case, n) for n in (1, 2)}, 2 * settings.rounds)
            row[f"x {spec}"] = measure.median_ratio(seconds["1"], seconds["2"])
        yield row


def load(settings: Settings) -> Iterator[Row]:
    """From the file to the first result, and peak memory, each in a fresh process"""
    threads = settings.threads[0]
    for name in settings.chosen(NETWORKS):
        case = settings.workloads.network(name)
        samples: dict[str, list[tuple[float, int]]] = {
            spec: [] for spec, _ in _load_all(settings.engines, case, threads)
        }
        for _ in range(max(settings.rounds // 3, 1)):
            for spec, found in samples.items():
                found.append(measure.in_fresh_process(measure.footprint, spec, case, threads))
        medians = {spec: np.median(found, axis=0) for spec, found in samples.items()}
        row: Row = {"workload": name, "file MB": case.model.stat().st_size / 1e6}
        for column, unit, factor in ((0, "ms", 1e3), (1, "MB", 1e-6)):
            for spec in settings.engines:
                row[f"{spec} {unit}"] = float(medians[spec][column]) * factor if spec in medians else None
        yield row


def size(settings: Settings) -> Iterator[Row]:
    """Stripped shared libraries"""
    import onnxruntime

    libraries = [settings.build / "libexint.so", *Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")]
    with tempfile.TemporaryDirectory() as folder:
        for library in libraries:
            stripped = Path(folder, library.name)
            subprocess.run(["strip", "-o", stripped, library], check=True)
            yield {"library": library.name, "MB": stripped.stat().st_size / 1e6}


def peak(settings: Settings) -> Iterator[Row]:
    """Instruction peaks of one core"""
    output = subprocess.run([settings.build / "peak"], check=True, capture_output=True, text=True).stdout
    for line in output.splitlines():
        isa, instructions, rate = line.split("\t")
        yield {"instruction set": isa, "instructions": instructions, "GMAC/s": float(rate)}


SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        peak,
        applications,
        generation,
        perplexity,
        transcription,
        networks,
        untrained,
        untrained_floats,
        floats,
        yolox,
        layers,
        avx2,
        random,
        plain,
        tuning,
        threads,
        scaling,
        load,
        size,
    )
}
