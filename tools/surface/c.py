"""The C API: clang reads the headers, and a program built from them prints the numbers."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Facts

Node = dict[str, Any]
Fact = tuple[str, str, str]  # a key, its value as printf's format, and the number that it prints


def _output(*command: str | Path, source: str | None = None) -> str:
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def _type(node: Node) -> str:
    return re.sub(r"\b_Bool\b", "bool", node["type"]["qualType"])  # versions of clang differ


def _inner(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def _struct(name: str, fields: list[Node], functions: Facts) -> Iterator[Fact]:
    """A struct may grow if it begins with its size, or if only the library ever makes one."""
    is_returned = any(signature.startswith(f"const {name} *(") for signature in functions.values())
    is_taken = any(re.search(rf"\(.*\b{name}\b", signature) for signature in functions.values())
    may_grow = fields[0]["name"] == "size" or (is_returned and not is_taken)
    yield f"c struct {name}", "at least %ld bytes" if may_grow else "%ld bytes", f"sizeof({name})"
    for field in fields:
        yield f"c struct {name}.{field['name']}", f"{_type(field)} at %ld", f"offsetof({name}, {field['name']})"


def _types(unit: Node, functions: Facts) -> Iterator[Fact]:
    for enum in _inner(unit, "EnumDecl"):
        for constant in _inner(enum, "EnumConstantDecl"):
            yield f"c constant {constant['name']}", "%ld", constant["name"]
    fields_of = {record["id"]: _inner(record, "FieldDecl") for record in _inner(unit, "RecordDecl")}
    for typedef in _inner(unit, "TypedefDecl"):
        name = typedef["name"]
        if not name.startswith("exint_"):
            continue
        if fields := fields_of.get(typedef["inner"][0].get("ownedTagDecl", {}).get("id")):
            yield from _struct(name, fields, functions)
        else:
            yield f"c type {name}", _type(typedef), "0"


def _evaluate(include: Path, facts: list[Fact]) -> Facts:
    prints = "".join(f'printf("{value}\\n", (long)({number}));\n' for _, value, number in facts)
    source = f"#include <exint/exint.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}"
    with tempfile.TemporaryDirectory() as folder:
        _output("clang", "-w", f"-I{include}", "-xc", "-", "-o", f"{folder}/print", source=source)
        return dict(zip((key for key, _, _ in facts), _output(f"{folder}/print").splitlines(), strict=True))


def facts(include: Path, library: Path) -> Facts:
    header = include / "exint/exint.h"
    unit = json.loads(_output("clang", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", header))
    functions = {node["name"]: _type(node) for node in _inner(unit, "FunctionDecl")}
    exported = set(_output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())
    if odd := exported ^ set(functions):
        raise SystemExit(f"declared in exint.h or exported, but not both: {', '.join(sorted(odd))}")
    macros = re.findall(r"^#define (EXINT_\w+)\b(.*\S)", _output("clang", "-xc", "-E", "-dM", header), re.MULTILINE)
    return (
        {f"c function {name}": signature for name, signature in functions.items()}
        | {
            f"c macro {name}": "any" if name in ("EXINT_API", "EXINT_VERSION") else text.strip()
            for name, text in macros
        }
        | {f"c header {path.name}": "present" for path in header.parent.glob("*.h")}
        | _evaluate(include, list(_types(unit, functions)))
    )
