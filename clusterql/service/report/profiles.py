"""What sets each cluster apart, as a heat map and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clusterql.service.report import matrix, words
from clusterql.service.report.overview import MOST_LISTED, Remarks
from clusterql.service.report.story import Figure
from clusterql.service.report.subject import Subject
from clusterql.service.report.workspace import call
from clusterql.sql.schema import Column, names

_MOST_ROWS = 16
_NOTABLE = 0.3  # standard deviations
_FULL_HEAT = 2.0
_TITLE = "What stands out"


@dataclass(frozen=True)
class Trait:
    """A row of `cluster_profile`."""

    label: Any
    column: str
    mean: float
    overall: float
    effect: float

    @property
    def heat(self) -> float:
        return max(-1, min(1, self.effect / _FULL_HEAT))


def of_columns(subject: Subject, columns: Sequence[Column]) -> tuple[list[Figure], Remarks]:
    traits: list[Trait] = []

    def draw() -> list[Figure]:
        profile = call("cluster_profile", subject.rows, columns=names(columns))
        wanted = f"SEMI JOIN {subject.ranked(MOST_LISTED)} USING (cluster) WHERE isfinite(effect)"
        traits.extend(Trait(*row) for row in subject.space.fetch(f"FROM {profile} {wanted}"))
        return figures(subject, traits)

    return subject.attempt("profiles", draw) if columns else [], remarks(traits)


def remarks(traits: Sequence[Trait]) -> Remarks:
    notable: dict[Any, list[str]] = {}
    for trait in sorted(traits, key=lambda trait: (-round(abs(trait.effect), 6), trait.column)):
        found = notable.setdefault(trait.label, [])
        if abs(trait.effect) >= _NOTABLE and len(found) < 3:
            level = "high" if trait.effect > 0 else "low"
            found.append(f"{level} {words.text(trait.column)} ({words.number(trait.mean)})")
    return _TITLE, {label: ", ".join(found) or "nothing much" for label, found in notable.items()}


def most_telling(traits: Sequence[Trait]) -> list[str]:
    """The columns, by how much the clusters differ in them."""
    strength: dict[str, float] = {}
    for trait in traits:
        strength[trait.column] = strength.get(trait.column, 0) + trait.effect**2
    return sorted(strength, key=lambda column: (-round(strength[column], 6), column))


def figures(subject: Subject, traits: Sequence[Trait]) -> list[Figure]:
    labels = subject.largest(matrix.MOST_CLUSTERS)
    traits = [trait for trait in traits if trait.label in labels]
    if not traits:
        return []
    every = most_telling(traits)
    columns = every[:_MOST_ROWS]
    cells = [
        {
            "row": columns.index(trait.column),
            "column": labels.index(trait.label),
            "heat": trait.heat,
            "text": words.number(trait.mean),
            "tip": f"{subject.clusters.name(trait.label)}\n{words.text(trait.column)}: {words.number(trait.mean)}\n"
            f"Overall: {words.number(trait.overall)}",
        }
        for trait in traits
        if trait.column in columns
    ]
    noun = subject.clusters.noun
    fewer = f"Shows the {len(columns)} most telling of {len(every):,} columns." if len(columns) < len(every) else ""
    return [
        Figure(
            "profiles",
            f"What sets each {noun} apart",
            f"Each cell is a {noun}'s average. Orange is above the overall average and blue is below: "
            "the deeper the colour, the more unusual.",
            [matrix.heat_map(subject, [words.text(column) for column in columns], labels, cells)],
            limits=[subject.left_out(labels), fewer],
        )
    ]
