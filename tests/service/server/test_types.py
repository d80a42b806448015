"""Values reach a driver intact, and come back, as text and as binary."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

ID = UUID("12345678-1234-5678-1234-567812345678")
VALUES = {
    "true": True,
    "-128::HUGEINT::INTEGER": -128,
    "255::UTINYINT": 255,
    "4294967295::UINTEGER": 2**32 - 1,
    "-9223372036854775807": -(2**63) + 1,
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    "170141183460469231731687303715884105727::HUGEINT": Decimal(2**127 - 1),
    "340282366920938463463374607431768211455::UHUGEINT": Decimal(2**128 - 1),
    "-0.05::DECIMAL(2, 2)": Decimal("-0.05"),
    "1234567890123456789012345678.0123456789": Decimal("1234567890123456789012345678.0123456789"),
    "0.5::FLOAT": 0.5,
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "'-inf'::DOUBLE": -math.inf,
    "''": "",
    r"""'é "{a,b}" \ '' $1'""": r"""é "{a,b}" \ ' $1""",
    "'NULL'": "NULL",
    "'b'::ENUM('a', 'b')": "b",
    r"'\x00\xFF'::BLOB": b"\0\xff",
    f"'{ID}'::UUID": ID,
    "DATE '1999-12-31'": date(1999, 12, 31),
    "TIME '23:59:58.25'": time(23, 59, 58, 250000),
    "TIMETZ '01:02:03+05:30'": time(1, 2, 3, tzinfo=timezone(timedelta(hours=5.5))),
    "TIMESTAMP '1969-07-20 20:17:40.000001'": datetime(1969, 7, 20, 20, 17, 40, 1),
    "TIMESTAMP_NS '2026-03-01 01:02:03'": datetime(2026, 3, 1, 1, 2, 3),
    "TIMESTAMPTZ '2026-03-01 01:00:00+02'": datetime(2026, 2, 28, 23, tzinfo=UTC),
    "INTERVAL '2 months 3 days 100 hours 0.5 seconds'": timedelta(days=63, hours=100, seconds=0.5),
    "-INTERVAL '1 day 90 minutes'": -timedelta(days=1, minutes=90),
}
NESTED = {
    "[[1], [2, 3]]": [[1], [2, 3]],
    "[{a: 1, b: [NULL, 'x']}]": [{"a": 1, "b": [None, "x"]}],
    "MAP {'k': 1.5::DOUBLE}": {"k": 1.5},
    """'{"a": null}'::JSON""": {"a": None},
    "[1, 2]::INTEGER[2]": [1, 2],
    "[[1, 2]::INTEGER[2], NULL][2]": None,
    "NULL": None,
}
formats = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


@formats
def test_values_alone_in_lists_and_null(pg, binary):
    for sql, value in VALUES.items():
        rows = f"VALUES ({sql}, [{sql}, NULL]), (NULL, NULL), ({sql}, [])"
        assert pg.execute(rows, binary=binary).fetchall() == [(value, [value, None]), (None, None), (value, [])], sql


@formats
def test_nested_values(pg, binary):
    assert pg.execute(f"SELECT {', '.join(NESTED)}", binary=binary).fetchone() == tuple(NESTED.values())
    assert math.isnan(pg.execute("SELECT 'nan'::DOUBLE", binary=binary).fetchone()[0])


@formats
def test_every_type_of_duckdb_is_sent(pg, binary):
    # The rows are each type's least value, its greatest, and NULL. The binary format cannot hold the earliest times.
    answer = pg.execute(f"FROM test_all_types() OFFSET {int(binary)}", binary=binary).pgresult
    greatest, nulls = ([answer.get_value(answer.ntuples - back, c) for c in range(answer.nfields)] for back in (2, 1))
    assert None not in greatest
    assert set(nulls) == {None}


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_parameters_come_back(pg, mark):
    pg.execute("SET TIME ZONE 'Asia/Tokyo'")
    for value in [*VALUES.values(), None]:
        assert pg.execute(f"SELECT {mark}", [value]).fetchone() == (value,)
        untyped = isinstance(value, str) and mark == "%t"  # psycopg gives that list no type
        refused = isinstance(value, time) and value.tzinfo and mark == "%b"
        if value is not None and not (untyped or refused):
            assert pg.execute(f"SELECT {mark}", [[value, None]]).fetchone() == ([value, None],)


def test_the_ends_of_time_as_postgresql_writes_them(pg):
    ends = "SELECT 'infinity'::DATE, '-infinity'::TIMESTAMP, DATE '0044-03-15 (BC)'"
    assert [pg.execute(ends).pgresult.get_value(0, c) for c in range(3)] == [
        b"infinity",
        b"-infinity",
        b"0044-03-15 BC",
    ]
    assert pg.execute(ends, binary=True).pgresult.get_value(0, 0) == b"\x7f\xff\xff\xff"


def test_columns_keep_their_names_and_rows_their_order(pg):
    answer = pg.execute('SELECT range AS a, 1.25 AS a, 2 AS "@ b" FROM range(300000) ORDER BY hash(range) -- the end')
    assert [(c.name, c.scale) for c in answer.description] == [("a", None), ("a", 2), ("@ b", None)]
    hashes = pg.execute("SELECT list(range ORDER BY hash(range)) FROM range(300000)").fetchone()[0]
    assert [row[0] for row in answer] == hashes


@pytest.mark.parametrize(
    ("query", "spelled"),
    [
        ("SELECT count(*) FROM customers WHERE region = any(%s)", "['north', 'a,\"b']"),
        ("SELECT %s::text[]", "['north', 'a,\"b']"),
        ("SELECT id, cluster FROM kmeans('customers', 3, columns := %s)", "['age', 'spend']"),
    ],
)
def test_a_list_of_strings_takes_its_type_from_where_it_stands(pg, query, spelled):
    (names,) = pg.execute(f"SELECT {spelled}").fetchone()
    assert pg.execute(query, [names]).fetchall() == pg.execute(query % spelled).fetchall()


def test_text_in_braces_stays_text(pg):
    assert pg.execute("SELECT %s, %s::JSON->>'a', %s + 1", ["{a}", '{"a": "b"}', 2]).fetchone() == ("{a}", "b", 3)
