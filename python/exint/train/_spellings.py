"""The names that AQT and FJFormer have for keywords, and Python's for the fields in the library's messages."""

import functools
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..errors import Error, WrongTypeError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def also_takes(
    **others: str | Callable[[Any], dict[str, Any]],
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Lets a function take further keywords. Each stands for one of its own, or for those that a function gives."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def translated(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
            for other, own in others.items():
                if other in options and isinstance(own, str):
                    if own in options:
                        raise WrongTypeError(f"{other} and {own} are the same argument; pass one of them")
                    options[own] = options.pop(other)
                elif other in options and callable(own):
                    options.update(own(options.pop(other)))
            return function(*arguments, **options)

        return translated

    return decorate


def call_library(function: Callable[..., None], *arguments: Any) -> None:
    """Two fields have other names in C."""
    try:
        function(*arguments)
    except Error as error:
        message = re.sub(r"(^|\.|, but )accumulator\b", r"\1dg_accumulator_dtype", str(error))
        raise type(error)(message.replace("shards (local_aqt)", "local_aqt")) from None
