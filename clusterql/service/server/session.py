"""One client's DuckDB connection: its transaction, and the statements that DuckDB runs for it."""

import math
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
from pg_mimic import PgError

from clusterql.service.lexing import Word, words
from clusterql.service.server import catalog, limits
from clusterql.service.server.database import Database
from clusterql.service.server.errors import CANCELLED, DENIED
from clusterql.service.server.result import Result, Shape
from clusterql.service.server.settings import Settings
from clusterql.sql.schema import Column
from clusterql.sql.text import identifier, literal

QUERY_STARTS = {"select", "from", "with", "values", "table", "pivot", "unpivot", "describe", "show", "summarize", "("}
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE_INTO", "CREATE", "DROP", "ALTER", "MULTI", "VACUUM"}
_WRITING_WORDS = {"insert", "update", "delete", "merge", "create", "drop", "alter", "truncate"}
_COUNTED = {"INSERT": "INSERT 0", "UPDATE": "UPDATE", "DELETE": "DELETE", "MERGE_INTO": "MERGE"}
_SHARED = re.compile(r"(create|drop)( or replace| persistent| temp| temporary)* (secret|external)\b")


class Session:
    """`status` is what the client believes: I for idle, T in a transaction, E in a failed one.

    DuckDB's own transaction opens at the first statement that needs one. All but `stop` is for one thread.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.settings = Settings(database.options.timeout, database.options.write)
        self.status = "I"
        self.modes: dict[str, str] = {}  # what this transaction has in place of the default_transaction_* settings
        self.deadline = math.inf
        self.stopped: PgError | None = None
        self._con = database.cursor()
        self._begun = self._has_written = False
        self._lasting: list[Result] = []  # of cursors WITH HOLD
        self._results: list[Result] = []  # of this transaction. Only the last may still be reading
        self._reader: Any = None
        self._stoppable = False
        self._stopping = threading.Lock()

    @contextmanager
    def working(self) -> Iterator[None]:
        """The time in which `stop` has effect. A commit or rollback must not be hit."""
        with self._stopping:
            self._stoppable, self.stopped = True, None
        self.deadline = time.monotonic() + (self.settings.timeout or math.inf)
        try:
            yield
        except Exception:
            if self.stopped:
                raise self.stopped from None
            raise
        finally:
            self._spare()

    def stop(self, why: str) -> None:
        """From any thread. DuckDB forgets an interrupt when a statement starts, so repeat this until the work ends."""
        with self._stopping:
            if self._stoppable:
                self.stopped = self.stopped or PgError(CANCELLED, f"canceling statement due to {why}")
                self._con.interrupt()

    def _spare(self) -> None:
        with self._stopping:
            self._stoppable, self.deadline = False, math.inf

    def mode(self, name: str) -> str:
        if name == "read_only" and not self.database.options.write:
            return "on"
        return self.modes.get(name) or self.settings.values[f"default_transaction_{name}"]

    @property
    def is_pinned(self) -> bool:
        """Whether DuckDB's transaction could not be swapped for a new one unnoticed."""
        return self._has_written or (self._begun and not self.mode("isolation").startswith("read"))

    def finish(self, *, commit: bool) -> None:
        """End DuckDB's transaction, and with it the open results."""
        self._spare()
        for result in self._results:
            result.close(PgError("34000", "the cursor's transaction has ended"))
        begun, self._results, self._begun, self._has_written = self._begun, [], False, False
        if begun:
            self._abort()
            if commit:
                self._con.commit()
            else:
                with suppress(duckdb.TransactionException):
                    self._con.rollback()

    def rest(self) -> None:
        """Before waiting for the client. Under READ COMMITTED an idle reader keeps no snapshot."""
        self._results = [result for result in self._results if result.is_reading or result.held_bytes]
        if not (self.is_pinned or self._results):
            self.finish(commit=True)

    def release(self, result: Result) -> None:
        """Keep `result` beyond the transaction."""
        self._free()
        self._results.remove(result)
        self._lasting = [each for each in (*self._lasting, result) if each.held_bytes]

    def drop(self, result: Result) -> None:
        if result.is_reading and result in self._results:
            self._abort()
        result.close()

    def close(self) -> None:
        self.finish(commit=False)
        self._con.close()

    def configure(self, name: str, value: str | None) -> None:
        value = self.settings.checked(name, value)
        if name == "timezone":
            self._execute(f"SET SESSION TimeZone = {literal(_zone(value))}")
        elif name == "search_path":
            # As in PostgreSQL, a schema that is not there is passed over: clients name "$user" and public.
            there = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
            schemas = {schema.lower() for (schema,) in self._execute(there).fetchall()}
            path = [identifier(word.value) for word in words(value) if word.value.lower() in schemas]
            self._execute(f"SET search_path = {literal(','.join(path or ['main']))}")
        self.settings.values[name] = value

    def plan(self, sql: str) -> str:
        sql = self._admitted(sql)
        with suppress(duckdb.ParserException):  # which the plan reports too
            self._kind(sql)
        return self._execute(f"SELECT json_serialize_plan({literal(sql)})").fetchall()[0][0]

    def describe(self, sql: str) -> list[Column] | None:
        """The statement's columns, if it gives rows. It is not run."""
        sql = self._admitted(sql)
        kind = self._kind(sql)
        if kind == "EXPLAIN":
            return [Column("explain_key", "VARCHAR"), Column("explain_value", "VARCHAR")]
        query = sql if kind == "SELECT" else _returned(sql) if kind in _COUNTED else None
        if query is None:
            return None
        described = self._execute(f"DESCRIBE (\n{query}\n)").fetchall()
        return [Column(catalog.column_name(name), type) for name, type, *_ in described]

    def run(self, sql: str, formats: Sequence[int]) -> Result:
        sql = self._admitted(sql)
        kind = self._kind(sql)
        if self.mode("read_only") == "off":  # a query or an EXPLAIN may hold a write
            self._has_written |= kind in _WRITES or any(word.key in _WRITING_WORDS for word in words(sql))
        if kind in ("SELECT", "EXPLAIN"):
            return self.read(f"{kind} {{}}", sql, formats)
        if kind in _COUNTED and _returned(sql):
            return self.read(f"{_COUNTED[kind]} {{}}", sql, formats)
        rows = self._execute(sql).fetchall()
        if kind in _COUNTED:
            return Result(f"{_COUNTED[kind]} {rows[0][0]}")
        lead = [word.text.upper() for word in words(sql)[:6] if word.key not in ("or", "replace", "temp", "unique")]
        return Result(" ".join(lead[: 2 if lead[0] in ("CREATE", "DROP", "ALTER") else 1]))

    def read(self, tag: str, query: str, formats: Sequence[int]) -> Result:
        """For SQL that has been checked, or is the server's own."""
        self._begin()
        relation = self._con.sql(query)
        names = map(catalog.column_name, relation.columns)
        shape = Shape([Column(name, str(type)) for name, type in zip(names, relation.types, strict=True)], formats)
        self._reader = shape.reader(relation)
        self._results.append(Result(tag, shape, shape.messages(self._reader)))
        return self._results[-1]

    def _admitted(self, sql: str) -> str:
        self.database.guard.check(sql)
        rewritten = catalog.rewritten(re.sub(r"(?i)^call\b", "FROM", sql), self.settings.values)
        if rewritten != sql:  # words that were apart may now stand together
            self.database.guard.check(rewritten.replace(catalog.HOME, "catalog"))
        return rewritten

    def _kind(self, sql: str) -> str:
        """SELECT for any query. A statement that this client may not run is an error."""
        self._free()
        try:
            (statement,) = self._con.extract_statements(sql)
            kind = statement.type.name
        except ValueError:  # a kind that has no name in Python
            kind = ""
        found = words(sql)
        lead = " ".join(word.key for word in found[:6])
        if kind == "MULTI" and found[0].key not in _WRITING_WORDS:  # a PIVOT, which first makes a temporary type
            kind = "SELECT" if found[0].key in QUERY_STARTS else ""
        if kind == "EXPLAIN":
            self._kind(sql[_explained(found).start :])
        elif kind in _WRITES and not _SHARED.match(lead):
            if self.mode("read_only") == "on":
                where = "transaction" if self.database.options.write else "server, which was started without --write"
                raise PgError("25006", f"cannot execute {found[0].key.upper()} in a read-only {where}")
        elif kind != "SELECT" and not (kind == "SET" and lead.startswith(("set variable ", "reset variable "))):
            raise PgError(DENIED, f"permission denied: the server does not run this kind of {found[0].key.upper()}")
        return kind

    def _execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        self._begin()
        return self._con.execute(sql)

    def _begin(self) -> None:
        if self.stopped:
            raise self.stopped
        self._free()
        if not self._begun:
            self._begun = True
            # A query can write too, by nextval.
            self._con.execute(f"BEGIN TRANSACTION READ {'ONLY' if self.mode('read_only') == 'on' else 'WRITE'}")

    def _free(self) -> None:
        """Make the connection ready for another statement."""
        if self._results and self._results[-1].is_reading:
            *others, last = *self._lasting, *self._results
            last.hold(limits.KEPT_BYTES - sum(result.held_bytes for result in others))
        self._abort()

    def _abort(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None
        self._con.abort()


def _zone(name: str) -> str:
    """In PostgreSQL's GMT+3, as JDBC sends it, the sign is that of POSIX."""
    return re.sub(r"(?i)^(?:GMT|UTC)([+-])0?(\d+)(?::00)?$", r"Etc/GMT\1\2", name)


def _explained(found: Sequence[Word]) -> Word:
    """The first word of the statement after EXPLAIN and its options."""
    rest = list(found[2 if found[1].key in ("analyze", "analyse") else 1 :])
    if rest[0].text == "(" and rest[1].key not in QUERY_STARTS:
        return rest[[word.text for word in rest].index(")") + 1]
    return rest[0]


def _returned(sql: str) -> str | None:
    """A query with the columns of a write's RETURNING clause, if it has one."""
    outer, depth = [], 0
    for word in words(sql):
        outer += [word] * (depth == 0)
        depth += (word.text == "(") - (word.text == ")")
    keys = [word.key for word in outer]
    if "returning" not in keys:
        return None
    first = next(place for place, key in enumerate(keys) if key in ("into", "update", "from")) + 1
    ends = {"(", "set", "where", "using", "returning", "by", "default", *QUERY_STARTS}
    last = next(place for place in range(first + 1, len(keys)) if keys[place] in ends)
    return f"SELECT {sql[outer[keys.index('returning')].end :]}\nFROM {sql[outer[first].start : outer[last].start]}"
