"""What every labelling gets: a headline, key numbers and a table of its clusters."""

from collections.abc import Sequence
from typing import Any

from clusterql.service.report import words
from clusterql.service.report.clusters import NOISE
from clusterql.service.report.story import Cell, Figure, Story, Table
from clusterql.service.report.subject import Subject

MOST_LISTED = 60
Remarks = tuple[str, dict[Any, str]]  # a further column's title, and its text for each cluster


def tell(
    subject: Subject, figures: Sequence[Figure], *remarks: Remarks, numbers: Sequence[tuple[str, str]] = ()
) -> Story:
    """The first of the `remarks` also describes the largest cluster in the summary."""
    sizes, labels, total = subject.sizes, subject.labels, max(subject.total, 1)
    item, noun = subject.item, subject.clusters.noun
    items = words.count(subject.total, item)
    sentences = []
    if labels:
        headline = f"{items} {'falls' if subject.total == 1 else 'fall'} into {words.count(len(labels), noun)}"
    else:
        headline = f"No {words.plural(noun)} were found in {items}"
    if len(labels) > 1:
        first, share = subject.clusters.name(labels[0]), words.percent(sizes[labels[0]] / total)
        equal = sizes[labels[0]] == sizes[labels[-1]]
        sentences.append("All are of one size." if equal else f"{first} is the largest, with {share} of them.")
        if remarks and (remark := remarks[0][1].get(labels[0])) and not equal:
            sentences.append(f"{remarks[0][0]}: {remark}.")
    if NOISE in sizes:
        sentences.append(f"Noise, which belongs to no {noun}, makes up {words.percent(sizes[NOISE] / total)}.")
    if None in sizes:
        sentences.append(f"{words.count(sizes[None], item)} could not be placed, for want of values.")
    key = [words.tally(subject.total, item), words.tally(len(labels), noun), *numbers]
    key += [(words.percent(sizes[NOISE] / total), "noise")] if NOISE in sizes else []
    return Story(headline, " ".join(sentences), key, [_table(subject, remarks), *figures], (item, noun))


def _table(subject: Subject, remarks: Sequence[Remarks]) -> Figure:
    remarks = [remark for remark in remarks if remark[1]]
    shown = subject.labels[:MOST_LISTED]
    peak, total = max(*subject.sizes.values(), 1), max(subject.total, 1)
    rows = [
        [
            subject.chip(label),
            Cell(f"{subject.sizes[label]:,}", numeric=True),
            Cell(
                words.percent(subject.sizes[label] / total), subject.clusters.colour(label), subject.sizes[label] / peak
            ),
            *(Cell(texts.get(label, "")) for _, texts in remarks),
        ]
        for label in (*shown, NOISE, None)
        if label in subject.sizes
    ]
    noun = subject.clusters.noun
    header = [Cell(noun.capitalize()), Cell(words.plural(subject.item).capitalize(), numeric=True), Cell("Share")]
    table = Table([*header, *(Cell(title) for title, _ in remarks)], rows)
    caption = f"From the largest down. Each {noun} has the same colour in every chart."
    return Figure("clusters", f"The {words.plural(noun)}", caption, table=table, limits=[subject.left_out(shown)])
