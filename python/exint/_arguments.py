"""Checks of the arguments that several classes take."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

from .errors import InvalidError, WrongTypeError


def choice(value: object, what: str, choices: Sequence[str]) -> int:
    """The position of `value` among `choices`, which are in the order of a C enum."""
    if not isinstance(value, str) or value not in choices:
        raise InvalidError(f"{what} is {value!r}; expected {' or '.join(map(repr, choices))}")
    return choices.index(value)


def integer(value: Any, what: str, low: int = -(2**31), high: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise WrongTypeError(f"{what} is {value!r}; expected an integer") from None
    if not low <= number <= high:
        raise InvalidError(f"{what} is {number}; expected {low} to {high}")
    return number


def items(value: object, what: str) -> list[Any]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise WrongTypeError(f"{what} is {value!r}; expected a list")
    return list(value)


def c_name(name: object, what: str) -> bytes:
    """The name of a value in a model, as the file has it."""
    if not isinstance(name, str):
        raise WrongTypeError(f"{what} is {name!r}; expected a string")
    try:
        if "\0" not in name:
            return name.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        pass
    raise InvalidError(f"{what} is {name!r}, which no model can contain")


def c_path(path: object, what: str) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise WrongTypeError(f"{what} is a {type(path).__name__}; expected a path")
    encoded = os.fsencode(path)
    if b"\0" in encoded or not encoded:
        raise InvalidError(f"{what} {path!r} is empty or holds a null character")
    return encoded
