"""Time, error and footprint, measured so that a noisy machine treats all engines alike."""

import math
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from . import engines
from .engines import Array, Case, Run

T = TypeVar("T")

TURN_SECONDS = 0.03


def _wait_for_idle_workers() -> None:
    """Workers spin for a while after a run, on cores that the next engine needs."""
    nap = 0.01  # a scheduler tick at least: another thread's time is counted no more often
    for _ in range(100):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 10:
            return


def _turn(run: Run, seconds: float, clock: Callable[[], float]) -> float:
    _wait_for_idle_workers()
    run()  # wakes the workers and fills the caches
    marks = [clock()]
    while marks[-1] - marks[0] < seconds:
        run()
        marks.append(clock())
    return float(np.median(np.diff(marks)))


def in_turn(
    runs: dict[str, Run], rounds: int, turn: float = TURN_SECONDS, clock: Callable[[], float] = time.perf_counter
) -> dict[str, list[float]]:
    """Each run's median seconds in each round. The order shifts from round to round."""
    names = list(runs)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for start in range(rounds):
        for offset in range(len(names)):
            name = names[(start + offset) % len(names)]
            seconds[name].append(_turn(runs[name], turn, clock))
    return seconds


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def decibels(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The worst output's signal over its error; infinite if all are equal."""
    worst = math.inf
    for output, reference in zip(outputs, references, strict=True):
        signal = reference.astype(np.float64)
        noise = np.square(output.reshape(signal.shape) - signal).sum()
        if noise != 0:
            worst = min(worst, 10 * math.log10(np.square(signal).sum() / noise) if np.isfinite(noise) else -math.inf)
    return worst


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def footprint(spec: str, case: Case, threads: int) -> tuple[float, int]:
    """Seconds from the file to the first result, and the peak of resident memory above that after the import."""
    engines.version(spec)
    before = _status_bytes("VmRSS")
    start = time.perf_counter()
    run = engines.load(spec, case, threads)
    run()
    return time.perf_counter() - start, _status_bytes("VmHWM") - before
