"""Rows with features: a scatter, silhouettes and profiles."""

import re
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from clusterql.service.report import overview, profiles, words
from clusterql.service.report.clusters import NOISE, is_cluster
from clusterql.service.report.recipe import Recipe
from clusterql.service.report.story import Figure, Panel, Record, Story, chart, side_by_side
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.workspace import Rows, call
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import listed
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.vectors import Vectors, natural_key
from clusterql.udfs.method import METHODS

_MOST_POINTS = 3_000
_MOST_MEASURED = 5_000
_MOST_NAMED = 20
_QUANTILES = np.linspace(0, 1, 25)
_VERDICTS = ((0.7, "very distinct"), (0.5, "distinct"), (0.25, "overlapping"), (-1.1, "hardly distinct"))


def tell(subject: Subject, *further: overview.Remarks) -> Story:
    subject = _with_source(subject)
    columns = feature_columns(subject)
    key = subject.named("key") or natural_key(own_columns(subject.schema), columns)
    thing = len(key) == 1 and re.fullmatch(r"([a-z]{3,19}[a-rt-z])_id", key[0].name.lower())
    if thing and subject.item == "row":
        subject = subject.calling(thing[1])  # a customer_id stands for a customer
    if not columns:
        return overview.tell(subject, [subject.missing("scatter", "What the clusters are like", "the features")])
    if not subject.sizes.keys() - {None}:
        return overview.tell(subject, [])
    sample = subject.sample([*key, *columns], subject.budget(_MOST_MEASURED))
    settings = _settings(subject.recipe) | {"columns": names(columns)}
    numbers: list[tuple[str, str]] = []
    drawn = subject.attempt("scatter", lambda: _scatter(subject, sample, key, columns, settings))
    drawn += subject.attempt("silhouettes", lambda: _silhouettes(subject, sample, settings, numbers))
    profile, remarks = profiles.of_columns(subject, [column for column in columns if not column.is_vector])
    return overview.tell(subject, [*side_by_side(drawn), *profile], remarks, *further, numbers=numbers)


def _settings(recipe: Recipe) -> dict[str, Any]:
    """Distances are measured as the clustering did. One that takes a distance does not standardize."""
    settings = {name: recipe.settings.get(name) for name in ("scale", "transform", "metric")}
    kind = METHODS[recipe.function].kind if recipe.function in METHODS else None
    raw = "distance" in recipe.settings or (isinstance(kind, Vectors) and not kind.standardize)
    return settings | ({"scale": False} if raw and settings["scale"] is None else {})


def feature_columns(subject: Subject) -> list[Column]:
    """Those that the clustering used, or else those that it would use."""
    free = own_columns(subject.schema).without(subject.named("key"))
    usable = [c for c in free if not features.is_reserved(c) and not re.fullmatch(r"(?i)pc\d+", c.name)]
    return subject.named("columns") or [c for c in usable if c.is_vector][:1] or [c for c in usable if c.is_number]


def _with_source(subject: Subject) -> Subject:
    """Labels that were stored without their features get them back by their key."""
    if subject.source is None:
        return subject
    own, given = own_columns(subject.schema), own_columns(subject.source.schema)
    key = subject.named("key") or natural_key(own, []) or list(own.columns[:1])
    given.require_all(names(key), "the result's key")
    added = Schema(tuple(column for column in given if not subject.schema.find(column.name)))
    if not key or not added.columns:
        return subject
    keys = listed(column.sql for column in key)
    once = f"SELECT DISTINCT ON ({keys}) {keys}, {listed(c.sql for c in added)} FROM {subject.source.name}"
    return replace(subject, rows=subject.space.table(f"FROM {subject.rows.name} LEFT JOIN ({once}) USING ({keys})"))


