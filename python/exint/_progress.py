"""Progress of `quantize` and `compare`: a bar on standard error, or calls of the user's function."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import WrongTypeError

Reporter = Callable[[str, int, int], object]  # a stage, what is done, and the total, or 0 if that is unknown
Progress = bool | Reporter | None

_WIDTH = 30
_REDRAW_SECONDS = 0.1


class _Bar:
    def __init__(self) -> None:
        self._stage, self._start, self._drawn_at, self._length = "", 0.0, 0.0, 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if (self._stage, stage) == ("searching", "rounding weights"):  # a part of each step of the search
            return
        if stage != self._stage or done == 0:
            self._start = now
        elif now - self._drawn_at < _REDRAW_SECONDS:
            return
        self._stage, self._drawn_at = stage, now
        if not total:
            self._draw(f"{stage}: {done}")
            return
        part = min(done / total, 1)
        left = f", {(now - self._start) * (1 - part) / part:.0f} s left" if done else ""
        self._draw(f"{stage} [{'#' * int(part * _WIDTH):{_WIDTH}}] {part:4.0%}{left}")

    def wipe(self) -> None:
        if self._length:
            self._draw("", end="\r")

    def _draw(self, line: str, end: str = "") -> None:
        """Spaces cover the last line, as notebooks do not know the escape code for that."""
        print(f"\r{line:{self._length}}", end=end, file=sys.stderr, flush=True)
        self._length = len(line)


@contextmanager
def reporting(progress: Progress) -> Iterator[Reporter | None]:
    """None asks for a bar if standard error is a terminal or a notebook's."""
    if progress is None:
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        progress = is_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if callable(progress):
        yield progress
    elif not isinstance(progress, bool):
        raise WrongTypeError(f"progress is {progress!r}; expected True, False, None or a function")
    elif progress:
        bar = _Bar()
        try:
            yield bar
        finally:
            bar.wipe()
    else:
        yield None
