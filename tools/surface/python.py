"""The Python package, read from its source, so that no framework need be installed."""

from collections.abc import Iterator
from pathlib import Path

import griffe

from . import Facts

Member = griffe.Object | griffe.Alias
_CALLED_BY_SYNTAX = ("__init__", "__call__")


def _parameters(key: str, function: griffe.Function, is_method: bool) -> Iterator[tuple[str, str]]:
    for position, parameter in enumerate(
        list(function.parameters)[is_method and "staticmethod" not in function.labels :]
    ):
        kind = parameter.kind.value if parameter.kind else ""
        if kind.startswith("variadic"):
            yield f"{key}({'*' if kind.endswith('positional') else '**'})", "any number"
            continue
        place = f"{kind}, position {position}" if "positional" in kind else kind
        default = "required" if parameter.default is None else f"default {parameter.default}"
        yield f"{key}({parameter.name})", f"{place}, {default}"


def _is_public(name: str, member: Member, owner: griffe.Object) -> bool:
    if member.is_alias or not member.is_module:
        if isinstance(owner, griffe.Module) and owner.exports is not None:
            return name in owner.exports or name == "__version__"
        if member.is_alias and not member.inherited:
            return False
    return not name.startswith("_") or name in _CALLED_BY_SYNTAX


def _describe(key: str, member: Member, owner: griffe.Object | None = None) -> Iterator[tuple[str, str]]:
    thing = member.final_target if isinstance(member, griffe.Alias) else member
    yield key, thing.kind.value
    if isinstance(thing, griffe.Function):
        yield from _parameters(key, thing, isinstance(owner, griffe.Class))
    if (
        isinstance(thing, griffe.Attribute)
        and isinstance(owner, griffe.Class)
        and "Enum" in str(list(map(str, owner.bases)))
    ):
        yield f"{key} value", str(thing.value)
    if isinstance(thing, griffe.Class):
        for base in (str(base).partition("[")[0].rpartition(".")[2] for base in thing.bases):
            if not base.startswith("_"):
                yield f"{key} base {base}", "class"
    if isinstance(thing, griffe.Module | griffe.Class):
        for name, inner in thing.all_members.items():
            if _is_public(name, inner, thing):
                yield from _describe(f"{key}.{name}", inner, thing)


def facts(folder: Path) -> Facts:
    extensions = griffe.load_extensions("unpack_typeddict")
    package = griffe.load("exint", search_paths=[folder], extensions=extensions, allow_inspection=False)
    return dict(_describe("python exint", package))
