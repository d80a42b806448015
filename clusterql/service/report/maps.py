"""Self-organizing maps: where the rows lie on the grid, each feature across it, and where it changed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from clusterql.service.report import profiles, vectors, words
from clusterql.service.report.profiles import Trait
from clusterql.service.report.story import Cell, Figure, Panel, Record, Story, chart
from clusterql.service.report.subject import Subject
from clusterql.service.report.workspace import call
from clusterql.sql.schema import names

_MOST_UNITS = 10_000
_MOST_CELLS = 12_000  # in all the features' maps
_MOST_FEATURES = 12
_CHANGES = {
    "emerged": "#b8500f",
    "grew": "#f2b179",
    "thinned": "#9dbbe8",
    "vanished": "#27509b",
    "no change": "#e9ebef",
}

Unit = tuple[Any, int, int, int]  # its label, x, y and rows


def tell(subject: Subject) -> Story:
    placed = f"FROM {subject.rows.name} WHERE cluster IS NOT NULL AND cluster_x + cluster_y IS NOT NULL"
    units = subject.space.fetch(
        f"SELECT cluster, min(cluster_x), min(cluster_y), count(*) {placed} GROUP BY 1 ORDER BY 1"
    )
    columns = [column for column in vectors.feature_columns(subject) if not column.is_vector]

    def features() -> list[Figure]:
        profile = call("cluster_profile", subject.rows, columns=names(columns))
        return _features(
            subject, units, [Trait(*row) for row in subject.space.fetch(f"FROM {profile} WHERE isfinite(effect)")]
        )

    return _story(subject, units, subject.attempt("features", features) if columns and units else [])


def tell_model(subject: Subject, traits: Sequence[Trait], trace: Sequence[Figure]) -> Story:
    units = subject.space.fetch(f"SELECT cluster, x, y, size FROM {subject.rows.name} ORDER BY cluster")
    return _story(subject, units, [*_features(subject, units, traits), *trace])


def _story(subject: Subject, units: list[Unit], others: Sequence[Figure]) -> Story:
    items = words.count(subject.total, "row")
    if not units:
        return Story(f"None of {items} could be placed on the map", nouns=("row", "unit"))
    width, height = _extent(units)
    shown = sorted(units, key=lambda unit: -unit[3])[: subject.budget(_MOST_UNITS)]
    peak = max(shown[0][3], 1)
    cells = [
        {"x": x, "y": y, "heat": -size / peak, "text": f"{size:,}", "tip": f"Unit {label}: {words.count(size, 'row')}"}
        for label, x, y, size in shown
    ]
    figure = Figure(
        "map",
        "Where the rows lie on the map",
        "Each square is a unit, and neighbours hold like rows. Deep blue squares are crowded, and pale ones are the "
        "gaps between groups.",
        [_grid(cells, width, height)],
        limits=[words.largest(len(shown), len(units), "unit")],
    )
    used = sum(unit[3] > 0 for unit in units)
    return Story(
        f"{items} on a map of {width} by {height}",
        f"The most crowded unit holds {words.percent(shown[0][3] / max(subject.total, 1))} of them.",
        [words.tally(subject.total, "row"), (f"{used:,}", f"units in use, of {width * height:,}")],
        [figure, *others],
        ("row", "unit"),
    )


def _features(subject: Subject, units: list[Unit], traits: Sequence[Trait]) -> list[Figure]:
    places = {label: (x, y) for label, x, y, _ in units}
    by_column: dict[str, list[Trait]] = {}
    for trait in traits:
        by_column.setdefault(trait.column, []).extend([trait] if trait.label in places else [])
    columns = profiles.most_telling(traits)[: min(_MOST_FEATURES, subject.budget(_MOST_CELLS) // len(units))]
    panels = []
    for column in columns:
        cells = [
            dict(zip("xy", places[trait.label], strict=True))
            | {"heat": trait.heat, "text": "", "tip": f"Unit {trait.label}: {words.number(trait.mean)}"}
            for trait in by_column[column]
        ]
        panels.append(Panel(_grid(cells, *_extent(units)).spec, words.text(column)))
    caption = "The same map for each column. Orange is above the overall average, and blue is below."
    fewer = (
        f"Shows the {len(columns)} most telling of {len(by_column):,} columns." if len(columns) < len(by_column) else ""
    )
    return [Figure("features", "What lies where", caption, panels, limits=[fewer], layout="tiles")] if by_column else []


def tell_changes(subject: Subject) -> Story:
    rows = f"FROM {subject.rows.name} WHERE x + y IS NOT NULL ORDER BY change = 'no change', y, x"
    found = subject.space.fetch(f"SELECT density_ratio, x, y, change {rows}")
    shown = found[: subject.budget(_MOST_UNITS)]
    cells = [
        {
            "x": x,
            "y": y,
            "colour": _CHANGES.get(change, _CHANGES["no change"]),
            "text": f"×{ratio:.2g}" if change != "no change" and ratio and 0.01 <= ratio < 99 else "",  # noqa: RUF001
            "dark": change in ("emerged", "vanished"),
            "tip": f"Unit at {x}, {y}: {words.text(change)}\nShare of rows, after over before: {words.number(ratio)}",
        }
        for ratio, x, y, change in shown
    ]
    counts = Counter(row[3] for row in found)
    changed = {change: counts[change] for change in _CHANGES if counts[change] and change != "no change"}
    figure = Figure(
        "map",
        "Where the map changed",
        "Each square is a unit of the map. Orange ones hold a larger share of the rows than before, and blue ones a "
        "smaller share, by more than chance would explain.",
        [_grid(cells, *_extent(found))] if found else [],
        legend=[Cell(change.capitalize(), colour) for change, colour in _CHANGES.items() if counts[change]],
        limits=[f"Shows {len(shown):,} of {len(found):,} units, the changed first." if len(shown) < len(found) else ""],
    )
    headline = f"{sum(changed.values()):,} of {words.count(len(found), 'unit')} of the map changed"
    numbers = [(f"{amount:,}", change) for change, amount in changed.items()]
    summary = "Two sets of rows were laid on one map, in which neighbouring units hold like rows."
    return Story(headline if changed else "Nothing on the map changed", summary, numbers, [figure])


def _extent(units: Sequence[tuple[Any, ...]]) -> tuple[int, int]:
    return max(unit[1] for unit in units) + 1, max(unit[2] for unit in units) + 1


def _grid(cells: list[Record], width: int, height: int) -> Panel:
    spec = chart("map", {"cells": cells}, across=width, down=height)
    return Panel(spec | {"usermeta": spec["usermeta"] | {"aspect": height / width}})
