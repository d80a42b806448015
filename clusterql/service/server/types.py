"""DuckDB's types as PostgreSQL's, and the SQL that writes a value in either of the protocol's formats."""

from dataclasses import dataclass, replace
from functools import lru_cache

from pg_mimic import ARRAY_OID
from pg_mimic import types as oids

from clusterql.sql.schema import Column

TIMETZ = 1266  # which the library lacks

_TEXT = "CAST(@ AS VARCHAR)"
_JSON = "CAST(to_json(@) AS VARCHAR)"
_DECIMAL = rf"regexp_replace({_TEXT}, '^(-?)\.', '\10.')"
_MOMENT = rf"regexp_replace({_TEXT}, ' \(BC\)(.*)', '\1 BC')"
_MICROSECONDS = "epoch_us(@) - 946684800000000"  # PostgreSQL counts from the year 2000
_CLOCK = "(hour(@) * 60 + minute(@)) * 60000000 + microsecond(@)"


def _endless(value: str, bits: int) -> str:
    ends = f"if(@ > '2000-01-01', {2 ** (bits - 1) - 1}, {-(2 ** (bits - 1))})"
    return f"CAST(CASE WHEN isinf(@) THEN {ends} ELSE {value} END AS INT{bits})"


def _bytes(*fields: tuple[str, int]) -> str:
    """Integers of these widths, big-endian."""
    digits = [f"right(lpad(hex(CAST({value} AS BIGINT)), 16, '0'), {2 * width})" for value, width in fields]
    return f"unhex({' || '.join(digits)})"


@dataclass(frozen=True)
class Type:
    """In `text` and `binary`, @ stands for the value. They do only what `rows` cannot do on Arrow arrays."""

    oid: int
    name: str  # in pg_type
    spelled: str  # as format_type gives it
    size: int
    own: tuple[str, ...]  # DuckDB's types that go as this one. A parameter becomes the first
    text: str = _TEXT
    binary: str = _TEXT
    element: "Type | None" = None


_BIG = ("HUGEINT", "UHUGEINT", "UBIGINT", "BIGNUM")
_STAMPS = ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")
TEXT = Type(oids.TEXT, "text", "text", -1, ("VARCHAR",))
JSON = Type(oids.JSON, "json", "json", -1, ("JSON", "STRUCT", "MAP", "UNION", "TUPLE", "VARIANT"), _JSON, _JSON)
SCALARS = [
    TEXT,
    JSON,
    Type(oids.BOOL, "bool", "boolean", 1, ("BOOLEAN",), "@", "@"),
    Type(oids.BYTEA, "bytea", "bytea", -1, ("BLOB",), r"'\x' || lower(hex(@))", "@"),
    Type(oids.INT2, "int2", "smallint", 2, ("SMALLINT", "TINYINT", "UTINYINT"), "@", "@"),
    Type(oids.INT4, "int4", "integer", 4, ("INTEGER", "USMALLINT"), "@", "@"),
    Type(oids.INT8, "int8", "bigint", 8, ("BIGINT", "UINTEGER"), "@", "@"),
    Type(oids.FLOAT4, "float4", "real", 4, ("FLOAT",), "@", "@"),
    Type(oids.FLOAT8, "float8", "double precision", 8, ("DOUBLE",), "@", "@"),
    Type(oids.NUMERIC, "numeric", "numeric", -1, ("DECIMAL", *_BIG), _DECIMAL),
    Type(oids.UUID, "uuid", "uuid", 16, ("UUID",), binary=f"unhex(replace({_TEXT}, '-', ''))"),
    Type(oids.DATE, "date", "date", 4, ("DATE",), _MOMENT, _endless("@ - DATE '2000-01-01'", 32)),
    Type(
        oids.TIME, "time", "time without time zone", 8, ("TIME", "TIME_NS"), "CAST(CAST(@ AS TIME) AS VARCHAR)", _CLOCK
    ),
    Type(
        TIMETZ,
        "timetz",
        "time with time zone",
        12,
        ("TIME WITH TIME ZONE",),
        binary=_bytes((_CLOCK, 8), ("-timezone(@)", 4)),
    ),
    Type(
        oids.TIMESTAMP,
        "timestamp",
        "timestamp without time zone",
        8,
        _STAMPS,
        _MOMENT.replace("@", "CAST(@ AS TIMESTAMP)"),
        _endless(_MICROSECONDS, 64).replace("@", "CAST(@ AS TIMESTAMP)"),
    ),
    Type(
        oids.TIMESTAMPTZ,
        "timestamptz",
        "timestamp with time zone",
        8,
        ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"),
        _MOMENT.replace("@", "CAST(@ AS TIMESTAMPTZ)"),
        _endless(_MICROSECONDS, 64).replace("@", "CAST(@ AS TIMESTAMPTZ)"),
    ),
    Type(
        oids.INTERVAL,
        "interval",
        "interval",
        16,
        ("INTERVAL",),
        f"replace({_TEXT}, 'month', 'mon')",
        _bytes((_CLOCK, 8), ("day(@)", 4), ("year(@) * 12 + month(@)", 4)),
    ),
    # No column goes as one of these, but parameters come as them.
    replace(TEXT, oid=oids.VARCHAR, name="varchar", spelled="character varying"),
    replace(TEXT, oid=oids.BPCHAR, name="bpchar", spelled="character"),
    replace(TEXT, oid=oids.NAME, name="name", spelled="name"),
    replace(JSON, oid=oids.JSONB, name="jsonb", spelled="jsonb"),
    Type(oids.OID, "oid", "oid", 4, ("BIGINT",)),
]


def _array(element: Type) -> Type:
    text, binary = (
        each if each == "@" else f"list_transform(@, lambda item: {each.replace('@', 'item')})"
        for each in (element.text, element.binary)
    )
    oid = (ARRAY_OID | {TIMETZ: 1270})[element.oid]
    return Type(oid, f"_{element.name}", f"{element.spelled}[]", -1, (f"{element.own[0]}[]",), text, binary, element)


_ARRAYS = {element.oid: _array(element) for element in SCALARS}
BY_OID = {type.oid: type for type in (*SCALARS, *_ARRAYS.values())}
BY_OWN = {own: type for type in reversed(SCALARS) for own in type.own}


@lru_cache(256)
def of(own: str) -> Type:
    """PostgreSQL's arrays are not ragged, so a list of lists goes as JSON, as all else that is nested does."""
    if element := Column("", own).element:
        inner = of(element.type)
        return JSON if inner.element or inner is JSON else _ARRAYS[inner.oid]
    return BY_OWN.get(own.partition("(")[0], TEXT)


def modifier(own: str) -> int:
    """A decimal's precision and scale, as the protocol packs them."""
    if not (own.startswith("DECIMAL(") and own.endswith(")")):
        return -1
    precision, scale = map(int, own[8:-1].split(","))
    return (precision << 16 | scale) + 4
