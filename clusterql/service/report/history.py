"""A history: what happened in its latest version, the clusters' sizes, who moved, and drift."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from clusterql.service.report import changes, flow, words
from clusterql.service.report.clusters import NOISE, is_cluster
from clusterql.service.report.story import Figure, Panel, Record, Story, chart, side_by_side
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.timeline import Timeline
from clusterql.service.report.workspace import call
from clusterql.sql import history as layout
from clusterql.sql.schema import Column, names
from clusterql.sql.text import listed
from clusterql.udfs.inputs.features import UNIT
from clusterql.udfs.models.layout import is_model

_MOST_VERSIONS = 500
_MOST_LINES = 12
_DRIFTS = {
    "sudden": "changed at once",
    "gradual": "gave way to a new one by degrees",
    "incremental": "moved step by step",
    "recurring": "went back to an earlier one",
}


def tell(subject: Subject, timeline: Timeline) -> Story:
    last, before = timeline.versions[-1], timeline.versions[-2]
    now, then = (timeline.sizes[version] for version in (last, before))
    noun = subject.clusters.noun
    story = Story(f"{words.count(len(timeline.versions), 'version')} of the {words.plural(noun)}")
    for name, amounts in (
        (subject.item, [sum(sizes.values()) for sizes in (now, then)]),
        (noun, [sum(map(is_cluster, sizes)) for sizes in (now, then)]),
    ):
        rise = amounts[0] - amounts[1]
        trend = f"{'up' if rise > 0 else 'down'} {abs(rise):,}" if rise else "as before"
        amount, counted = words.tally(amounts[0], name)
        story.numbers.append((amount, f"{counted}, {trend}"))
    links: list[changes.Link] = []

    def lineage() -> list[Figure]:
        links.extend(changes.links(subject))
        story.headline = changes.headline(subject, timeline, links)
        return [flow.figure(subject, timeline, links), changes.figure(subject, timeline, links)]

    story.figures += subject.attempt("flow", lineage)
    members = not is_model(subject.schema)  # a model has none that could move or drift
    moves = subject.attempt("moves", lambda: _moves(subject, timeline, story)) if members else []
    story.figures += side_by_side([_sizes(subject, timeline), *moves])
    drift = subject.attempt("drift", lambda: _drift(subject, timeline, story)) if members else []
    # Where all keys are new each time, drift needs features, and documents and whole series have none.
    story.figures += [figure for figure in drift if moves or not figure.failed]
    story.numbers.append((f"{len(timeline.versions):,}", f"versions, since {timeline.said(timeline.versions[0])}"))
    return story


def latest(subject: Subject, timeline: Timeline) -> Subject:
    """The last version as a result of its own, with its recorded features and the source's rows of its period."""
    space, schema, recipe = subject.space, subject.schema, subject.recipe
    rows = f"FROM {subject.rows.name} WHERE version = {timeline.versions[-1]}"
    period = _period(subject, rows)
    key = [column for column in schema.columns[: schema.position("version")] if column.name.lower() != "cluster"]
    given = {name: value for name, value in recipe.settings.items() if value is not None}
    settings = recipe.settings | {"key": names(key)} | _recorded(subject, rows) | given
    kept = schema.without([*period, *map(schema.find, ("version", *layout.BOOKKEEPING))])
    source = subject.source
    if source and (shared := [column.sql for column in period if source.schema.find(column.name)]):
        rest = listed(column.sql for column in source.schema.without(source.schema.find(c.name) for c in period))
        now = f"(SELECT DISTINCT {listed(shared)} {rows})"
        source = space.view(f"SELECT {rest} FROM {source.name} SEMI JOIN {now} USING ({listed(shared)})")
    last = space.view(f"SELECT {listed(column.sql for column in kept)} {rows}")
    return replace(subject, rows=last, source=source, recipe=replace(recipe, settings=settings))


def _period(subject: Subject, rows: str) -> list[Column]:
    """A result by `period` does not name that column, but repeats its value as `version_as_of`."""
    stamp = subject.schema.find(layout.AS_OF)
    after = subject.schema.columns[subject.schema.position("version") :]
    alike = [c for c in own_columns(subject.schema) if stamp and c.type == stamp.type and c in after]
    if not alike:
        return []
    same = subject.space.row(f"SELECT {listed(f'bool_and({c.sql} = {layout.AS_OF})' for c in alike)} {rows}")
    return [column for column, equal in zip(alike, same, strict=True) if equal][:1]


def _recorded(subject: Subject, rows: str) -> dict[str, Any]:
    if not subject.schema.find(layout.FEATURES):
        return {}
    used = json.loads(subject.space.row(f"SELECT to_json(any_value({layout.FEATURES})) {rows}")[0] or "[]")
    if not used:
        return {}
    transforms = {feature["transform"] for feature in used} - {None}
    return {
        "columns": [feature["name"] for feature in used],
        "scale": any(feature["scaled"] for feature in used),
        "transform": "log" if transforms - {UNIT} else None,
        "metric": "cosine" if UNIT in transforms else None,
    }