def _scatter(
    subject: Subject, sample: Rows, key: list[Column], columns: list[Column], settings: dict[str, Any]
) -> list[Figure]:
    numeric = [column for column in columns if column.is_number]
    plain = len(columns) == len(numeric) == 2 and not settings["transform"] and settings["metric"] != "cosine"
    rows = sample if plain else subject.space.table(f"FROM {call('pca', sample, **settings)}")
    x, y = (f"CAST({c.sql} AS DOUBLE)" for c in numeric) if plain else ("pc1", "coalesce(pc2, 0)")
    told = [*key[:2], *numeric[:3]]
    values = [f"CAST({c.sql} AS {'VARCHAR' if c in key else 'DOUBLE'})" for c in told]
    found = subject.space.fetch(
        f"SELECT {listed(['cluster', x, y, *values])} FROM {rows.name} WHERE isfinite({x}) AND isfinite({y}) "
        f"LIMIT {subject.budget(_MOST_POINTS)}"
    )
    if not found:
        return []
    points: list[Record] = []
    for label, across, up, *facts in sorted(found, key=lambda row: is_cluster(row[0])):  # noise lies underneath
        lines = [
            f"{words.text(c.name, 40)}: {words.text(fact, 40) if c in key else words.number(fact)}"
            for c, fact in zip(told, facts, strict=True)
        ]
        tip = "\n".join([subject.clusters.name(label), *lines])
        points.append({"x": across, "y": up, "colour": subject.clusters.colour(label), "tip": tip})
    if plain:
        titles, axes = [words.text(column.name) for column in numeric], ""
    else:
        titles = _directions(subject, rows, numeric, bool(settings["transform"]))
        axes = " The axes are the two directions in which the data varies most (PCA)."
    spec = chart(
        "scatter",
        {"points": points, "names": name_tags(subject, [row[:3] for row in found])},
        xTitle=titles[0],
        yTitle=titles[1],
        ticks=plain,
        area=max(12, min(70, 20_000 // len(points))),
    )
    return [
        Figure(
            "scatter",
            f"Where the {words.plural(subject.item)} lie",
            f"Each dot is one {subject.item}, and those that are alike lie close together.{axes}",
            [Panel(spec)],
            legend=subject.legend(),
            limits=[
                words.sample(len(points), subject.total - subject.sizes.get(None, 0), subject.item),
                f"Only the {_MOST_NAMED} largest clusters are named." if len(subject.labels) > _MOST_NAMED else "",
            ],
        )
    ]


def name_tags(subject: Subject, points: list[tuple[Any, ...]], *, above: bool = False) -> list[Record]:
    """A label at each large cluster, from points of (label, x, y). Not every reader can tell colours apart."""
    tags = []
    for label in subject.labels[:_MOST_NAMED]:
        if len(own := np.array([point[1:] for point in points if point[0] == label])):
            middle = np.median(own, axis=0)
            # The member nearest to the middle, since that of a ring lies outside it.
            nearest = own[np.abs((own - middle) / (np.ptp(own, axis=0) + 1e-300)).sum(axis=1).argmin()]
            x, y = (middle[0], own[:, 1].max()) if above else nearest
            tags.append({"x": float(x), "y": float(y), "text": subject.clusters.short(label)})
    return tags


def _directions(subject: Subject, rows: Rows, numeric: list[Column], logged: bool) -> list[str]:
    """Each axis is named for the column that follows it most closely."""
    titles, free = [], list(numeric)
    for name, axis in (("First", "pc1"), ("Second", "pc2")):
        values = [f"CAST({column.sql} AS DOUBLE)" for column in free]
        values = [f"sign({value}) * ln(1 + abs({value}))" for value in values] if logged else values
        (ties,) = subject.space.row(f"SELECT [{listed(f'corr({axis}, {v})' for v in values)}] FROM {rows.name} LIMIT 1")
        strong = [(tie, column) for tie, column in zip(ties, free, strict=True) if tie and abs(tie) > 0.4]
        titles.append(f"{name} direction")
        if strong:
            tie, column = max(strong, key=lambda pair: round(abs(pair[0]), 6))
            titles[-1] += f": {'higher' if tie > 0 else 'lower'} {words.text(column.name)} →"
            free.remove(column)
    return titles


def _silhouettes(
    subject: Subject, sample: Rows, settings: dict[str, Any], numbers: list[tuple[str, str]]
) -> list[Figure]:
    """Adds the mean to `numbers`."""
    if len(subject.labels) < 2:
        return []
    measured = f"FROM {call('silhouette', sample, **settings)} WHERE cluster_silhouette IS NOT NULL"
    widths = dict(subject.space.fetch(f"SELECT cluster, list(cluster_silhouette) {measured} GROUP BY 1"))
    labels = [label for label in subject.largest(_MOST_NAMED) if label in widths]
    if not labels:
        return []
    mean = fmean(map(fmean, widths.values()), [subject.sizes[label] for label in widths])
    by_density = NOISE in subject.sizes or subject.recipe.function in ("dbscan", "hdbscan", "denstream")
    if not by_density:
        numbers.append((f"{mean:.2f}", f"separation: {next(word for least, word in _VERDICTS if mean > least)}"))
    blades = [
        {
            "row": row,
            "widths": np.quantile(widths[label], 1 - _QUANTILES).tolist(),
            "colour": subject.clusters.colour(label),
            "tip": f"{subject.clusters.name(label)}\nAverage silhouette: {fmean(widths[label]):.2f}",
        }
        for row, label in enumerate(labels)
    ]
    least = min(-0.1, *(min(widths[label]) for label in labels))
    rows = [subject.clusters.name(label) for label in labels]
    placed = sum(subject.sizes[label] for label in subject.labels)
    return [
        Figure(
            "silhouettes",
            "How distinct the clusters are",
            "Each shape stacks a cluster's members by how well they fit it. Near 1 a member clearly belongs, and "
            "below 0 it is nearer to another cluster. The dashed line is the average."
            + (" Long or curved clusters score low, however well they are found." if by_density else ""),
            [Panel(chart("silhouettes", {"blades": blades, "mean": [{"x": mean}]}, rows=rows, least=least))],
            limits=[subject.left_out(labels), words.sample(sum(map(len, widths.values())), placed, subject.item)],
        )
    ]
