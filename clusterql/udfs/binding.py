"""Turns a call of a table function into its plan, while DuckDB binds the query.

DuckDB's Python API has no table functions, but it runs a scalar UDF with constant arguments during binding, and
`query()` binds whatever SQL that UDF writes. A plan needs its sources' columns, so there are three moves:

1. `open_call` checks the arguments and writes a query that probes each source, then asks for the plan.
2. Binding a probe hands the source's column types to `note_source`. No row is read.
3. `write_plan` has the function write its SQL. If a file's columns call for other options, it probes again first.

One thread binds a query from left to right, so the notes wait in a thread-local. Nothing of them outlives binding:
a finished plan holds all that it needs to run.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from clusterql.errors import InputError
from clusterql.sql import source
from clusterql.sql.csv_files import CsvFile
from clusterql.sql.json_files import JsonFile
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema
from clusterql.sql.text import PREFIX, listed, literal
from clusterql.udfs import watch
from clusterql.udfs.arguments import SOURCE
from clusterql.udfs.declaration import TABLE_FUNCTIONS

_STORED = ("history", "previous", "labels", "model")  # the arguments that read what clusterql made
_MOST_WAITING = 256  # a call whose source fails to bind is never collected


@dataclass(frozen=True)
class Origin:
    """What a clustering function tells the call that reads its result, such as `first_version`."""

    per: list[str]
    key: list[str]
    features: list[dict[str, Any]]
    carried: bool = False  # whether its ids come from an earlier result
    of_documents: bool = False


@dataclass(frozen=True)
class Source:
    text: str
    relation: str
    schema: Schema
    origins: list[Origin]  # of the clustering functions inside it, outermost last

    @property
    def origin(self) -> Origin:
        """Of the outermost clustering function whose key is among the columns."""
        fitting = [origin for origin in self.origins if self.schema.find_all(origin.key)]
        return [Origin([], [], []), *self.origins, *fitting][-1]

    def held(self, pipeline: Pipeline) -> str:
        """A relation that is cheap to read more than once: tables and files as they are, computed rows held."""
        if not (self.origins or source.is_query(self.text)):
            return self.relation
        return pipeline.step("held", f"FROM {self.relation}", materialized=True)


@dataclass
class Call:
    arguments: dict[str, Any]
    pipeline: Pipeline
    sources: dict[str, Source] = field(default_factory=dict)
    origin: Origin | None = None
    files: dict[str, CsvFile | JsonFile] = field(default_factory=dict)
    noted: dict[str, dict[str, Schema]] = field(default_factory=dict)  # of each source's probes, by relation
    probes: Iterator[int] = field(default_factory=count)

    def __getitem__(self, argument: str) -> Any:
        """An argument's value, or None where the function has no such argument."""
        return self.arguments.get(argument)


class _Binder(threading.local):
    def __init__(self) -> None:
        self.waiting: dict[int, Call] = {}
        self.origins: list[tuple[int, Origin]] = []
        self.unborn: str | None = None


_binder = _Binder()
_serials = count()


@contextmanager
def starting(history: str | None) -> Iterator[None]:
    """While the first version of `history` is made, a `previous` that names it means a cold start."""
    _binder.unborn = history and _plain(history)
    try:
        yield
    finally:
        _binder.unborn = None


def _plain(name: str) -> str:
    if source.is_folder(name):
        return os.path.abspath(name).lower()
    return source.table_name(name).lower().removeprefix('"main".')


def text_file(text: str) -> CsvFile | JsonFile | None:
    """The file that a source names, if it is of a kind whose columns have to be found out."""
    return CsvFile(text) if source.is_csv(text) else JsonFile(text) if source.is_json(text) else None


def _or_failure(function: str, write: Callable[[], str]) -> str:
    """An exception would reach the user wrapped in a traceback, so SQL raises the error instead."""
    try:
        return write()
    except InputError as error:
        return f"FROM query(error({literal(f'{function}: {error}')}))"


def open_call(function: str, given: str, keeps_order: bool) -> str:
    def write() -> str:
        declared = TABLE_FUNCTIONS[function]
        serial = next(_serials)
        call = Call(declared.check(json.loads(given)), Pipeline(function, serial, keeps_order=keeps_order))
        if call["previous"] and _plain(call["previous"]) == _binder.unborn:
            call.arguments["previous"] = None
        sources = [a.name for a in declared.arguments if a.domain is SOURCE and call[a.name] is not None]
        call.files = {name: file for name in sources if (file := text_file(call[name]))}
        return _probe(serial, call, sources)

    watch.hear_ctrl_c()
    return _or_failure(function, write)


def _probe(serial: int, call: Call, sources: list[str]) -> str:
    _binder.waiting[serial] = call
    if len(_binder.waiting) > _MOST_WAITING:
        del _binder.waiting[min(_binder.waiting)]
    if not sources:
        return write_plan(serial)
    steps, probes = [], []
    for name in sources:
        call.noted[name] = {}
        file = call.files.get(name)
        for query in file.queries if file else [source.select_all(call[name], stored=name in _STORED)]:
            relation = f"{PREFIX}{serial}_{name}_{next(call.probes)}"
            steps.append(f"{relation} AS NOT MATERIALIZED ({query})")
            # Each column is wrapped in a list because DuckDB does not fold the typeof of a bare NULL.
            probes.append(
                f"SELECT struct_extract({{noted: 0}}, _clusterql_note({serial}, {literal(name)}, '{relation}', "
                f"to_json(struct_pack(UNPACK(typeof([COLUMNS(*)])))))) AS {PREFIX}probe FROM {relation} WHERE false"
            )
    union = " UNION ALL BY NAME ".join([*probes, f"FROM query(_clusterql_plan({serial}))"])
    return f"WITH {listed(steps)} SELECT * EXCLUDE ({PREFIX}probe) FROM ({union})"


def note_source(serial: int, argument: str, relation: str, types: str) -> str:
    if call := _binder.waiting.get(serial):
        schema = Schema(tuple(Column(name, type.removesuffix("[]")) for name, type in json.loads(types).items()))
        inside = [origin for made, origin in _binder.origins if made > serial]
        _binder.origins = [(made, origin) for made, origin in _binder.origins if made < serial]
        call.noted[argument][relation] = schema
        if len(call.noted[argument]) == 1:
            call.sources[argument] = Source(call[argument], relation, schema, inside)
    return "noted"


def write_plan(serial: int) -> str:
    call = _binder.waiting.pop(serial)
    function = call.pipeline.function

    def write() -> str:
        read = call.files
        call.files = {name: file.corrected(*call.noted[name].values()) for name, file in read.items()}
        if misread := [name for name in read if call.files[name] != read[name]]:
            return _probe(serial, call, misread)
        advice = [text for name, file in read.items() if (text := file.advice(call.sources[name].schema))]
        try:
            for name, file in read.items():
                given = call.sources[name]
                settings = {} if name in (*_STORED, "nodes") else call.arguments
                relation, schema = file.tidied(call.pipeline, given.relation, given.schema, settings)
                call.sources[name] = replace(given, relation=relation, schema=schema)
            return call.pipeline.query(TABLE_FUNCTIONS[function].plan(call))
        except InputError as error:
            raise InputError(". ".join([str(error), *advice[:1]])) from None

    plan = _or_failure(function, write)
    # A call that another's plan made for itself is no part of the user's query.
    if call.origin and not any(given.text.startswith(PREFIX) for given in call.sources.values()):
        _binder.origins = [*_binder.origins[-_MOST_WAITING:], (serial, call.origin)]
    return plan
