"""Calls that can be terminated, and calls in the background."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from .errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Result = TypeVar("_Result")


def call_with(run_options: object, function: Callable[..., _Result], *arguments: object) -> _Result:
    """Returns function(*arguments), unless `run_options.terminate` is set before or during the library's work."""
    if not hasattr(run_options, "terminate"):
        return function(*arguments)
    if run_options.terminate:
        raise Error("cancelled, as run_options.terminate is set")
    return _native.call_watching(run_options, function, arguments)


@functools.cache
def _executor(_process: int) -> "Executor":
    """One for each process, as threads do not survive a fork. Each thread costs a model the memory of one more run."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), "exint")


def call_in_background(
    run: Callable[[], list[Any]], callback: Callable[[list[Any], Any, str], object], user_data: object
) -> None:
    def work() -> None:
        try:
            outputs, message = run(), ""
        except Exception as error:
            outputs, message = [], str(error) or type(error).__name__
        callback(outputs, user_data, message)

    _executor(os.getpid()).submit(work).add_done_callback(lambda done: done.result())  # logs what `callback` raised
