"""Versions as a folder of Parquet files, one for each."""

import glob
import os
import re
import uuid
from pathlib import Path

import duckdb

from clusterql.engine.change.transitions import Rules
from clusterql.sql.text import identifier, listed, literal
from clusterql.storage.request import Overtaken, Request
from clusterql.udfs.binding import starting

_FILE = re.compile(r"version_(\d+)\.parquet")


def store(con: duckdb.DuckDBPyConnection, name: str, request: Request) -> int:
    folder = Path(name).expanduser()
    if "://" in name:
        raise duckdb.InvalidInputException("save: a folder of versions must be on a file system, not at a URL")
    files = _versions(folder)
    with starting(None if files else name):
        return _add(con, folder, files, request)


def _add(con: duckdb.DuckDBPyConnection, folder: Path, files: dict[int, Path], request: Request) -> int:
    # Matching looks back no further than its memory, so older files need not be opened.
    memory = request.options.get("memory")
    recent = [
        literal(glob.escape(str(files[n]))) for n in sorted(files)[-1 - (Rules.memory if memory is None else memory) :]
    ]
    history = f"FROM read_parquet([{listed(recent)}], hive_partitioning = false)" if files else None
    rows, parameters = request.rows(history)
    version = max(files, default=0) + 1
    columns = listed(
        _storable(column, type) for column, type, *_ in con.execute(f"DESCRIBE {rows}", parameters).fetchall()
    )
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid.uuid4().hex}.draft"  # readers take *.parquet alone
    try:
        copy = f"COPY (SELECT {columns} {rows}) TO {literal(str(draft))} (FORMAT parquet, COMPRESSION zstd)"
        if con.execute(copy, parameters).fetchall()[0][0] == 0:
            return request.nothing_added(con, history)
        _publish(draft, folder / f"version_{version:06}.parquet")
    finally:
        draft.unlink(missing_ok=True)
    return version


def _versions(folder: Path) -> dict[int, Path]:
    files = list(folder.glob("**/*.parquet"))
    versions = {
        int(match[1]): file for file in files if file.parent == folder and (match := _FILE.fullmatch(file.name))
    }
    if strangers := set(files) - set(versions.values()):
        raise duckdb.InvalidInputException(
            f"save: {min(strangers)} is not a version, and readers would take it for one. Use a folder of its own"
        )
    return versions


def _storable(column: str, type: str) -> str:
    """DuckDB writes HUGEINT to Parquet as DOUBLE, which would round ids and sums."""
    name = identifier(column)
    exact = re.sub(r"""("(?:[^"]|"")*"|'(?:[^']|'')*')|\bU?HUGEINT\b""", lambda m: m[1] or "DECIMAL(38,0)", type)
    return name if exact == type else f"CAST({name} AS {exact}) AS {name}"


def _publish(draft: Path, final: Path) -> None:
    """The file appears whole or not at all, and never in place of another writer's."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    try:
        os.link(draft, final)
    except FileExistsError as error:
        raise Overtaken(f"save: another writer stored {final}") from error
    if os.name == "posix":
        directory = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
