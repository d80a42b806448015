"""Parameters such as $1. Their values go into the statement as quoted constants.

That is what PostgreSQL's rules come to: one without a type takes its type from where it stands, as a string constant
does in DuckDB. And the guard sees the whole of what will run.
"""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal, localcontext
from itertools import pairwise
from typing import Any

from pg_mimic import ARRAY_OID, PgError
from pg_mimic import types as oids
from pg_mimic.arrays import parse_array_literal

from clusterql.service.lexing import spliced, words
from clusterql.service.server import types
from clusterql.service.server.errors import BAD_MESSAGE, OVER_LIMIT
from clusterql.service.server.types import Type
from clusterql.sql.text import listed, literal
from clusterql.udfs.arguments import Argument
from clusterql.udfs.declaration import TABLE_FUNCTIONS

_MOST = 2**15 - 1  # the protocol counts them in 16 bits
_SAMPLES = (("DOUBLE", 0.5), ("BIGINT", 2), ("BOOLEAN", True))
_CAST = re.compile(r"\s*::\s*(?:double precision|\w+(?: with(?:out)? time zone)?)(?:\([\d, ]*\))?(?:\[\])?", re.I)
# DuckDB takes oid for BIGINT. But asyncpg asks what int8[] is by a query with an oid[], which it must know already.
_OID_CASTS = {"::oid[]": types.BY_OID[ARRAY_OID[oids.OID]]}
# JDBC sends dates and times without a type and with an offset, which PostgreSQL ignores unless the type has a zone.
_ZONED = re.compile(rb"(\d{4}-\d\d-\d\d|(?:\d{4}-\d\d-\d\d )?\d\d:\d\d:[\d.]+) ?[+-]\d\d(?::\d\d)*")
_BRACED = re.compile(rb"\{.*\}", re.DOTALL)  # psycopg sends a list of strings so, without a type
_DIGITS = 38  # of a DECIMAL


@dataclass(frozen=True)
class _Mark:
    number: int  # from 0
    start: int
    end: int


class Template:
    """A statement with places for parameters."""

    def __init__(self, sql: str, declared: Sequence[int], plan: Callable[[str], str]) -> None:
        """`plan` gives DuckDB's plan of a statement, as JSON."""
        self.sql = sql
        self._plan = plan
        self._words = words(sql) if "$" in sql else []
        self._marks = [
            _Mark(int(number.text) - 1, sign.start, number.end)
            for sign, number in pairwise(self._words)
            if sign.text == "$" and re.fullmatch(r"[1-9]\d{0,8}", number.text)
        ]
        count = max([len(declared), *(mark.number + 1 for mark in self._marks)])
        if count > _MOST:
            raise PgError(OVER_LIMIT, f"a statement takes at most {_MOST} parameters")
        self.types: list[Type | None] = [*map(types.BY_OID.get, declared), *[None] * (count - len(declared))]

    def filled(self, values: Sequence[bytes | None], binary: Sequence[bool]) -> str:
        if len(values) != len(self.types):
            raise PgError(BAD_MESSAGE, f"{len(values)} parameters were given, but the statement has {len(self.types)}")
        untyped = {n: value for n, value in enumerate(values) if value and not self.types[n]}
        braced = {n for n, value in untyped.items() if _BRACED.fullmatch(value)}
        for number, argument in self._arguments() if braced else ():
            if number in braced and argument.domain.admits(["name"]):
                self.types[number] = types.of("VARCHAR[]")
        if braced or any(map(_ZONED.fullmatch, untyped.values())):
            self.infer()
        try:
            return self._with([_constant(*given) for given in zip(values, self.types, binary, strict=True)])
        except (ValueError, ArithmeticError, IndexError, struct.error) as error:
            raise PgError("22P02", f"a parameter cannot be read: {error}") from None

    def sample(self) -> str:
        """The statement with stand-ins, which is enough to learn its columns."""
        constants = [_null(type) for type in self.types]
        for number, argument in self._arguments():
            if argument.required:
                constants[number] = str(_sample(argument)[1] or constants[number])
        return self._with(constants)

    def infer(self) -> None:
        """Give each parameter a type, for a client that asks."""
        for mark in self._marks:
            if not self.types[mark.number] and (cast := _CAST.match(self.sql, mark.end)):
                self.types[mark.number] = _OID_CASTS.get(cast[0]) or _planned(self._plan(f"SELECT $1{cast[0]}")).get(0)
        for number, argument in self._arguments():
            self.types[number] = self.types[number] or types.of(_sample(argument)[0])
        if unknown := [number for number, type in enumerate(self.types) if type is None]:
            found = _planned(self._plan(self._open(unknown)))
            for number in unknown:
                self.types[number] = found.get(number) or self._infer_alone(number)

    def _infer_alone(self, number: int) -> Type:
        """One that DuckDB cannot place, as in `SELECT $1` or `$1 + 1`, spoils the plan for all."""
        sql = self._open([number])
        if found := _planned(self._plan(sql)).get(number):
            return found
        as_item, lists = re.subn(rf"(?i)\b(?:any|all)\s*(\(\s*\${number + 1}\s*\))", r"\1", sql)
        if lists and (found := _planned(self._plan(as_item)).get(number)):
            return types.of(f"{found.own[0]}[]")
        for candidate in map(types.of, ("VARCHAR", "DOUBLE", "BIGINT")):
            self.types[number] = candidate
            if not json.loads(self._plan(self.sample()))["error"]:
                return candidate
        return types.TEXT

    def _with(self, constants: Sequence[str]) -> str:
        # The spaces keep a constant from joining the word before it, as a quote would join an E.
        return spliced(self.sql, [(mark.start, mark.end, f" {constants[mark.number]} ") for mark in self._marks])

    def _open(self, numbers: Sequence[int]) -> str:
        """With stand-ins for all but those."""
        samples = {number: _sample(argument)[1] for number, argument in self._arguments() if argument.required}
        wanted = set(numbers)
        return self._with(
            [f"${n + 1}" if n in wanted else str(samples.get(n) or _null(type)) for n, type in enumerate(self.types)]
        )

    def _arguments(self) -> Iterator[tuple[int, Argument]]:
        """The parameters that are arguments of our table functions, which DuckDB cannot bind without values."""
        found, marks = self._words, {mark.start: mark.number for mark in self._marks}
        calls: list[tuple[Sequence[Argument], int]] = []  # the open brackets: whose arguments, and how many are past
        for place, word in enumerate(found):
            if word.text in ("(", "[", "{"):
                function = TABLE_FUNCTIONS.get(found[place - 1].value.lower()) if word.text == "(" else None
                calls.append((function.arguments if function else (), 0))
            elif calls and word.text in (")", "]", "}"):
                calls.pop()
            elif calls and word.text == ",":
                calls[-1] = calls[-1][0], calls[-1][1] + 1
            elif calls and word.start in marks:
                arguments, past = calls[-1]
                if found[place - 1].text in (":=", "=>"):
                    named = found[place - 2].value.lower()
                    yield from ((marks[word.start], a) for a in arguments if a.name == named)
                elif found[place - 1].text in ("(", ",") and past < len(arguments):
                    yield marks[word.start], arguments[past]


