"""Whole series grouped by shape: each cluster's centre, over some of its members."""

from collections.abc import Sequence
from typing import Any

from clusterql.service.report import overview, words
from clusterql.service.report.series import Series
from clusterql.service.report.story import Figure, Panel, Record, Story, chart
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.workspace import call

_MOST_PANELS = 12
_MOST_AVERAGED = 50  # members of a cluster
_MOST_DRAWN = 20
_MOST_STEPS = 200
_TITLE = "The shape of each cluster"


def tell(subject: Subject) -> Story:
    subject = subject.calling("series")
    id = own_columns(subject.schema).columns[-1]
    typical = f"SELECT cluster, CAST(first({id.sql} ORDER BY cluster_distance, {id.sql}) AS VARCHAR)"
    nearest = subject.space.fetch(f"{typical} FROM {subject.rows.name} WHERE cluster IS NOT NULL GROUP BY cluster")
    remarks = ("Most typical series", {label: words.text(name) for label, name in nearest})
    if subject.source is None:
        return overview.tell(subject, [subject.missing("centres", _TITLE, "the series")], remarks)
    return overview.tell(subject, subject.attempt("centres", lambda: _with_members(subject)), remarks)


def _with_members(subject: Subject) -> list[Figure]:
    assert subject.source
    space, id = subject.space, own_columns(subject.schema).columns[-1]
    series = Series.of(subject, subject.source, several=True)
    members = space.table(
        f"SELECT id, place, row_number() OVER (PARTITION BY place ORDER BY hash(id)) AS rank, "
        f"row_number() OVER (ORDER BY id) AS series_id FROM (SELECT {id.sql} AS id, cluster FROM {subject.rows.name}) "
        f"JOIN {subject.ranked(_MOST_PANELS)} USING (cluster) QUALIFY rank <= {_MOST_AVERAGED}"
    )
    most = _MOST_STEPS if subject.parts < 4 else _MOST_STEPS // 4
    scaled = subject.recipe.settings.get("scale") is not False
    value = "coalesce((v0 - avg(v0) OVER w) / nullif(stddev_pop(v0) OVER w, 0), 0)" if scaled else "v0"
    steps = (
        f"SELECT series_id, row_number() OVER (PARTITION BY series_id ORDER BY time) - 1 AS step, {value} AS value "
        f"FROM {series.steps} JOIN {members.name} USING (id) WHERE isfinite(v0) WINDOW w AS (PARTITION BY series_id)"
    )
    held = space.table(steps).name
    stride = space.row(f"SELECT coalesce(max(step), 0) // {most} + 1 FROM {held}")[0]
    thinned = space.table(f"SELECT series_id, step // {stride} AS t, favg(value) AS value FROM {held} GROUP BY ALL")
    labels = space.view(f"SELECT series_id, CAST(place AS INTEGER) AS cluster FROM {members.name}")
    band = subject.recipe.settings.get("band")
    model = call("dtw_model", thinned, labels=labels.name, scale=False, band=band and -(-band // stride))
    centres = {
        subject.labels[place]: line for place, line in space.fetch(f"SELECT cluster, centroid.value FROM {model}")
    }
    drawn: dict[Any, list[Record]] = {}
    for place, name, line in space.fetch(
        f"SELECT place, CAST(id AS VARCHAR), list(round(value, {3 if scaled else 12}) ORDER BY t) "
        f"FROM {thinned.name} JOIN {members.name} USING (series_id) "
        f"WHERE rank <= {max(4, subject.budget(_MOST_DRAWN))} GROUP BY place, id ORDER BY place, id"
    ):
        drawn.setdefault(subject.labels[place], []).append({"y": line, "tip": words.text(name)})
    averaged = f"A centre is the average of up to {_MOST_AVERAGED} of its cluster's series."
    limits = [
        words.sample(sum(map(len, drawn.values())), sum(subject.sizes[label] for label in centres), "series"),
        averaged if any(subject.sizes[label] > _MOST_AVERAGED for label in centres) else "",
        f"Shows the column {words.text(series.values[0].name)} alone." if len(series.values) > 1 else "",
        f"Each point is the average of {stride:,} steps." if stride > 1 else "",
    ]
    return centres_figure(subject, centres, drawn, stride, limits)


def of_model(subject: Subject) -> list[Figure]:
    lines = "struct_values(centroid)[1]"
    found = subject.space.fetch(
        f"SELECT cluster, {lines} FROM {subject.rows.name} ORDER BY size DESC, 1 LIMIT {_MOST_PANELS}"
    )
    stride = max(len(line or ()) for _, line in found) // _MOST_STEPS + 1
    limits = [f"Shows one step in {stride:,}." if stride > 1 else ""]
    return centres_figure(subject, {label: line[::stride] for label, line in found if line}, {}, stride, limits)


def centres_figure(
    subject: Subject,
    centres: dict[Any, list[float]],
    members: dict[Any, list[Record]],
    stride: int,
    limits: Sequence[str],
) -> list[Figure]:
    labels = [label for label in subject.largest(_MOST_PANELS) if label in centres]
    if not labels:
        return []
    lines = [*centres.values(), *(member["y"] for own in members.values() for member in own)]
    extent = [min(map(min, lines)), max(map(max, lines))]
    panels = [
        Panel(
            chart(
                "centres",
                {"members": members.get(label, []), "centre": [{"y": centres[label], "tip": "The centre"}]},
                colour=subject.clusters.colour(label),
                extent=extent,
                stride=stride,
            ),
            f"{subject.clusters.name(label)} · {words.count(subject.sizes[label], 'series')}",
            subject.clusters.colour(label),
        )
        for label in labels
    ]
    caption = "The bold line is the centre: the typical shape, once the series are lined up in time."
    caption += " The faint lines are series of that cluster." if members else ""
    return [Figure("centres", _TITLE, caption, panels, limits=[subject.left_out(labels), *limits], layout="tiles")]
