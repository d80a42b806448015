"""`save`: store a query's result as the next version."""

import os
import random
import re
import time
from contextlib import suppress
from datetime import date
from typing import Any

import duckdb

from clusterql.sql import source
from clusterql.storage import folder, table
from clusterql.storage.request import Overtaken, Request
from clusterql.udfs.connection import Connection, register

_ATTEMPTS = 20


def save(
    con: duckdb.DuckDBPyConnection,
    history: str | os.PathLike[str],
    query: str,
    *,
    key: str | list[str] | None = None,
    per: str | list[str] | None = None,
    as_of: str | date | int | None = None,
    **options: Any,
) -> int:
    """Store the result of `query` as the first or next version of `history`, and return that version's number.

    `history` is a table's name, or a folder for Parquet files: a Path, or text with a slash such as 'segments/'.
    The other arguments are those of `next_version`. A retry with the latest `as_of` and the same result stores nothing
    and returns the latest number. The query may name `history` as `previous` on the first run too.

    A table is written in the caller's transaction if there is one. Otherwise a writer that another has overtaken
    runs its query again and takes the following number.
    """
    if not isinstance(con, Connection):
        register(con)
    name = os.fspath(history)
    request = Request(query, {"key": key, "per": per, "as_of": as_of} | options)
    store = folder.store if not isinstance(history, str) or source.is_folder(name) else table.store
    # The query may name dataframes of the caller's, which DuckDB looks for in the calling frame alone.
    (scanned,) = con.execute("SELECT current_setting('python_scan_all_frames')").fetchall()[0]
    if not scanned:
        con.execute("SET python_scan_all_frames = true")
    try:
        for attempt in range(_ATTEMPTS - 1):
            try:
                return store(con, name, request)
            except Overtaken:
                time.sleep(random.uniform(0, 0.02 * (attempt + 1)))
        return store(con, name, request)
    except duckdb.Error as error:  # without the excerpt of a statement that the caller never wrote
        raise type(error)(re.sub(r"\n\nLINE 1: .*(first|next)_v.*", "", str(error), flags=re.DOTALL)) from None
    finally:
        if not scanned:
            with suppress(duckdb.TransactionException):  # the caller's transaction has failed, and takes no statement
                con.execute("RESET python_scan_all_frames")