def _sample(argument: Argument) -> tuple[str, Any]:
    return next(((own, value) for own, value in _SAMPLES if argument.domain.admits(value)), ("VARCHAR", None))


def _planned(plan: str) -> dict[int, Type]:
    found = {}

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("expression_class") == "BOUND_PARAMETER" and node["identifier"].isdigit():
            type = node["return_type"]
            own = f"{type['type_info']['child_type']['id']}[]" if type["id"] in ("LIST", "ARRAY") else type["id"]
            found[int(node["identifier"]) - 1] = types.of(own)
        return node

    json.loads(plan, object_hook=note)
    return found


def _null(type: Type | None) -> str:
    return f"CAST(NULL AS {type.own[0]})" if type else "NULL"


def _constant(data: bytes | None, type: Type | None, binary: bool) -> str:
    if data is None:
        return _null(type)
    if type is None:
        if binary:
            raise ValueError("it is binary, and of a type that the server does not know")
        return _quoted(data.decode())
    value = _decoded(data, type) if binary else parse_array_literal(data.decode()) if type.element else data.decode()
    return _typed(value, type, binary)


def _decoded(data: bytes, type: Type) -> Any:
    """As text, or a list of texts. The library would lose the ends of time and an interval's signs."""
    if type.oid in (oids.DATE, oids.TIMESTAMP, oids.TIMESTAMPTZ) and data[:1] in (b"\x7f", b"\x80"):
        return "infinity" if data[0] == 0x7F else "-infinity"
    if type.oid == oids.INTERVAL:
        return "{2} months {1} days {0} microseconds".format(*struct.unpack("!qii", data))
    if type.oid == types.TIMETZ:
        west = struct.unpack("!i", data[8:])[0]
        return (
            f"{oids.decode_binary_param(oids.TIME, data[:8])}{'-' if west > 0 else '+'}{timedelta(0, abs(west))!s:0>8}"
        )
    with localcontext(prec=1000):  # or it rounds a decimal to 28 digits
        return oids.decode_binary_param(type.oid, data)


def _typed(value: Any, type: Type, binary: bool) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, list):
        items = listed(_typed(item, type.element or type, binary) for item in value)
        return f"[{items}]" if any(value) else f"CAST([{items}] AS {type.own[0]})"
    if type.own[0] == "VARCHAR":  # drivers send dates as this, counting on the cast that a bare constant gets
        return _quoted(value)
    if type.oid == oids.BYTEA and value.startswith("\\x"):
        return f"unhex({_quoted(value[2:])})"
    if type.oid in (oids.DATE, oids.TIME, oids.TIMESTAMP) and (zoned := _ZONED.fullmatch(value.encode())):
        value = zoned[1].decode()
    if type.oid == oids.TIMESTAMPTZ and binary and not value.endswith("infinity"):
        value += "+00"
    return f"CAST({_quoted(value)} AS {_exact(value) if type.oid == oids.NUMERIC else type.own[0]})"


def _exact(text: str) -> str:
    """The type that holds this number."""
    _, digits, exponent = Decimal(text).as_tuple()
    if not isinstance(exponent, int):
        return "DOUBLE"
    scale = max(-exponent, 0)
    precision = max(len(digits) + max(exponent, 0), scale + 1)
    return f"DECIMAL({precision}, {scale})" if precision <= _DIGITS else "DOUBLE" if scale else "BIGNUM"


def _quoted(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character")
    return literal(text)
