"""Documents and topics: the terms that mark each."""

from dataclasses import replace
from typing import Any

from clusterql.service.report import overview, words
from clusterql.service.report.clusters import is_cluster
from clusterql.service.report.overview import Remarks
from clusterql.service.report.story import Figure, Panel, Story, chart
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.workspace import call
from clusterql.sql.schema import names
from clusterql.sql.text import listed
from clusterql.udfs.inputs.document_forms import TEXT_NAMES

_MOST_PANELS = 24
_MOST_TERMS = 10
_MOST_READ = 10_000  # documents
_TITLE = "The words of each topic"

Ranking = dict[Any, list[tuple[str, float]]]  # each cluster's terms and weights, the heaviest first


def tell(subject: Subject) -> Story:
    subject = subject.calling("document", "topic")
    holds_text = subject.schema.find(*TEXT_NAMES, *subject.recipe.names("columns"))  # documents without a key do
    if not (subject.source or holds_text):
        return overview.tell(subject, [subject.missing("terms", _TITLE, "the documents")])
    ranking: Ranking = {}

    def draw() -> list[Figure]:
        documents = sample = subject.sample(list(own_columns(subject.schema)), subject.budget(_MOST_READ))
        if subject.source and not holds_text:
            given = own_columns(subject.source.schema)
            key = listed(column.sql for column in given.require_all(names(own_columns(sample.schema)), "the result"))
            texts = f"SELECT {listed(column.sql for column in given)} FROM {subject.source.name}"
            documents = subject.space.view(f"FROM ({texts}) JOIN {sample.name} USING ({key})")
        settings = {name: subject.recipe.settings.get(name) for name in ("columns", "key", "language", "stop_words")}
        ranking.update(ranked(subject, call("cluster_keywords", documents, **settings)))
        read = subject.space.count(sample)
        fewer = words.sample(read, subject.total - subject.sizes.get(None, 0), "document")
        return figures(subject, ranking, "the more it sets the topic apart from the others", fewer)

    drawn = subject.attempt("terms", draw)
    return overview.tell(subject, drawn, remarks(ranking))


def tell_list(subject: Subject) -> Story:
    """Of the rows that `top_terms` or `cluster_keywords` returned, which say nothing of sizes."""
    subject = subject.calling("term", "topic")
    drawn = figures(subject, ranked(subject, subject.rows.name), "the more weight it has", "", sized=False)
    shown = words.count(len(subject.labels), "topic")
    fewer = f"Shows the first {_MOST_PANELS} of {shown}." if len(subject.labels) > _MOST_PANELS else ""
    return Story(f"The top words of {shown}", figures=[replace(figure, limits=[fewer]) for figure in drawn])


def ranked(subject: Subject, rows: str) -> Ranking:
    found = subject.space.fetch(
        f"SELECT cluster, list((CAST(term AS VARCHAR), CAST(weight AS DOUBLE)) ORDER BY rank)[:{_MOST_TERMS}] "
        f"FROM {rows} WHERE isfinite(weight) GROUP BY cluster"
    )
    return {label: terms for label, terms in found if is_cluster(label)}


def remarks(ranking: Ranking) -> Remarks:
    return "Top words", {label: ", ".join(words.text(t, 30) for t, _ in terms[:5]) for label, terms in ranking.items()}


def figures(subject: Subject, ranking: Ranking, meaning: str, limit: str = "", *, sized: bool = True) -> list[Figure]:
    labels = [label for label in subject.largest(_MOST_PANELS) if label in ranking]
    panels = []
    for label in labels:
        bars = [
            {"row": row, "x": weight, "tip": f"{words.text(term)}: {words.number(weight)}"}
            for row, (term, weight) in enumerate(ranking[label])
        ]
        colour, title = subject.clusters.colour(label), subject.clusters.name(label)
        spec = chart("terms", {"bars": bars}, rows=[words.text(term) for term, _ in ranking[label]], colour=colour)
        panels.append(
            Panel(spec, f"{title} · {words.count(subject.sizes[label], 'document')}" if sized else title, colour)
        )
    caption = f"The longer a word's bar, {meaning}." if panels else "No topic has a word."
    return [Figure("terms", _TITLE, caption, panels, limits=[subject.left_out(labels), limit], layout="tiles")]
