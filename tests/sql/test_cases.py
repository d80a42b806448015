"""Runs the cases in the .sql files here.

A case starts with `-- case: its name`. A statement is followed by a line `-- > ...` for each row that it must give, as
values between bars, or by `-- ! ...` with pieces of the error that it must raise. Statements before the first case run
before each. The tables of examples/tables.sql are there.
"""

import re
from pathlib import Path

import pytest

from tests.sql_checks import refuses, rows


def cases():
    for file in sorted(Path(__file__).parent.glob("*.sql")):
        setup, *parts = re.split(r"^-- case: (.*)\n", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for name, body in zip(parts[::2], parts[1::2], strict=True):
            yield pytest.param(setup + body, id=f"{file.stem}: {name}")


def spelled(row):
    return " | ".join("NULL" if value is None else str(value) for value in row)


@pytest.mark.parametrize("script", list(cases()))
def test_case(examples, script):
    statements = re.findall(r"(.*?);\n((?:-- [>!].*?\n)*)", script, flags=re.DOTALL)
    assert any(expected for _, expected in statements)
    for statement, expected in statements:
        lines = [line[5:] for line in expected.splitlines()]
        if expected.startswith("-- !"):
            refuses(examples, statement, *lines)
        elif expected:
            assert [spelled(row) for row in rows(examples, statement)] == [line for line in lines if line], statement
        else:
            examples.execute(statement)
