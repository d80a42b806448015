"""What holds for every declared function, whatever it returns."""

import pytest

from clusterql.udfs.functions import FUNCTIONS
from tests.conftest import EXAMPLE_HISTORY
from tests.sql_checks import rows


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: f"{function.name}-{function.kind}")
def test_the_documented_example_runs(examples, function, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    examples.execute(EXAMPLE_HISTORY)
    assert f"{function.name}(" in function.example
    found = rows(examples, function.example)
    assert found
    assert any(value is not None for value in found[0])


def test_the_catalog_lists_each_function(con):
    listed = rows(con, "SELECT name, kind, signature FROM clusterql_functions()")
    assert sorted(listed) == sorted((function.name, function.kind, function.signature) for function in FUNCTIONS)
    assert len({(name, kind == "table") for name, kind, _ in listed}) == len(listed)


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if f.kind == "table"], ids=lambda function: function.name)
def test_a_limit_gives_the_first_rows_of_several_batches(examples, function, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    for table, key, step in (("customers", "id", 120), ("series", "t", 300), ("readings", "t", 600)):
        if f"'{table}'" in function.example and function.name != "choose_k":
            copies = f"SELECT t.* REPLACE ({key} + {step} * range AS {key}) FROM {table} t, range({4800 // step})"
            examples.execute(f"CREATE OR REPLACE TABLE {table} AS {copies}")
    examples.execute(EXAMPLE_HISTORY)
    steady = f"SELECT COLUMNS(lambda name: name NOT LIKE '%created_at') FROM ({function.example})"
    assert rows(examples, f"{steady} LIMIT 3") == rows(examples, steady)[:3]
