"""Series cut into states: the series in their states' colours, and which state follows which."""

from itertools import groupby
from typing import Any

from clusterql.service.report import matrix, overview, profiles, words
from clusterql.service.report.series import Series
from clusterql.service.report.story import Figure, Panel, Record, Story, chart
from clusterql.service.report.subject import Subject
from clusterql.sql.schema import Column
from clusterql.sql.text import listed

_MOST_PANELS = 6
_MOST_POINTS = 700  # in a panel, and in all of them:
_ALL_POINTS = 8_400


def tell(subject: Subject) -> Story:
    subject = subject.calling("step", "state")
    numbers: list[tuple[str, str]] = []
    stays: dict[Any, str] = {}
    values: list[Column] = []

    def draw() -> list[Figure]:
        series = Series.of(subject, subject.rows, further=("cluster",))
        repeats = f"SELECT count(DISTINCT time) < count(time) FROM {series.steps}"
        if not series.id and subject.space.row(repeats)[0]:  # several series, whose id has a name of its own
            series = Series.of(subject, subject.rows, several=True, further=("cluster",))
        values.extend(series.values)
        following = "lead(cluster) OVER (PARTITION BY id ORDER BY time)"
        pairs = f"SELECT cluster, {following} AS next FROM {series.steps} WHERE cluster IS NOT NULL"
        counts = {(a, b): n for a, b, n in subject.space.fetch(f"SELECT *, count(*) FROM ({pairs}) GROUP BY ALL")}
        for label in subject.labels[: overview.MOST_LISTED]:
            size = subject.sizes[label]
            stays[label] = words.count(round(size / (size - counts.get((label, label), 0))), "step") + " at a time"
        counts = {pair: amount for pair, amount in counts.items() if pair[1] is not None}
        numbers.append((f"{sum(amount for (a, b), amount in counts.items() if a != b):,}", "changes of state"))
        return [*_coloured(subject, series), *transitions(subject, counts)]

    drawn = subject.attempt("states", draw)
    profile, remarks = profiles.of_columns(subject, values)
    return overview.tell(subject, [*drawn, *profile], remarks, ("Lasts on average", stays), numbers=numbers)


def transitions(subject: Subject, weights: dict[tuple[Any, Any], float]) -> list[Figure]:
    labels = subject.largest(matrix.MOST_CLUSTERS)
    if len(labels) < 2:
        return []
    return [
        Figure(
            "transitions",
            "Which state follows which",
            "Each row gives the chances of the next step's state. The diagonal is staying put, and a deep blue cell "
            "is a likely switch.",
            [matrix.shares(subject, labels, weights, "is followed by")],
            limits=[subject.left_out(labels)],
        )
    ]


def _coloured(subject: Subject, series: Series) -> list[Figure]:
    space = subject.space
    lengths = space.table(f"SELECT id, count(*) AS steps FROM {series.steps} WHERE time IS NOT NULL GROUP BY id")
    total = space.count(lengths)
    values = series.values[: max(1, min(4, _MOST_PANELS // max(total, 1)))]
    longest = f"(FROM {lengths.name} ORDER BY steps DESC, hash(id) LIMIT {_MOST_PANELS})"
    points = min(_MOST_POINTS, subject.budget(_ALL_POINTS) // (len(values) * max(1, min(total, _MOST_PANELS))))
    step = "row_number() OVER (PARTITION BY s.id ORDER BY time) - 1"
    moment = "epoch_ms(CAST(time AS TIMESTAMP))" if series.time.is_moment else "time" if series.time.is_number else step
    numbered = (
        f"SELECT s.*, steps, ({step}) * {points} // steps AS bucket, CAST({moment} AS DOUBLE) AS x "
        f"FROM {series.steps} s JOIN {longest} l ON s.id IS NOT DISTINCT FROM l.id WHERE time IS NOT NULL"
    )
    summaries = listed(
        f"[{listed(f'{summary}(v{place}) FILTER (isfinite(v{place}))' for summary in ('avg', 'min', 'max'))}]"
        for place in range(len(values))
    )
    buckets = space.fetch(
        f"SELECT CAST(id AS VARCHAR), max(steps), min(x), mode(cluster ORDER BY time), CAST(min(time) AS VARCHAR), "
        f"{summaries} FROM ({numbered}) GROUP BY id, bucket ORDER BY id, bucket"
    )
    panels = []
    for id, grouped in groupby(buckets, lambda bucket: bucket[0]):
        own = list(grouped)
        for place, column in enumerate(values):
            runs = _runs(subject, [(*bucket[2:5], *bucket[5 + place]) for bucket in own])
            spec = chart("states", {"runs": runs})
            if series.time.is_moment:
                spec["encoding"]["x"] |= {"type": "temporal", "scale": {"type": "utc"}}
            title = f"Series {words.text(id)}: " if series.id else ""
            panels += [Panel(spec, title + words.text(column.name))] if runs else []
    if not panels:
        return []
    thinned = max(bucket[1] for bucket in buckets) > points
    limits = [
        words.sample(min(total, _MOST_PANELS), total, "series"),
        f"Shows {len(values)} of {len(series.values):,} columns." if values != series.values else "",
        f"Thinned to {points} points, each with its steps' average, range and commonest state." if thinned else "",
    ]
    first, last = (words.text(buckets[end][4]) for end in (0, -1))
    span = f", from {first} to {last}" if total == 1 and series.time.is_moment else ""
    caption = f"Time runs to the right{span}. The colour is the state at that time."
    return [Figure("states", "The series, by state", caption, panels, legend=subject.legend(), limits=limits)]


def _runs(subject: Subject, buckets: list[tuple[Any, ...]]) -> list[Record]:
    """From buckets of (x, label, time, mean, least, most). A run goes on to the next one's start, so that they join."""
    buckets = [bucket for bucket in buckets if bucket[3] is not None]
    runs: list[Record] = []
    start = 0
    for label, members in groupby(buckets, lambda bucket: bucket[1]):
        end = start + len(list(members))
        xs, _, times, means, lows, highs = zip(*buckets[start : end + 1], strict=True)
        tip = f"{subject.clusters.name(label)}\nFrom {words.text(times[0])} to {words.text(times[-1])}"
        run = {"run": len(runs), "x": xs, "y": means, "low": lows, "high": highs}
        runs.append(run | {"colour": subject.clusters.colour(label), "tip": tip})
        start = end
    return runs
