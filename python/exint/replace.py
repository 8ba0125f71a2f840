"""Runs a Python program with exint in ONNX Runtime's place."""

import os
import runpy
import sys

from ._replace import replace_onnxruntime

__all__: list[str] = []

_USAGE = "usage: python -m exint.replace (SCRIPT | -m MODULE) [ARGUMENT...]"


def _main(words: list[str]) -> int:
    if words[:1] in (["-h"], ["--help"]):
        print(_USAGE, __doc__, sep="\n")
        return 0
    if len(words) > 1 and words[0] == "-m":
        sys.argv[:] = words[1:]
        replace_onnxruntime()
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        return 0
    if not words or not os.path.exists(words[0]):
        print(f"exint.replace: there is no script {words[0]!r}\n" if words else "", _USAGE, sep="", file=sys.stderr)
        return 2
    sys.argv[:] = words
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(words[0]))  # as `python SCRIPT` has it
    replace_onnxruntime()
    runpy.run_path(words[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
