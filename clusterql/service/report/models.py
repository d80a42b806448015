"""A model: its clusters' centres, terms or transitions, and the trace of its fit."""

import json
import math
from statistics import fmean
from typing import Any

from clusterql.service.report import maps, matrix, overview, profiles, shapes, states, terms, words
from clusterql.service.report.curves import curve
from clusterql.service.report.profiles import Trait
from clusterql.service.report.story import Figure, Story
from clusterql.service.report.subject import Subject
from clusterql.service.report.workspace import call

_MOST_ROUNDS = 1_000


def tell(subject: Subject) -> Story:
    schema = subject.schema
    trace = subject.attempt("trace", lambda: _trace(subject, call("fit_trace", subject.rows)))
    if schema.find("terms"):
        subject = subject.calling("document", "topic")
        ranking = terms.ranked(subject, call("top_terms", subject.rows))
        drawn = terms.figures(subject, ranking, "the more weight it has in the topic")
        return overview.tell(subject, [*drawn, *trace], terms.remarks(ranking))
    centroid = schema.find("centroid")
    if centroid and "dtw_cluster" in schema.require("model_method", "a model").listed_names:
        subject = subject.calling("series")
        return overview.tell(subject, [*shapes.of_model(subject), *trace])
    traits = _traits(subject) if centroid else []
    if schema.find_all(["x", "y"]):
        return maps.tell_model(subject, traits, trace)
    if schema.find("transitions", "switch_penalty"):
        subject = subject.calling("step", "state")
    drawn = states.transitions(subject, _transitions(subject)) if schema.find("transitions") else []
    return overview.tell(subject, [*profiles.figures(subject, traits), *drawn, *trace], profiles.remarks(traits))


def tell_trace(subject: Subject) -> Story:
    rounds = words.count(subject.space.count(subject.rows), "round")
    return Story(f"The fit took {rounds}", figures=_trace(subject, subject.rows.name))


def _trace(subject: Subject, rows: str) -> list[Figure]:
    points = subject.space.fetch(f"SELECT iteration, objective FROM {rows} WHERE isfinite(objective) ORDER BY 1")
    if not points:
        return []
    shown = points[:: math.ceil(len(points) / _MOST_ROUNDS)]
    caption = "The score that the method works on, after each round. A line that has gone flat has settled."
    caption += " Good starts left few rounds to run." if len(points) < 3 else ""
    limits = [words.sample(len(shown), len(points), "round")]
    return [Figure("trace", "How the fit settled", caption, [curve(shown, "Round", "Objective")], limits=limits)]


def _transitions(subject: Subject) -> dict[tuple[Any, Any], float]:
    """A row of `transitions` is in the order of the clusters' ids."""
    found = subject.space.fetch(f"SELECT cluster, transitions FROM {subject.rows.name} ORDER BY cluster")
    shown = subject.labels[: matrix.MOST_CLUSTERS]
    return {(a, b): chance for a, row in found if a in shown for (b, _), chance in zip(found, row or (), strict=False)}


def _traits(subject: Subject) -> list[Trait]:
    """A model holds no rows, so a centre is set against the spread of the centres, each weighted by its size."""
    centres: dict[str, dict[Any, float]] = {}
    for label, text in subject.space.fetch(f"SELECT cluster, to_json(centroid) FROM {subject.rows.name}"):
        for name, value in json.loads(text or "{}").items():
            parts = (
                {f"{name}={key}": share for key, share in value.items()} if isinstance(value, dict) else {name: value}
            )
            for column, mean in parts.items():
                if isinstance(mean, float) and abs(mean) < 1e140 and label is not None:
                    centres.setdefault(column, {})[label] = mean
    traits = []
    for column, means in centres.items():
        weights = [subject.sizes[label] + 1e-9 for label in means]
        overall = fmean(means.values(), weights)
        spread = math.sqrt(fmean([(mean - overall) ** 2 for mean in means.values()], weights))
        scale = 1 / spread if spread > 1e-12 * abs(overall) else 0
        traits += [Trait(label, column, mean, overall, (mean - overall) * scale) for label, mean in means.items()]
    return traits
