"""The command line, by its --help, which is made from the same tables that it parses with."""

import re
import subprocess
from pathlib import Path

from . import Facts


def _help(*command: str | Path) -> str:
    return subprocess.check_output([*command, "--help"], text=True)


def facts(program: Path) -> Facts:
    found = {}
    for command in re.findall(r"^  (\w+)", _help(program), re.MULTILINE):
        text = _help(program, command)
        found[f"cli {command}"] = text.splitlines()[0].partition(f"exint {command} ")[2]
        for letter, option, value in re.findall(r"^  (?:(-.), )?(--[\w-]+) (\S*)", text, re.MULTILINE):
            found[f"cli {command} {option}"] = "takes a value" if value else "flag"
            if letter:
                found[f"cli {command} {letter}"] = option
            for choice in value.split("|") if "|" in value else []:
                found[f"cli {command} {option} {choice}"] = "choice"
    return found
