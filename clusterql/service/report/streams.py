"""The state of a stream: its micro-clusters, drawn as rows that stand at their centres."""

from dataclasses import replace

from clusterql.service.report import vectors, words
from clusterql.service.report.story import Story
from clusterql.service.report.subject import Subject
from clusterql.sql.text import identifier, listed

_CENTRE = "centre_"


def tell(subject: Subject) -> Story:
    rows = subject.rows.name
    centres = {c.name.removeprefix(_CENTRE): c.sql for c in subject.schema if c.name.startswith(_CENTRE)}
    columns = ["micro_id", "cluster", *(f"{value} AS {identifier(name)}" for name, value in centres.items())]
    recipe = replace(subject.recipe, settings={"columns": list(centres), "key": ["micro_id"]})
    points = replace(subject, rows=subject.space.view(f"SELECT {listed(columns)} FROM {rows}"), recipe=recipe)
    weights = subject.space.fetch(f"SELECT cluster, sum(weight) / sum(sum(weight)) OVER () FROM {rows} GROUP BY 1")
    shares = {label: f"{words.percent(share)} of the weight" for label, share in weights if share and share <= 1}
    story = vectors.tell(points.calling("micro-cluster"), ("Of the stream", shares))
    story.summary += " A micro-cluster sums up rows of the stream that lie close together."
    return story
