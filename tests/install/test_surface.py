"""The check of the public surface must see each kind of break. It is tried on small APIs, before and after an edit."""

import subprocess

import pytest

from tools.surface import c, cli, python, record

HEADER = """#include <stddef.h>
#define EXINT_MOST 4
typedef enum { EXINT_A, EXINT_B } exint_kind;
typedef struct { size_t size; int threads; } exint_options;
typedef struct { char message[4]; } exint_error;
int exint_go(const exint_options *options, exint_error *error) { return 0; }
"""

PACKAGE = """from ._inner import Session
__all__ = ["Session", "load"]
def load(path, strict=False, *, threads=None): ...
def _helper(x): ...
#
import a_framework_that_is_absent
class _Base:
    def run(self, feed): ...
class Session(_Base, dict):
    def __init__(self, model): ...
"""

HELP = """echo "usage: exint run MODEL [options]"
[ "$1" = --help ] && echo "  run       runs" && exit
echo "  -o, --output DIR    where"
echo "  --math exact|fast   how"
echo "  --json              as JSON"
"""


def c_facts(text, folder):
    (folder / "exint").mkdir()
    (folder / "exint/exint.h").write_text(text)
    subprocess.run(["cc", "-shared", "-xc", folder / "exint/exint.h", "-o", folder / "library"], check=True)
    return c.facts(folder, folder / "library")


def python_facts(text, folder):
    (folder / "exint").mkdir()
    for name, part in zip(["__init__.py", "_inner.py"], text.split("#\n"), strict=True):
        (folder / "exint" / name).write_text(part)
    return python.facts(folder)


def cli_facts(text, folder):
    (folder / "exint").write_text(f"#!/bin/sh\n{text}")
    (folder / "exint").chmod(0o700)
    return cli.facts(folder / "exint")


FRONTS = {"c": (c_facts, HEADER), "python": (python_facts, PACKAGE), "cli": (cli_facts, HELP)}


@pytest.mark.parametrize(
    ("front", "old", "new", "complaint"),
    [
        ("c", "exint_go", "exint_start", "function exint_go is gone"),
        ("c", "int exint_go", "long exint_go", "function exint_go was"),
        ("c", "MOST 4", "MOST 3", "EXINT_MOST was `4`"),
        ("c", "EXINT_A,", "EXINT_A, EXINT_C,", "EXINT_B was `1`, and is `2`"),
        ("c", "int threads", "long first; int threads", "threads was `int at 8`, and is `int at 16`"),
        ("c", "int threads;", "int threads, more;", "more lies within the old struct"),
        ("c", "message[4];", "message[4]; int code;", "code is new in a struct that cannot grow"),
        ("c", "int threads;", "int threads; long more;", None),
        ("c", "EXINT_B", "EXINT_B, EXINT_C", None),
        ("c", "*error", "*why", None),
        ("python", ', "load"', "", "exint.load is gone"),
        ("python", "strict=False", "strict=True", "load(strict) was"),
        ("python", "path, ", "path, mode=1, ", "load(strict) was"),
        ("python", "threads=None", "threads=None, device", "load(device) is a new parameter without a default"),
        ("python", "self, feed", "self, inputs", "Session.run(feed) is gone"),
        ("python", "_Base, dict", "_Base", "Session base dict is gone"),
        ("python", "*, ", "*, device=0, ", None),
        ("python", "_helper(x)", "_other()", None),
        ("cli", "-o, ", "", "run -o is gone"),
        ("cli", "exact|fast", "exact|quick", "--math fast is gone"),
        ("cli", "--json  ", "--json F", "--json was `flag`"),
        ("cli", "exact|fast  ", "exact|fast|x", None),
    ],
)
def test_edit(tmp_path_factory, tmp_path, front, old, new, complaint):
    facts, text = FRONTS[front]
    assert old in text
    record.write(tmp_path / "record", facts(text, tmp_path_factory.mktemp("before")))
    after = facts(text.replace(old, new), tmp_path_factory.mktemp("after"))
    breaks = "\n".join(record.breaks(record.read(tmp_path / "record"), after))
    assert complaint in breaks if complaint else not breaks
