"""Holds the public surface against its record: python -m tools.surface BUILD_FOLDER [--record]"""

import argparse
import sys
from pathlib import Path

from . import c, cli, python, record

ROOT = Path(__file__).resolve().parents[2]
RECORD = ROOT / "tests/surface.txt"


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that holds libexint.so and exint")
    parser.add_argument("--record", action="store_true", help="add what is new to the record")
    arguments = parser.parse_args()
    now = c.facts(ROOT / "include", arguments.build / "libexint.so")
    now |= python.facts(ROOT / "python") | cli.facts(arguments.build / "exint")
    then = record.read(RECORD)
    if breaks := list(record.breaks(then, now)):
        return "\n".join([*breaks, f"These would break users. If they were never released, edit {RECORD}."])
    additions = [f"{key}: {value}" for key, value in now.items() if then.get(key) != value]
    if arguments.record:
        record.write(RECORD, now)
    elif additions:
        return "\n".join([*additions, "These are new. If they are to be kept for ever, run `make record-surface`."])
    print(f"public surface: {len(now)} facts, {len(additions)} of them new")
    return None


sys.exit(main())
