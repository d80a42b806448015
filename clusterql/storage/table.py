"""Versions in a DuckDB table."""

import re
from contextlib import suppress

import duckdb

from clusterql.sql.history import HIGHEST_ID, LOCK
from clusterql.sql.source import is_query, name_parts, select_all, table_name
from clusterql.sql.text import identifier, literal
from clusterql.storage.request import Overtaken, Request
from clusterql.udfs.binding import starting


def store(con: duckdb.DuckDBPyConnection, name: str, request: Request) -> int:
    if is_query(name) or select_all(name) != f"FROM {table_name(name)}":
        raise duckdb.InvalidInputException(
            f"save: {literal(name)} is not a table's name. For Parquet files, give a folder such as 'segments/'"
        )
    if _in_transaction(con):
        return _append(con, name, request)
    con.begin()
    try:
        version = _append(con, name, request)
        con.commit()
    except BaseException as error:
        with suppress(duckdb.TransactionException):  # a failed commit has rolled back already
            con.rollback()
        clashes = duckdb.ConstraintException | duckdb.TransactionException
        if isinstance(error, clashes) and re.search("conflict|duplicate key", str(error), re.IGNORECASE):
            raise Overtaken(str(error)) from error
        raise
    return version


def _in_transaction(con: duckdb.DuckDBPyConnection) -> bool:
    """Asking by BEGIN would abort it."""
    return con.execute("SELECT txid_current()").fetchall() == con.execute("SELECT txid_current()").fetchall()


def _append(con: duckdb.DuckDBPyConnection, name: str, request: Request) -> int:
    table = table_name(name)
    history = name if _exists(con, name) else None
    rows, parameters = request.rows(history)
    if history:
        columns = [column.lower() for column, *_ in con.execute(f"DESCRIBE {table}").fetchall()]
        if HIGHEST_ID in columns:  # else it is no history, which next_version says, and must stay as it is
            if LOCK not in columns:  # a result by period
                con.execute(f"ALTER TABLE {table} ADD COLUMN {LOCK} INTEGER")
            _lock(con, name)
    statement = f"INSERT INTO {table} {rows}" if history else f"CREATE TABLE {table} AS {rows}"
    with starting(None if history else name):
        if con.execute(statement, parameters).fetchall()[0][0] == 0:
            return request.nothing_added(con, history)
    _lock(con, name)
    return con.execute(f"SELECT max(version) FROM {table}").fetchall()[0][0]


def _exists(con: duckdb.DuckDBPyConnection, name: str) -> bool:
    """Asked of the catalog, since reading a missing table would abort the transaction, or find a dataframe."""
    *path, table = name_parts(name)
    database, schema = "lower(database_name)", "lower(schema_name)"
    place = [
        "in_search_path(database_name, schema_name)",
        f"({schema} = lower($2) AND database_name IN (current_database(), 'temp')) OR {database} = lower($2)",
        f"{database} = lower($2) AND {schema} = lower($3)",
    ][min(len(path), 2)]
    found = f"FROM duckdb_tables() WHERE lower(table_name) = lower($1) AND ({place})"
    return bool(con.execute(found, [table, *path[:2]]).fetchall())


def _lock(con: duckdb.DuckDBPyConnection, name: str) -> None:
    """Snapshot isolation alone would let two writers store the same number."""
    index = identifier(f"{name_parts(name)[-1]}_{LOCK}")
    con.execute(f"CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {table_name(name)} ({LOCK})")