def _sizes(subject: Subject, timeline: Timeline) -> Figure:
    versions = timeline.versions[-subject.budget(_MOST_VERSIONS) :]
    every = timeline.labels(versions)
    labels = timeline.in_order(every[:_MOST_LINES])
    labels += [NOISE] if any(NOISE in timeline.sizes[version] for version in versions) else []
    lines = [
        {
            "name": subject.clusters.name(label),
            "line": line,
            "colour": subject.clusters.colour(label),
            "sizes": [timeline.sizes[version].get(label) for version in versions],
        }
        for line, label in enumerate(labels)
    ]
    noun, items = subject.clusters.noun, words.plural(subject.item)
    if not lines:
        return Figure("sizes", "Sizes over time", f"No version has a {noun}.")
    return Figure(
        "sizes",
        "Sizes over time",
        f"The number of {items} in each {noun}. A line starts when its {noun} appears, and stops when it ends.",
        [Panel(chart("sizes", {"lines": lines}, **timeline.axis(versions), yTitle=items.capitalize()))],
        legend=subject.legend(labels),
        limits=[words.largest(min(len(every), _MOST_LINES), len(every), noun), timeline.left_out(versions)],
    )


def _moves(subject: Subject, timeline: Timeline, story: Story) -> list[Figure]:
    """Adds the latest version's to the `story`."""
    if subject.schema.position("version") == 0 and not subject.named("key"):
        return []
    moves = call("cluster_moves", subject.rows, key=names(subject.named("key")))
    counts: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for version, change, amount in subject.space.fetch(f"SELECT version, change, count(*) FROM {moves} GROUP BY ALL"):
        counts[version][change] = amount
    versions = timeline.versions[-subject.budget(_MOST_VERSIONS) :]
    noun, items = subject.clusters.noun, words.plural(subject.item)
    bars: list[Record] = []
    for place, version in list(enumerate(versions))[1:]:
        moved, added, removed = (counts[version][change] for change in ("moved", "added", "removed"))
        stayed = sum(timeline.sizes[version].values()) - added
        facts = [f"{moved:,} of {words.count(stayed, subject.item)} changed {noun}"] if stayed > 0 else []
        facts += [f"{amount:,} {verb}" for amount, verb in ((added, "arrived"), (removed, "left")) if amount]
        if stayed > 0:
            bars.append({"x": place, "y": moved / stayed, "tip": "\n".join([timeline.name(version), *facts])})
        if version == versions[-1] and facts:
            told = words.joined(facts) if stayed > 0 else f"all {items} are new"
            story.summary = f"Since {timeline.said(versions[-2])}, {told}."
            story.numbers += [(words.percent(moved / stayed), f"changed {noun}")] if stayed > 0 else []
    if not bars:
        return []
    top = max(0.05, *(bar["y"] for bar in bars))
    return [
        Figure(
            "moves",
            "How many moved",
            f"The share of {items} that changed {noun} since the time before. Newcomers do not count.",
            [Panel(chart("moves", {"bars": bars}, **timeline.axis(versions), top=top))],
            limits=[timeline.left_out(versions)],
        )
    ]


def _drift(subject: Subject, timeline: Timeline, story: Story) -> list[Figure]:
    """Adds the latest episode to the `story`."""
    drift = call("cluster_drift", subject.rows, key=names(subject.named("key")))
    found = subject.space.fetch(f"SELECT from_version, to_version, drift, magnitude FROM {drift} ORDER BY 1, 2")
    if not found:
        return [
            Figure("drift", "No drift found", "No lasting shift stands out from the usual change between versions.")
        ]
    versions = timeline.versions[-subject.budget(_MOST_VERSIONS) :]
    places = {version: place for place, version in enumerate(versions)}
    episodes = [
        {
            "x": places.get(start, 0),
            "x2": places[end],
            "y": magnitude,
            "kind": kind,
            "tip": f"{timeline.name(start)} to {timeline.name(end)}\nThe pattern {_DRIFTS[kind]}: {magnitude:.2f}",
        }
        for start, end, kind, magnitude in found
        if end in places
    ]
    top = max(0.2, 1.15 * max(row[3] for row in found))  # with room for a label
    start, end, kind, _ = found[-1]
    span = f"Between {timeline.said(start)} and {timeline.said(end)}"
    story.summary = f"{story.summary} {span} the overall pattern {_DRIFTS[kind]}.".strip()
    meanings = " ".join(f"{kind.capitalize()}: it {_DRIFTS[kind]}." for kind in dict.fromkeys(row[2] for row in found))
    return [
        Figure(
            "drift",
            "When the overall pattern drifted",
            f"Each block is a spell of drift, from 0 for no change to 1 for nothing in common. {meanings}",
            [Panel(chart("drift", {"episodes": episodes}, **timeline.axis(versions), top=top))] if episodes else [],
            limits=[timeline.left_out(versions)],
        )
    ]
