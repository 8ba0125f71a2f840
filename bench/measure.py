"""Time, error and footprint, measured so that a noisy machine treats all engines alike."""

import math
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from . import engines
from .engines import Array, Case, Feed, Infer, Run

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


def _take_turns(names: Sequence[str], rounds: int, turn: Callable[[str, int], float]) -> dict[str, list[float]]:
    """The order shifts from round to round."""
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for start in range(rounds):
        for offset in range(len(names)):
            name = names[(start + offset) % len(names)]
            seconds[name].append(turn(name, start))
    return seconds


def in_turn(
    runs: dict[str, Run], rounds: int, turn: float = TURN_SECONDS, clock: Callable[[], float] = time.perf_counter
) -> dict[str, list[float]]:
    """Each run's median seconds in each round."""
    return _take_turns(list(runs), rounds, lambda name, _: _turn(runs[name], turn, clock))


def _seconds(infer: Infer, feed: Feed) -> float:
    start = time.perf_counter()
    infer(feed)
    return time.perf_counter() - start


def on_traffic(sessions: Mapping[str, Infer], rounds: Sequence[Sequence[Feed]]) -> dict[str, list[float]]:
    """Each session's mean seconds for a call in each round. It sees each feed once."""

    def turn(name: str, index: int) -> float:
        _wait_for_idle_workers()
        return statistics.fmean(_seconds(sessions[name], feed) for feed in rounds[index])

    return _take_turns(list(sessions), len(rounds), turn)


def new_over_seen(infer: Infer, rounds: Sequence[Sequence[Feed]]) -> float:
    """The time of a call on a length that is new to the session, over that of the same call straight afterwards."""
    pairs = np.array([[(_seconds(infer, feed), _seconds(infer, feed)) for feed in feeds] for feeds in rounds])
    new, seen = pairs.sum(axis=1).T
    return median_ratio(new, seen)


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def decibels(outputs: Sequence[Array], references: Sequence[Array]) -> float:
    """The worst output's signal over its error; infinite if all are equal."""
    worst = math.inf
    for output, reference in zip(outputs, references, strict=True):
        if output.size != reference.size:
            return -math.inf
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


def peak_bytes(spec: str, model: Path, feeds: Sequence[Feed], threads: int) -> int:
    """The peak of resident memory over those calls, above that after the import."""
    engines.version(spec)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of receiving the feeds
    before = _status_bytes("VmRSS")
    session = engines.open_session(spec, model, threads)
    for feed in feeds:
        session.run(None, feed)
    return _status_bytes("VmHWM") - before
