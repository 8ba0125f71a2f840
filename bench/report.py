"""Markdown tables whose columns line up, printed a row at a time."""

import math
from collections.abc import Iterable, Iterator

Cell = str | int | float | None
Row = dict[str, Cell]

_TEXT_WIDTH, _NUMBER_WIDTH = 22, 5


def _text(column: str, cell: Cell) -> str:
    if not isinstance(cell, float):
        return "-" if cell is None else str(cell)
    if column.endswith("dB"):
        return "equal" if cell == math.inf else "unlike" if cell == -math.inf else f"{cell:.0f}"
    if column.startswith("x ") or "/ " in column:
        return f"{cell:.2f}"
    return f"{cell:.{0 if cell >= 100 else 1 if cell >= 10 else 2 if cell >= 1 else 3}f}"


def table(title: str, rows: Iterable[Row]) -> Iterator[str]:
    """The lines of a table; none if there are no rows."""
    layout: dict[str, tuple[str, int]] = {}

    def line(texts: Iterable[str]) -> str:
        cells = (f"{text:{align}{width}}" for text, (align, width) in zip(texts, layout.values(), strict=True))
        return f"| {' | '.join(cells)} |"

    for row in rows:
        if not layout:
            for column, cell in row.items():
                align, width = ("<", _TEXT_WIDTH) if isinstance(cell, str) else (">", _NUMBER_WIDTH)
                layout[column] = align, max(width, len(column))
            yield from ("", f"### {title}", "", line(layout))
            yield line("-" * (width - 1) + ("-" if align == "<" else ":") for align, width in layout.values())
        yield line(_text(column, row[column]) for column in layout)
