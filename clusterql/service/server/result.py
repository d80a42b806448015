"""A statement's answer, read from DuckDB only as fast as the client takes it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
from pg_mimic import PgError
from pg_mimic.messages import FieldSpec

from clusterql.service.server import rows, types
from clusterql.service.server.errors import BAD_MESSAGE, OVER_LIMIT
from clusterql.sql.schema import Column
from clusterql.sql.text import listed

_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Shape:
    columns: Sequence[Column]
    formats: Sequence[int] = ()  # as in a Bind message: none for text, one for all columns, or one for each

    @property
    def types(self) -> list[types.Type]:
        return [types.of(column.type) for column in self.columns]

    @property
    def binary(self) -> list[bool]:
        return binary_flags(self.formats, len(self.columns))

    @property
    def fields(self) -> list[FieldSpec]:
        return [
            FieldSpec(column.name, type.oid, 0, 0, type.size, types.modifier(column.type), int(binary))
            for column, type, binary in zip(self.columns, self.types, self.binary, strict=True)
        ]

    def reader(self, relation: duckdb.DuckDBPyRelation) -> Any:
        """Starts the query. The batches are what `messages` takes."""
        values = [
            "@" if column.type == "VARCHAR" else type.binary if binary else type.text
            for column, type, binary in zip(self.columns, self.types, self.binary, strict=True)
        ]
        if set(values) != {"@"}:  # a projection costs a small query more than its work does
            relation = relation.project(listed(f"{v.replace('@', f'#{n}')} AS c{n}" for n, v in enumerate(values, 1)))
        # Only a relation's reader streams. That of execute() first gathers all the rows.
        return relation.to_arrow_reader(_BATCH_ROWS)

    def messages(self, batches: Iterable[Any]) -> Iterator[Any]:
        kinds, binary = self.types, self.binary
        return (rows.messages(batch.columns, kinds, binary) for batch in batches if batch.num_rows)


def binary_flags(formats: Sequence[int], count: int) -> list[bool]:
    if len(formats) not in (0, 1, count):
        raise PgError(BAD_MESSAGE, f"{len(formats)} formats were given for {count} values")
    return [bool(code) for code in (formats if len(formats) == count else list(formats or [0]) * count)]


class Result:
    """`batches` are arrays of DataRow messages. `tag` ends the answer; in it, {} stands for the number of rows sent."""

    def __init__(self, tag: str, shape: Shape | None = None, batches: Iterator[Any] | None = None) -> None:
        self.tag = tag
        self.shape = shape
        self._batches = batches
        self._ready: deque[Any] = deque()
        self._failure: PgError | None = None

    @property
    def is_reading(self) -> bool:
        """Whether DuckDB has rows of it still."""
        return self._batches is not None

    @property
    def held_bytes(self) -> int:
        return sum(messages.nbytes for messages in self._ready)

    def take(self, most: int | None) -> Iterator[Any]:
        """Arrays of messages, until there are `most` or no more."""
        while most != 0 and (self._ready or self._read()):
            messages = self._ready.popleft()
            if most is not None:
                if len(messages) > most:
                    self._ready.appendleft(messages[most:])
                    messages = messages[:most]
                most -= len(messages)
            yield messages

    def part(self, tag: str, most: int | None) -> "Result":
        return Result(tag, self.shape, self.take(most))

    def hold(self, room: int) -> None:
        """Read the rest now, since a DuckDB connection has one open result."""
        room -= self.held_bytes
        while self._read():
            room -= self._ready[-1].nbytes
            if room < 0:
                why = "too many rows of a cursor were unread when another statement ran. Read it to its end first"
                self.close(PgError(OVER_LIMIT, why))
                return

    def close(self, failure: PgError | None = None) -> None:
        self._batches, self._failure = None, failure
        self._ready.clear()

    def _read(self) -> bool:
        if self._failure:
            raise self._failure
        batch = next(self._batches, None) if self._batches else None
        if batch is None:
            self._batches = None
        else:
            self._ready.append(batch)
        return batch is not None
