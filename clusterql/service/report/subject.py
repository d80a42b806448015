"""The rows that a story is about, with all that is known of how they were made."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import duckdb

from clusterql.errors import InputError
from clusterql.service.interrupts import is_interrupt
from clusterql.service.report import words
from clusterql.service.report.clusters import NOISE, Clusters, is_cluster
from clusterql.service.report.recipe import Recipe
from clusterql.service.report.story import Cell, Figure
from clusterql.service.report.workspace import Rows, Workspace
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX, listed
from clusterql.udfs.models.layout import is_model

_SHUFFLE = 1 << 30
_LOT = PREFIX + "lot"


def own_columns(schema: Schema) -> Schema:
    """Without those that clustering and storing added."""
    return schema.without(c for c in schema if re.match(r"(?i)(cluster|version)(_|$)", c.name))


@dataclass(frozen=True)
class Subject:
    space: Workspace
    rows: Rows
    source: Rows | None  # what was clustered
    recipe: Recipe
    clusters: Clusters
    item: str = "row"
    parts: int = 1  # how many subjects share the page

    @property
    def schema(self) -> Schema:
        return self.rows.schema

    @property
    def size(self) -> str:
        """The aggregate for a cluster's size. A model says its own."""
        return "CAST(sum(size) AS BIGINT)" if is_model(self.schema) and self.schema.find("size") else "count(*)"

    @cached_property
    def sizes(self) -> dict[Any, int]:
        """Of each label: the clusters from the largest down, then noise and NULL."""
        found = self.space.fetch(f"SELECT cluster, {self.size} FROM {self.rows.name} GROUP BY 1 ORDER BY 2 DESC, 1")
        return dict(sorted(((label, size or 0) for label, size in found), key=lambda pair: not is_cluster(pair[0])))

    @cached_property
    def labels(self) -> list[Any]:
        """Of the clusters, from the largest down."""
        return list(filter(is_cluster, self.sizes))

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def calling(self, item: str, cluster: str = "cluster") -> "Subject":
        return replace(self, item=item, clusters=replace(self.clusters, noun=cluster))

    def budget(self, marks: int) -> int:
        """This subject's share of what a page has room for."""
        return max(1, marks // self.parts)

    def named(self, argument: str, schema: Schema | None = None) -> list[Column]:
        """The columns that an argument of the recipe names, if they are all there."""
        return (schema or self.schema).find_all(self.recipe.names(argument))

    def largest(self, most: int) -> list[Any]:
        """Those clusters' labels, in the order of their ids where they have one."""
        labels = self.labels[:most]
        return sorted(labels) if self.clusters.ranks is None else labels

    def left_out(self, shown: list[Any]) -> str:
        return words.largest(len(shown), len(self.labels), self.clusters.noun)

    def ranked(self, most: int) -> str:
        """A subquery of the largest clusters, with the `place` of each in `labels`."""
        real = f"cluster <> {NOISE}" if self.clusters.ranks is None else "cluster IS NOT NULL"
        place = "row_number() OVER (ORDER BY count(*) DESC, cluster) - 1"
        counted = f"SELECT cluster, count(*) AS size, {place} AS place FROM {self.rows.name} WHERE {real} GROUP BY 1"
        return f"(FROM ({counted}) WHERE place < {most})"

    def chip(self, label: Any) -> Cell:
        return Cell(self.clusters.name(label), self.clusters.colour(label))

    def legend(self, labels: list[Any] | None = None) -> list[Cell]:
        """Of the largest clusters and noise, unless `labels` are given. A long one says its noun once."""
        labels = [label for label in (*self.largest(20), NOISE) if label in self.sizes] if labels is None else labels
        if len(labels) < 7:
            return [self.chip(label) for label in labels]
        chips = [Cell(self.clusters.short(label), self.clusters.colour(label)) for label in labels]
        return [Cell(words.plural(self.clusters.noun).capitalize()), *chips]

    def sample(self, columns: list[Column], most: int) -> Rows:
        """Up to `most` placed rows, shuffled the same way each time. Small clusters get a few more than their share."""
        chosen = listed(f"r.{column.sql}" for column in dict.fromkeys(columns))
        least = min(30, 0.2 * most / len(self.sizes))
        sizes = f"(SELECT cluster, count(*) AS size FROM {self.rows.name} GROUP BY 1)"
        numbered = f"(SELECT *, hash(row_number() OVER ()) % {_SHUFFLE} AS {_LOT} FROM {self.rows.name})"
        odds = f"greatest({min(1, most / self.total)}, {least} / s.size)"
        return self.space.table(
            f"SELECT {chosen}, r.cluster FROM {numbered} r JOIN {sizes} s ON r.cluster = s.cluster "
            f"ORDER BY r.{_LOT} / {odds} LIMIT {most}"
        )

    def missing(self, name: str, title: str, needs: str) -> Figure:
        """Stands in for a chart of what the result does not hold."""
        stored = f" It was made from: {words.text(self.recipe.source, 200)}" if self.recipe.source else ""
        advice = f"Name them with --source (source= in Python), or report on the query that clusters them.{stored}"
        return Figure(name, title, f"This needs {needs}, which the result does not hold. {advice}")

    def attempt(self, name: str, draw: Callable[[], Iterable[Figure]]) -> list[Figure]:
        """Data that one chart cannot take should not cost the reader the others."""
        try:
            return list(draw())
        except (InputError, duckdb.InvalidInputException, duckdb.DataError, duckdb.BinderException) as error:
            if is_interrupt(error) or self.space.has_failed():
                raise
            return [Figure(name, f"No chart of the {name}", words.text(words.reason(error), 500), failed=True)]
