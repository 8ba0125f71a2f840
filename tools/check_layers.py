"""Checks that each folder of src/ includes only those before it, and the fronts only public and system headers.

Within the planner's folders it also checks that no files use each other in a cycle, and that no operator has a header.
The GPU stays behind the table of ops/backend.h: one file outside its folders includes them, and few name it at all.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

LAYERS = [
    "base",
    "numerics",
    "kernels",
    "cuda",
    "ops",
    "train",
    "graph",
    "onnx",
    "plan",
    "steps",
    "nodes",
    "fuse",
    "passes",
    "gpu",
    "runtime",
    "quantizer",
    "api",
]
FRONTS = ["include", "cli", "python", "examples", "bench"]
INSIDERS = {"bench/scaling.c": ["base"]}  # it stands in for the thread pool
SYSTEM_HEADERS = ["base/system.h", "base/system/windows.h"]  # which the command line and the extension use too
PLANNER = ["plan", "steps", "nodes", "fuse"]
GPU_FOLDERS = ["cuda", "gpu"]
GPU_OPENER = "src/api/context.c"
MOST_GPU_NAMERS = 8
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def sources(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.rglob("*")) if path.suffix in (".c", ".h", ".cu", ".cuh"))


def layer_of(root: Path, source: Path, included: str) -> str | None:
    """The folder of src/ that an include names, whether it is written from src/ or from the source's own folder."""
    for base in (source.parent, root / "src"):
        target = (base / included).resolve()
        if target.is_file():
            return target.relative_to(root / "src").parts[0] if target.is_relative_to(root / "src") else None
    return None


def planner_violations(root: Path) -> Iterator[str]:
    """A source file and its header count as one module."""
    uses: dict[str, set[str]] = {}
    for folder in PLANNER:
        for source in sources(root / "src" / folder):
            module = source.relative_to(root / "src").with_suffix("").as_posix()
            included = {name.removesuffix(".h") for name in INCLUDE.findall(source.read_text())}
            uses.setdefault(module, set()).update(included - {module})
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        yield "src/" + " is included by src/".join(error.args[1])
    for header in sorted(root.glob("src/nodes/*/*.h")):
        yield f"{header.relative_to(root)} lets operators use each other; what they share belongs in src/steps"


def gpu_violations(root: Path) -> Iterator[str]:
    namers = []
    for source in sorted(path for path in (root / "src").rglob("*") if path.is_file()):
        name, text = source.relative_to(root).as_posix(), source.read_text()
        if name.split("/")[1] in GPU_FOLDERS:
            continue
        if re.search("gpu|cuda", name + text, re.IGNORECASE):
            namers.append(name)
        for included in INCLUDE.findall(text):
            if name != GPU_OPENER and layer_of(root, source, included) in GPU_FOLDERS:
                yield f"{name} includes {included}, but must reach the GPU through ops/backend.h"
    if len(namers) > MOST_GPU_NAMERS:
        yield f"{len(namers)} files outside its folders name the GPU, and {MOST_GPU_NAMERS} may: {', '.join(namers)}"


def violations(root: Path) -> Iterator[str]:
    allowed: dict[Path, list[str]] = {root / front: [] for front in FRONTS}
    for folder in sorted((root / "src").iterdir()):
        if folder.name in LAYERS:
            allowed[folder] = LAYERS[: LAYERS.index(folder.name) + 1]
        else:
            yield f"src/{folder.name} has no place in the list of layers"
    for folder, layers in allowed.items():
        for source in sources(folder):
            for included in INCLUDE.findall(source.read_text()):
                layer = layer_of(root, source, included)
                if included in SYSTEM_HEADERS and folder.name in ("cli", "python"):
                    continue
                if layer is not None and layer not in INSIDERS.get(str(source.relative_to(root)), layers):
                    yield f"{source.relative_to(root)} includes {included}, but may not use src/{layer}"
    yield from planner_violations(root)
    yield from gpu_violations(root)


if __name__ == "__main__":
    found = list(violations(Path(__file__).resolve().parents[1]))
    sys.exit("\n".join(found) or None)
