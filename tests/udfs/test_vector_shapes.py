import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from tests import data
from tests.sql_checks import column, refuses, rows, types, value

CALLS = ["dbscan({}, 40)", "dbscan({})", "hdbscan({})", "mean_shift({})", "agglomerative({})"]


@pytest.mark.parametrize("call", CALLS)
def test_an_offset_and_a_constant_column_change_nothing(examples, call):
    examples.execute("CREATE TABLE moved AS SELECT id, age + 1e9 AS age, spend, 3 AS three FROM customers")
    query = f"SELECT cluster FROM {call} ORDER BY id"
    expected = column(examples, query.format("customers"))
    assert column(examples, query.format("moved")) == expected
    assert max(expected) >= 2


def test_distances_are_in_the_users_units(con):
    con.execute("CREATE TABLE line AS SELECT unnest([0, 100, 200, 1000, 1100, 5000]) AS x")
    assert column(con, "SELECT cluster FROM dbscan(line, 100, 2)") == [0, 0, 0, 1, 1, -1]
    assert column(con, "SELECT cluster FROM mean_shift(line, 300)") == [0, 0, 0, 1, 1, 2]
    assert column(con, "SELECT cluster FROM agglomerative(line, NULL, 'single', 100)") == [0, 0, 0, 1, 1, 2]


def test_a_cosine_distance_is_a_chord(con):
    con.execute("CREATE TABLE arrows AS SELECT unnest([[1, 0], [0, 9]])::FLOAT[2] AS v")
    query = "SELECT max(cluster) FROM dbscan(arrows, ?, 2, metric := 'cosine')"
    assert [value(con, query, eps) for eps in (1.41, 1.42)] == [-1, 0]


def test_k_and_distance_exclude_each_other(examples):
    refuses(examples, "FROM agglomerative(customers, 3, distance := 1)", "agglomerative", "k and distance")


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("hepta", 7)])
def test_agglomerative_chooses_k(con, name, k):
    assert value(con, "SELECT count(DISTINCT cluster) FROM agglomerative(?)", data.path(name)) == k


def test_iris_under_ward(con):
    query = "SELECT count(*) FROM agglomerative(?, 3, scale := false) GROUP BY label, cluster ORDER BY 1"
    assert column(con, query, data.path("iris")) == [1, 15, 35, 49, 50]


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
def test_the_dendrogram_is_scipys_matrix_over_rows_in_key_order(con, method):
    con.execute(
        """CREATE TABLE t AS SELECT 'c' || range AS id, sin(range * range) AS x, 3 * cos(range) AS y FROM range(60)
           UNION ALL SELECT 'a', NULL, 1"""
    )
    ids, *values = zip(*rows(con, "FROM t WHERE x IS NOT NULL ORDER BY id"), strict=True)
    merges = rows(con, "FROM dendrogram(t, ?, scale := false)", method)
    assert np.allclose([merge[2:6] for merge in merges], linkage(np.transpose(values), method))
    assert [merge[:2] for merge in merges] == [(step, 59 + step) for step in range(1, 60)]
    named = dict(enumerate(ids))
    assert [merge[6:] for merge in merges] == [(named.get(merge[2]), named.get(merge[3])) for merge in merges]


def test_each_group_has_its_own_dendrogram_in_any_row_order(examples):
    examples.execute("CREATE TABLE shuffled AS FROM customers ORDER BY hash(id)")
    together = rows(examples, "SELECT * EXCLUDE region FROM dendrogram(shuffled, per := region) WHERE region = 'south'")
    assert together == rows(examples, "FROM dendrogram($$FROM customers WHERE region = 'south'$$)")


def test_dendrogram_keys(examples):
    assert types(examples, "FROM dendrogram(customers, key := [region, id])")["left_key"].startswith("STRUCT(region")
    assert rows(examples, "SELECT left_key, right_key FROM dendrogram('SELECT unnest([9, 1, 2]) AS x')") == [
        (1, 2),
        (9, None),
    ]
    assert rows(examples, "SELECT left_key, right_key FROM dendrogram('FROM customers LIMIT 2')") == [(0, 1)]
    for count in (0, 1):
        assert rows(examples, f"FROM dendrogram('FROM customers LIMIT {count}')") == []
    refuses(examples, "FROM dendrogram('SELECT *, 1 AS size FROM customers', per := size)", "dendrogram", "size")
