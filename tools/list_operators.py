"""Rewrites the tables in docs/operators.md from the operator table and the reader's importers."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/operators.md"
MARK = "<!-- The rest is written by tools/list_operators.py. -->\n"
TEXT = r'((?:"[^"]*"\s*)+)'


# The reader knows these attributes, but the operator refuses every value except the default, which is given here.
REFUSED: dict[str, dict[str, int | str]] = {
    "BatchNormalization": {"spatial": 1, "training_mode": 0},
    "LayerNormalization": {"stash_type": 1},
    "MatMulNBits": {"weight_prepacked": 0},
    "MatMulBnb4": {"transB": 1},
    "GroupQueryAttention": {"k_quant_type": "NONE", "qk_output": 0, "sliding_window_cache": 0, "v_quant_type": "NONE"},
    "QAttention": {"past_present_share_buffer": 0},
    "RMSNormalization": {"stash_type": 1},
    "RotaryEmbedding": {"is_packed_batching": 0, "scale": 1},
    "SimplifiedLayerNormalization": {"stash_type": 1},
}


@dataclass(frozen=True)
class Operator:
    name: str
    attributes: str
    traits: str

    def row(self, last: str) -> str:
        prefix = "com.microsoft." if "MICROSOFT_ONLY" in self.traits else ""
        attributes = ", ".join(sorted(set(re.findall(r"(\w+):", self.attributes)) - set(REFUSED.get(self.name, ()))))
        return f"| {prefix}{self.name} | {attributes} | {last} |"


def _expanded(source: Path) -> str:
    command = ["cc", "-E", "-P", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", str(source)]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _importers() -> list[tuple[Operator, str]]:
    """Each with the id of the operator that it makes."""
    found = []
    for source in sorted(ROOT.glob("src/onnx/*.c")):
        if "const exint_importer exint_" not in source.read_text():
            continue
        for name, attributes, traits, op in re.findall(
            rf'\{{"(\w+)",\s*{TEXT},\s*([\w |]+),\s*\w+,\s*EXINT_OP_(\w+),', _expanded(source)
        ):
            found.append((Operator(name, attributes, "" if traits == "0" else "MICROSOFT_ONLY"), op))
    return found


def _on_codes(signature: str, traits: str, kind: str, kinds: str) -> str:
    if re.search("MOVES|SELECTS", traits):
        return "moves them"
    if signature.endswith('"b'):  # a bool is no code
        return "table"
    has_route = re.search(rf"exint_{kind}_kind = \{{[^}}]*\.prepare_codes", kinds) or re.search("[8q]", signature)
    return ", ".join(["table"] * ("ELEMENTWISE" in traits) + ["integer steps"] * bool(has_route))


def tables() -> str:
    kinds = "".join(source.read_text() for source in ROOT.glob("src/nodes/*/*.c"))
    ids = re.findall(r"^OP\((\w+),.* (\w+)\)$", (ROOT / "src/graph/operators.def").read_text(), re.MULTILINE)
    rows = re.findall(
        rf'\{{"(\w+)", "([^"]*", "[^"]*)", {TEXT}, ([\w |]+)\}}', _expanded(ROOT / "src/graph/operators.c")
    )
    importers = _importers()
    own: dict[tuple[str, bool], tuple[Operator, list[str]]] = {}
    names = {}
    for (op, kind), (name, signature, attributes, traits) in zip(ids, rows, strict=True):
        names[op] = name
        attributes = next((other.attributes for other, _ in importers if other.name == name), attributes)
        if "INTERNAL" not in traits:
            own.setdefault((name, "MICROSOFT_ONLY" in traits), (Operator(name, attributes, traits), []))[1].append(
                _on_codes(signature, traits, kind, kinds)
            )
    lines = ["", "## Operators", "", "| Operator | Attributes | On codes |", "|---|---|---|"]
    lines += [operator.row(", ".join(filter(None, routes))) for _, (operator, routes) in sorted(own.items())]
    lines += ["", "## Read as other operators", "", "| Operator | Attributes | Mainly |", "|---|---|---|"]
    lines += sorted(
        operator.row(names[op]) for operator, op in importers if (operator.name, bool(operator.traits)) not in own
    )
    lines += ["", "## Attributes that must keep their defaults", "", "| Operator | The only value |", "|---|---|"]
    for name, defaults in REFUSED.items():
        lines.append(f"| {name} | {', '.join(f'{key} = {value}' for key, value in defaults.items())} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    return PAGE.read_text().partition(MARK)[0] + MARK + tables()


if __name__ == "__main__":
    PAGE.write_text(page())
