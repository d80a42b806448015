"""Runs a script in one transaction, for `clusterql run` and for the server's jobs."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from clusterql.service.lexing import words
from clusterql.udfs.declaration import TABLE_FUNCTIONS

_WATCH_SECONDS = 0.05
_DATED = ("first_version", "next_version")
_PASSING = re.compile(
    "could not set lock|used by another process|conflict (on|with)|write-write conflict"
    '|failed to commit: .*duplicate key|duplicate key "version_lock: ',
    re.IGNORECASE,
)


class ScriptError(Exception):
    """Nothing of the script was stored."""

    def __init__(self, place: str, cause: object, *, passing: bool = False) -> None:
        super().__init__(f"{place}: {cause}")
        self.passing = passing  # whether the same run may well succeed later


def is_passing(error: duckdb.Error) -> bool:
    """Whether another process or transaction was in the way."""
    blocked = isinstance(error, duckdb.IOException | duckdb.TransactionException | duckdb.ConstraintException)
    return blocked and _PASSING.search(str(error)) is not None


@dataclass(frozen=True)
class _Statement:
    place: str  # file:line
    sql: str
    is_query: bool


class Script:
    def __init__(self, path: Path) -> None:
        """Reads and parses all of it, so that a slip in its last line costs no fit."""
        self.name = str(path)
        self._stopped = False
        self._ending = threading.Lock()  # no interrupt may hit a commit or a rollback
        try:
            self._statements = _parse(self.name, path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, duckdb.Error) as error:
            raise ScriptError(self.name, error) from None

    def run(self, con: duckdb.DuckDBPyConnection, as_of: str | int | None) -> list[Any]:
        """Commit all of it or nothing. Returns the rows of its queries, as Arrow tables."""
        with ThreadPoolExecutor(1) as thread:  # which leaves this one free to hear a signal
            done = thread.submit(self._run, con, as_of)
            while wait([done], _WATCH_SECONDS).not_done:
                with self._ending:
                    if self._stopped:
                        con.interrupt()
        return done.result()

    def stop(self) -> None:
        """Make `run` roll back, unless it is committing. For another thread, or a signal handler."""
        self._stopped = True

    def _run(self, con: duckdb.DuckDBPyConnection, as_of: str | int | None) -> list[Any]:
        place, results = self.name, []
        try:
            _date(con, as_of)
            con.begin()
            for statement in self._statements:
                place = statement.place
                self._go_on()
                if statement.is_query:  # read to the end, where a check may yet fail
                    results.append(con.sql(statement.sql).to_arrow_table())
                else:
                    con.execute(statement.sql).complete()
            place = f"{self.name}: at commit"
            with self._ending:
                self._go_on()
                con.commit()
        except duckdb.Error as error:
            with self._ending, suppress(duckdb.Error):  # a failed commit has rolled back already
                con.rollback()
            raise ScriptError(place, "stopped" if self._stopped else error, passing=is_passing(error)) from None
        return results

    def _go_on(self) -> None:
        if self._stopped:
            raise duckdb.InterruptException


def _parse(name: str, text: str) -> list[_Statement]:
    with duckdb.connect() as parser:
        parsed = [(statement.query, statement.type.name) for statement in parser.extract_statements(text)]
    found, position = [], 0
    for sql, kind in parsed:
        first = words(sql)[0]
        position = text.index(sql, position)
        line = text.count("\n", 0, position + first.start) + 1
        position += len(sql)
        if first.key in ("rollback", "abort"):
            raise ScriptError(f"{name}:{line}", "a script is one transaction. To undo it, fail: SELECT error('why')")
        if kind != "TRANSACTION":
            # With these blank lines, DuckDB's own "LINE n" counts as the file does.
            padded = "\n" * (line - 1) + sql[first.start :]
            is_query = kind == "SELECT" or first.key in ("pivot", "select", "from")
            found.append(_Statement(f"{name}:{line}", padded, is_query))
    return found


def _date(con: duckdb.DuckDBPyConnection, as_of: str | int | None) -> None:
    """Make `as_of` a variable, and the default of the functions that store versions."""
    con.execute("SET VARIABLE as_of = ?", [as_of])
    for function in map(TABLE_FUNCTIONS.__getitem__, _DATED):
        arguments = [a.but(default=as_of) if a.name == "as_of" else a for a in function.arguments]
        con.execute(replace(function, arguments=arguments).macro())
