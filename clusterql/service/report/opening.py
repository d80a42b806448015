"""Opens a source as the subjects of a page: one, or one for each `per` group."""

import os
from dataclasses import dataclass, replace

import duckdb

from clusterql.errors import InputError
from clusterql.service.report import kinds, recipe, words
from clusterql.service.report.clusters import Clusters, plain_labels
from clusterql.service.report.recipe import Recipe
from clusterql.service.report.subject import Subject
from clusterql.service.report.workspace import Rows, Workspace
from clusterql.sql import history
from clusterql.sql.schema import Column
from clusterql.sql.text import listed
from clusterql.udfs.models import layout
from clusterql.udfs.streams import table as stream

MOST_GROUPS = 12
_PER_LISTS = (history.PER, layout.PER, stream.PER)


@dataclass(frozen=True)
class Opened:
    subjects: list[tuple[str, Subject]]  # each with its group's label
    groups: int


def open_subjects(space: Workspace, table: object, source: object, named: dict[str, list[str]]) -> Opened:
    """`named` holds the user's `columns`, `key` and `per`, which overrule what the rows say of themselves."""
    table, source = (os.fspath(given) if isinstance(given, os.PathLike) else given for given in (table, source))
    rows = plain_labels(space, space.open(table, named, stored=True))
    text = table.sql_query() if isinstance(table, duckdb.DuckDBPyRelation) else table
    made = recipe.read(space, text) if isinstance(text, str) else Recipe()
    if kinds.lacks_input(rows.schema, made) and source is None:
        source = made.source
    made = made if made.function else _stored_recipe(space, rows)
    of_edges = {"nodes": None} if rows.schema.find("node") else {}  # an argument that only graphs take
    inputs = None if source is None else space.open(source, of_edges | made.settings | named)
    for argument, wanted in named.items():
        for name in wanted:
            if not (inputs and argument != "per" and inputs.schema.find(name)):
                rows.schema.require(name, argument)
    # Storing may have overruled the function's key and groups, and a history's columns say what they became.
    overruled = ("key", "per") if rows.schema.find(*history.BOOKKEEPING) else ()
    made = replace(made, settings={name: v for name, v in made.settings.items() if name not in overruled} | named)
    whole = Subject(space, rows, inputs, made, Clusters.of(space, rows))
    per = _per(whole)
    return _by_group(whole, per) if per and space.count(rows) else Opened([("", whole)], 1)


def _stored_recipe(space: Workspace, rows: Rows) -> Recipe:
    """Its source is for telling the reader. A stored query is never run."""
    if not rows.schema.find_all(["version", history.QUERY]):
        return Recipe()
    (query,) = space.row(f"SELECT CAST(arg_max({history.QUERY}, version) AS VARCHAR) FROM {rows.name}")
    return recipe.read(space, query or "")


def _per(subject: Subject) -> list[Column]:
    schema = subject.schema
    stored = schema.find(*_PER_LISTS)
    known = subject.named("per") or schema.find_all(stored.listed_names if stored else [])
    if kinds.is_history(subject):
        return known
    leading = kinds.leading_groups(subject)
    if known or not leading:
        return list(dict.fromkeys([*known, *leading]))
    # Columns that a query merely put first, such as a name, tell every row apart.
    distinct = f"SELECT count(DISTINCT ({listed(c.sql for c in leading)})) < count(*) FROM {subject.rows.name}"
    return leading if subject.space.row(distinct)[0] else []


def _by_group(whole: Subject, per: list[Column]) -> Opened:
    space = whole.space
    values = listed(f"{column.sql} AS g{place}" for place, column in enumerate(per))
    keys = listed(f"g{place}" for place in range(len(per)))
    counted = f"SELECT {keys}, count(*) AS size FROM (SELECT {values} FROM {whole.rows.name}) GROUP BY ALL"
    groups = space.table(f"SELECT *, row_number() OVER (ORDER BY size DESC, {keys}) AS place FROM ({counted})")
    texts = listed(f"CAST(g{place} AS VARCHAR)" for place in range(len(per)))
    shown = space.fetch(f"SELECT place, {texts} FROM {groups.name} WHERE place <= {MOST_GROUPS} ORDER BY {keys}")

    def of_group(rows: Rows, place: int) -> Rows:
        shared = {f"g{index}": found for index, column in enumerate(per) if (found := rows.schema.find(column.name))}
        if not shared:
            return rows
        kept = rows.schema.without([*shared.values(), *map(rows.schema.find, _PER_LISTS)])
        if not kept.columns:
            raise InputError("per names every column, so nothing is left to describe")
        same = " AND ".join(f"r.{column.sql} IS NOT DISTINCT FROM g.{key}" for key, column in shared.items())
        group = f"(FROM {groups.name} WHERE place = {place})"
        return space.table(
            f"SELECT {listed(f'r.{c.sql}' for c in kept)} FROM {rows.name} r SEMI JOIN {group} g ON {same}"
        )

    key = [name for name in whole.recipe.names("key") if whole.schema.find(name) not in per]
    whole = replace(whole, recipe=replace(whole.recipe, settings=whole.recipe.settings | {"key": key}))
    subjects = []
    for place, *spelled in shown:
        label = ", ".join(f"{words.text(c.name)} = {words.text(v)}" for c, v in zip(per, spelled, strict=True))
        source = whole.source and of_group(whole.source, place)
        subjects.append((label, replace(whole, rows=of_group(whole.rows, place), source=source, parts=len(shown))))
    return Opened(subjects, space.count(groups))
