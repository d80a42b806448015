"""What a page is made of. All text here is plain, and `page` escapes it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

Spec = dict[str, Any]
Record = dict[str, Any]


@dataclass(frozen=True)
class Panel:
    spec: Spec
    title: str = ""
    colour: str = ""  # of a dot before the title


@dataclass(frozen=True)
class Cell:
    text: str
    colour: str = ""  # of a dot before the text
    bar: float | None = None  # from 0 to 1: a bar in place of the dot
    numeric: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Figure:
    """With neither panels nor a table, its caption says why, and how to get them."""

    name: str
    title: str
    caption: str  # how to read it
    panels: Sequence[Panel] = ()
    table: Table | None = None
    legend: Sequence[Cell] = ()
    limits: Sequence[str] = ()  # what it leaves out
    layout: str = "wide"  # or "half" of the page's width, or "tiles" for many small panels
    failed: bool = False


@dataclass
class Story:
    headline: str
    summary: str = ""
    numbers: list[tuple[str, str]] = field(default_factory=list)  # a value and what it is
    figures: list[Figure] = field(default_factory=list)
    nouns: tuple[str, str] = ("row", "cluster")  # what it calls an item and a cluster


@dataclass(frozen=True)
class Part:
    """What the page says of one `per` group, or of a result without any."""

    label: str
    stories: Sequence[Story]


def side_by_side(figures: Sequence[Figure]) -> list[Figure]:
    paired = len(figures) == 2 and all(figure.panels for figure in figures)
    return [replace(figure, layout="half") if paired else figure for figure in figures]


def chart(name: str, data: dict[str, list[Record]], height: int | None = None, **parameters: Any) -> Spec:
    """A file of charts/ with its data. Users' text is only ever a value there, never a field or an expression."""
    folder = files(__package__) / "charts"
    spec = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
    spec["config"] = json.loads((folder / "theme.json").read_text(encoding="utf-8"))
    spec["params"] = [{"name": name, "value": _plain(value)} for name, value in parameters.items()]
    spec["datasets"] = _plain(data)
    if "layer" in spec:  # Vega complains of a layer without rows
        spec["layer"] = [layer for layer in spec["layer"] if "data" not in layer or data[layer["data"]["name"]]]
    return spec | ({"height": height} if height else {})


def _plain(value: Any) -> Any:
    """JSON has no NaN, and a screen shows few digits. Whole numbers, such as times, stay exact."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return (value if value.is_integer() else float(f"{value:.7g}")) if math.isfinite(value) else None
    return value
