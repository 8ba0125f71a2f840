"""The networks' speeds as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .report import Row

_STYLES = {
    "exint": ("exint", "#0b62d6"),
    "ort": ("ONNX Runtime", "#6f7782"),
    "ort-exact": ("ONNX Runtime, exact mode", "#c2c7ce"),
    "openvino": ("OpenVINO", "#e39b2d"),
}


def _number(row: Row, column: str) -> float | None:
    cell = row.get(column)
    return cell if isinstance(cell, float) else None


def draw(rows: Sequence[Row], specs: Sequence[str], title: str, path: Path) -> None:
    """A panel for each thread count. A bar is the engine's speed over the faster peer's, labelled with its time."""
    counts = list(dict.fromkeys(row["threads"] for row in rows))
    figure = Figure(figsize=(10, 1.3 + 0.22 * len(specs) * len(rows) / len(counts)), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    height = 0.84 / len(specs)
    for panel, threads in zip(panels, counts, strict=True):
        chosen = [row for row in rows if row["threads"] == threads]
        for index, spec in enumerate(specs):
            label, colour = _STYLES.get(spec, (spec, None))
            timed = {at: ms for at, row in enumerate(chosen) if (ms := _number(row, f"{spec} ms"))}
            places = [at + (index - (len(specs) - 1) / 2) * height for at in timed]
            speeds = [(_number(chosen[at], "x best") or 1) / (_number(chosen[at], f"x {spec}") or 1) for at in timed]
            bars = panel.barh(places, speeds, height * 0.9, color=colour, label=label)
            panel.bar_label(bars, [f"{ms:.3g} ms" for ms in timed.values()], padding=3, fontsize=8)
        panel.axvline(1, color="#999", linewidth=0.6, zorder=0)
        panel.set_yticks(range(len(chosen)), [str(row["workload"]) for row in chosen])
        panel.set_title(f"{threads} thread{'' if threads == 1 else 's'}")
        panel.set_xlabel("speed, as a multiple of the faster peer's")
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0.17, y=0.02)
    panels[0].invert_yaxis()
    figure.suptitle(title, fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(specs), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "exint"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
