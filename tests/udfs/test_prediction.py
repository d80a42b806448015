import pytest

from clusterql.udfs.models.pooling import Pool
from tests.sql_checks import refuses, rows


@pytest.fixture
def grouped(con):
    """Small whole numbers, so that rows tie between centroids, and groups of which some have fewer clusters."""
    con.execute("""
        CREATE TABLE t AS SELECT range AS id, nullif(range % 40, 7) AS g, 1 + hash(range) % (1 + range % 4) AS x,
            1 + hash(range, 1) % 2 AS y, [x, y]::FLOAT[2] AS v, ['a', 'b'][1 + range // 40 % 2] AS c FROM range(400);
        CREATE TABLE new AS SELECT range AS id, nullif(range % 43, 7) AS g, nullif(hash(range, 2) % 9, 8) / 2 AS x,
            hash(range, 3) % 5 / 2 AS y, [x, y]::FLOAT[2] AS v, ['a', 'b', 'z'][1 + range % 3] AS c FROM range(3000)
    """)
    return con


@pytest.mark.parametrize(
    "settings",
    ["['x', 'y'], scale := false", "['x', 'y'], transform := 'log'", "['v'], metric := 'cosine'", "['c', 'v', 'x']"],
)
def test_many_groups_at_once_are_labelled_as_each_alone(grouped, monkeypatch, settings):
    grouped.execute(f"CREATE TABLE m AS FROM kmeans_model('t', 4, per := 'g', columns := {settings})")
    pooled, nearest = [], Pool.nearest
    monkeypatch.setattr(Pool, "nearest", lambda *given: pooled.append(len(given[1])) or nearest(*given))
    query = "SELECT id, cluster, cluster_distance FROM cluster_predict('m', 'new') ORDER BY id"
    found = rows(grouped, query)
    assert 2000 < sum(pooled) == sum(row[1] is not None for row in found) < 3000
    monkeypatch.setattr(Pool, "pays", lambda *_: False)
    assert found == rows(grouped, query)


def test_many_groups_refuse_an_infinite_value_and_pass_over_rows_without_any(grouped):
    grouped.execute("CREATE TABLE m AS FROM kmeans_model('t', 2, per := 'g', columns := ['x', 'y'])")
    refuses(grouped, "FROM cluster_predict('m', $$SELECT g, x, 'inf'::DOUBLE AS y FROM new$$)", "infinite")
    for source in ("SELECT g, x, NULL::DOUBLE AS y FROM new", "SELECT -1 AS g, x, y FROM new"):
        assert rows(grouped, f"SELECT count(*), count(cluster) FROM cluster_predict('m', '{source}')") == [(3000, 0)]


def test_a_cluster_without_parameters_is_damage(grouped):
    grouped.execute("CREATE TABLE m AS FROM kmeans_model('t', 3, columns := ['x', 'y'])")
    grouped.execute("UPDATE m SET model_state = struct_update(model_state, parameters := []) WHERE cluster = 0")
    refuses(grouped, "FROM cluster_predict('m', 'new')", "damaged")
