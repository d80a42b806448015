"""Heat maps with named rows and columns."""

from collections.abc import Sequence
from typing import Any

from clusterql.service.report import words
from clusterql.service.report.story import Panel, Record, chart
from clusterql.service.report.subject import Subject

MOST_CLUSTERS = 20
_ROW_HEIGHT = 28


def heat_map(subject: Subject, rows: Sequence[str], columns: Sequence[Any], cells: list[Record]) -> Panel:
    """`columns` are clusters. A cell has a `row` and a `column` number, a `heat` from -1 to 1, a `text` and a `tip`."""
    clusters = subject.clusters
    heads = [
        {
            "column": place,
            "name": clusters.name(label),
            "short": clusters.short(label),
            "colour": clusters.colour(label),
        }
        for place, label in enumerate(columns)
    ]
    height = _ROW_HEIGHT * max(len(rows), 2) + (40 if len(rows) < 5 else 0)
    return Panel(chart("matrix", {"cells": cells, "heads": heads}, height, rows=rows, count=len(columns)))


def shares(subject: Subject, labels: list[Any], weights: dict[tuple[Any, Any], float], verb: str) -> Panel:
    """Each row's weight as shares. The diagonal dwarfs the rest, so it stays pale and the rest is shaded by itself."""
    totals: dict[Any, float] = {}
    for (start, _), weight in weights.items():
        totals[start] = totals.get(start, 0) + weight
    parts = {(a, b): weights.get((a, b), 0) / (totals.get(a) or 1) for a in labels for b in labels}
    peak = max((part for (a, b), part in parts.items() if a != b), default=0) or 1
    name = subject.clusters.name
    cells = [
        {
            "row": labels.index(a),
            "column": labels.index(b),
            "heat": None if a == b else -((part / peak) ** 0.8),
            "text": _fine(part) if part > (0 if a == b or len(labels) < 7 else peak / 10) else "",
            "tip": f"{name(a)} {verb} {'itself' if a == b else name(b)}: {_fine(part)}",
        }
        for (a, b), part in parts.items()
    ]
    return heat_map(subject, [name(label) for label in labels], labels, cells)


def _fine(share: float) -> str:
    if 0 < share < 0.0001 or 0.9999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.99%"
    digits = 2 if 0 < min(share, 1 - share) < 0.001 else 1 if 0 < min(share, 1 - share) < 0.02 else 0
    return f"{share:.{digits}%}" if digits else words.percent(share)
