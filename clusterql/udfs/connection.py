"""Puts the functions on a DuckDB connection."""

import json
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType

from clusterql.errors import InputError
from clusterql.sql import source
from clusterql.sql.text import literal
from clusterql.udfs import binding, functions, packing, steps, watch
from clusterql.udfs.arguments import PATH, SOURCE
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.distributed import sessions
from clusterql.udfs.models import streaming

_registering = threading.Lock()

# A server sets this. It gets the SQL that each source argument stands for, and raises InputError to refuse it.
vet_source: Callable[[str], None] | None = None


class Connection(duckdb.DuckDBPyConnection):
    """A DuckDB connection whose cursors have the functions too, and whose `interrupt` stops a running fit."""

    __slots__ = ()  # the same layout as its base, so that an open connection can become one

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return _add_macros(super().cursor(), sessions.scheduler_of(_session(self)))

    def duplicate(self) -> duckdb.DuckDBPyConnection:
        return self.cursor()

    def interrupt(self) -> None:
        super().interrupt()
        watch.cancel(_session(self))


def connect(*args: Any, scheduler: Any = None, **kwargs: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with clusterql's functions on the connection. For `scheduler`, see `register`."""
    return register(duckdb.connect(*args, **kwargs), scheduler=scheduler)


def register(con: duckdb.DuckDBPyConnection, *, scheduler: Any = None) -> duckdb.DuckDBPyConnection:
    """Add clusterql's functions to `con`, and return it. This is safe to repeat, and writes nothing to the database.

    With `scheduler`, the address of a Dask scheduler or a Dask client, `con` and its cursors use its workers.
    """
    reached = sessions.reach(scheduler)
    watch.hear_ctrl_c()
    with _registering:
        # UDFs belong to the database, and adding one twice would abort the caller's transaction.
        if not con.execute("FROM duckdb_functions() WHERE function_name = '_clusterql_step'").fetchall():
            _add_udfs(con)
    return _add_macros(con, reached)


def _open_call(function: str, given: str, keeps_order: bool) -> str:
    """An argument's text may be computed, so only here is it known."""
    if vet_source:
        values = json.loads(given)
        try:
            for argument in TABLE_FUNCTIONS[function].arguments:
                if argument.domain is SOURCE and SOURCE.admits(text := values[argument.name]):
                    vet_source(text if source.is_query(text) else source.select_all(text))
                elif argument.domain is PATH and PATH.admits(text := values[argument.name]):
                    vet_source(f"FROM read_csv({literal(text)})")
        except InputError as error:
            return f"FROM query(error({literal(f'{function}: {error}')}))"
    return binding.open_call(function, given, keeps_order)


def _add_udfs(con: duckdb.DuckDBPyConnection) -> None:
    # These must be module-level functions: DuckDB drops its reference when `con` closes, but goes on calling them.
    con.create_function("_clusterql_open", _open_call)
    con.create_function("_clusterql_note", binding.note_source)
    con.create_function("_clusterql_plan", binding.write_plan)
    for name, function, answer in (
        ("_clusterql_step", steps.run_step, steps.ANSWER_TYPE),
        ("_clusterql_pack", packing.pack, "BLOB"),
        ("_clusterql_predict", streaming.predict_batch, streaming.ANSWER_TYPE),
    ):
        con.create_function(
            name,
            function,
            return_type=con.sqltype(answer),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
            side_effects=True,  # or DuckDB may run one while it plans, twice, or once for several equal rows
        )


def _session(con: duckdb.DuckDBPyConnection) -> str:
    return f"{id(con):x}"


@cache
def _macros() -> str:
    return ";\n".join(function.macro() for function in functions.FUNCTIONS)


def _add_macros(con: duckdb.DuckDBPyConnection, scheduler: Any) -> duckdb.DuckDBPyConnection:
    con.execute(f"CREATE OR REPLACE TEMP MACRO _clusterql_session() AS {literal(_session(con))};\n{_macros()}")
    con.__class__ = Connection
    sessions.attach(con, _session(con), scheduler)
    return con
