"""Tells from its columns what a table is, and has the module for that kind tell its story."""

from collections.abc import Callable

from clusterql.errors import InputError
from clusterql.service.report import (
    choice,
    dendrogram,
    graph,
    history,
    maps,
    models,
    shapes,
    states,
    streams,
    terms,
    vectors,
)
from clusterql.service.report.recipe import Recipe
from clusterql.service.report.story import Story
from clusterql.service.report.subject import Subject, own_columns
from clusterql.service.report.timeline import Timeline
from clusterql.sql.history import BOOKKEEPING
from clusterql.sql.schema import Column, Schema
from clusterql.udfs.inputs.features import is_reserved
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import METHODS
from clusterql.udfs.models import layout

Teller = Callable[[Subject], Story]

# The columns that mark each kind of table that is no labelling. Any `per` columns stand before the first of them.
_MARKED: list[tuple[list[str], Teller]] = [
    (["cluster", layout.STATE], models.tell),
    (["k", "best"], choice.tell),
    (["step", "node", "left_node", "right_node", "distance", "size"], dendrogram.tell),
    (["iteration", "objective"], models.tell_trace),
    (["x", "y", "density_ratio", "change"], maps.tell_changes),
    (["cluster", "rank", "term", "weight"], terms.tell_list),
]
_SUMMARIES = (["column_name", "effect"], ["size", "conductance"], ["u_mass", "npmi"], ["change", "novelty"])


def is_history(subject: Subject) -> bool:
    """Another tool's labels count if their key is named, or is all that stands before `version` and `cluster`."""
    schema = subject.schema
    version = schema.find("version")
    if version is None or not version.is_integer or not schema.find("cluster"):
        return False
    keyed = bool(subject.named("key")) or 0 < schema.position("version") == len(schema.columns) - 2
    return schema.find(*BOOKKEEPING) is not None or (keyed and not subject.recipe.function)


def recognise(schema: Schema, recipe: Recipe, sourced: bool) -> Teller:
    for marks, teller in _MARKED:
        if schema.find_all(marks):
            return teller
    summary = any(schema.find_all(marks) for marks in _SUMMARIES)
    if summary or not schema.find("cluster"):
        cause = "these rows sum up clusters and are not their members" if summary else 'found no column "cluster" among'
        raise InputError(
            f"{cause}: {schema}. Give a clustering, a versioned table or a model, "
            "or what choose_k, dendrogram, fit_trace, top_terms or som_changes returned"
        )
    if schema.find_all(["micro_id", "stream_state", "weight"]):
        return streams.tell
    if schema.find("cluster_segment"):
        return states.tell
    if schema.find_all(["cluster_x", "cluster_y"]):
        return maps.tell
    own = own_columns(schema).columns
    if not own or not _holds_ids_alone(own, recipe, sourced):
        return vectors.tell
    if schema.find("node"):
        return graph.tell
    if schema.find("cluster_memberships", "cluster_similarity"):
        return terms.tell
    return shapes.tell if schema.find("cluster_distance") else vectors.tell


def _holds_ids_alone(own: tuple[Column, ...], recipe: Recipe, sourced: bool) -> bool:
    """Graphs, whole series and documents come back as an id, after any `per` columns. Rows keep their features."""
    if recipe.function in METHODS:
        return not isinstance(METHODS[recipe.function].kind, Vectors)
    *groups, id = own
    if any(column.name.lower() == "node" for column in own):
        return True
    if any(column.is_vector or (column.is_number and not column.is_integer) for column in own):
        return False
    if id.name.lower() in ("id", "series_id"):
        return True
    return not any(c.is_number or is_reserved(c) for c in groups) and (sourced or is_reserved(id) or not id.is_number)


def lacks_input(schema: Schema, recipe: Recipe, sourced: bool = False) -> bool:
    return recognise(schema, recipe, sourced) in (graph.tell, shapes.tell, terms.tell)


def leading_groups(subject: Subject) -> list[Column]:
    """The `per` columns of a table that does not name them, where its layout shows which they are."""
    schema = subject.schema
    for marks, _ in _MARKED:
        if schema.find_all(marks):
            return list(schema.columns[: min(map(schema.position, marks))])
    if not lacks_input(schema, subject.recipe, subject.source is not None):
        return []
    before = schema.columns[: schema.position("cluster")]
    return [] if schema.find("node") not in (None, *before[-1:]) else list(before[:-1])


def _tell(subject: Subject) -> Story:
    return recognise(subject.schema, subject.recipe, subject.source is not None)(subject)


def stories(subject: Subject) -> list[Story]:
    if not subject.space.count(subject.rows):
        return [Story("There are no rows", "The table is empty, so there is nothing to draw.")]
    if not is_history(subject):
        return [_tell(subject)]
    timeline = Timeline.of(subject)
    latest = history.latest(subject, timeline)
    now = _tell(latest)
    return [history.tell(subject.calling(*now.nouns), timeline), now] if len(timeline.versions) > 1 else [now]
