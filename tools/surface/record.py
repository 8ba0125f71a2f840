"""The file of facts, and which differences from it would break a user's code."""

import re
from collections.abc import Iterator
from pathlib import Path

from . import Facts

HEADING = "# What exint has made public. `make surface` checks it, and `make record-surface` adds to it.\n"


def read(path: Path) -> Facts:
    pairs = (line.partition(": ") for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return {key: value for key, _, value in pairs}


def write(path: Path, facts: Facts) -> None:
    path.write_text(HEADING + "".join(f"{key}: {facts[key]}\n" for key in sorted(facts)))


def _least_bytes(value: str) -> int | None:
    found = re.fullmatch(r"at least (\d+) bytes", value)
    return int(found[1]) if found else None


def _has_grown(old: str, new: str) -> bool:
    return (least := _least_bytes(old)) is not None and (_least_bytes(new) or 0) > least


def _harm_of_adding(key: str, value: str, then: Facts) -> str | None:
    if key.startswith("c struct ") and "." in key and (size := then.get(key.partition(".")[0])):
        least = _least_bytes(size)
        if least is None:
            return "is new in a struct that cannot grow"
        if int(value.rpartition(" at ")[2]) < least:
            return "lies within the old struct, where old callers leave garbage; put it after the padding"
    if key.endswith(")") and key.partition("(")[0] in then and value.endswith("required"):
        return "is a new parameter without a default"
    return None


def breaks(then: Facts, now: Facts) -> Iterator[str]:
    for key, old in then.items():
        if key not in now:
            yield f"{key} is gone"
        elif now[key] != old and not _has_grown(old, now[key]):
            yield f"{key} was `{old}`, and is `{now[key]}`"
    for key, value in now.items():
        if key not in then and (harm := _harm_of_adding(key, value, then)):
            yield f"{key} {harm}"
