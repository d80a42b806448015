"""The name and the colour of each cluster."""

import colorsys
from dataclasses import dataclass
from typing import Any

from clusterql.service.report import words
from clusterql.service.report.workspace import Rows, Workspace

NOISE = -1
GREY, PALE = "#a3a9b3", "#d9dce2"  # for noise, and for what has no cluster or stands for many
_COLOURS = (
    *("#3b6fc4", "#ec8b32", "#2a9d8f", "#d9534f", "#8a63c7", "#76b041", "#e07bb0", "#96673f", "#45b5e0", "#dcb72e"),
    *("#233f7d", "#a8480f", "#17604f", "#8f2145", "#b9a2ec", "#6b7518", "#f4a58d", "#5d2f82", "#7fd1b0", "#94b7f2"),
)
_GOLDEN = 0.6180339887
_MOST_RANKED = 10_000


def colour(number: int) -> str:
    """By the id alone, so that a cluster has one colour in every version, chart and report."""
    if number == NOISE:
        return GREY
    if 0 <= number < len(_COLOURS):
        return _COLOURS[number]
    parts = colorsys.hls_to_rgb(number % 10**9 * _GOLDEN % 1, (0.36, 0.5, 0.66)[number % 3], 0.42)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def is_cluster(label: Any) -> bool:
    return label is not None and label != NOISE


def plain_labels(space: Workspace, rows: Rows) -> Rows:
    """With a `cluster` of whole numbers or of text. A dataframe turns the former into floats, and NULL into NaN."""
    column = rows.schema.find("cluster")
    if column is None or column.is_integer or column.type == "VARCHAR":
        return rows
    odd = f"FROM {rows.name} WHERE TRY_CAST(cluster AS BIGINT) IS DISTINCT FROM cluster AND NOT isnan(cluster) LIMIT 1"
    whole = column.is_number and column.type != "BOOLEAN" and not space.fetch(odd)
    plain = f"TRY_CAST(cluster AS {'BIGINT' if whole else 'VARCHAR'})"
    return space.view(f"SELECT * REPLACE ({plain} AS cluster) FROM {rows.name}")


@dataclass(frozen=True)
class Clusters:
    noun: str = "cluster"
    ranks: dict[str, int] | None = None  # of labels that are text, as another tool may give

    @classmethod
    def of(cls, space: Workspace, rows: Rows) -> "Clusters":
        column = rows.schema.find("cluster")
        if column is None or column.is_integer:
            return cls()
        labels = space.fetch(f"SELECT DISTINCT cluster FROM {rows.name} ORDER BY cluster LIMIT {_MOST_RANKED}")
        return cls(ranks={label: rank for rank, (label,) in enumerate(labels)})

    def colour(self, label: Any) -> str:
        if not is_cluster(label):
            return PALE if label is None else GREY
        return colour(label if self.ranks is None else self.ranks.get(label, _MOST_RANKED))

    def name(self, label: Any) -> str:
        if not is_cluster(label):
            return "Not placed" if label is None else "Noise"
        return self.short(label) if isinstance(label, str) else f"{self.noun.capitalize()} {self.short(label)}"

    def short(self, label: Any) -> str:
        return words.text(label, 40) if is_cluster(label) else self.name(label)
