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
