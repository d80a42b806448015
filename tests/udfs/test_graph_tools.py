"""`sbm` and `knn_graph` through SQL."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.neighbors import kneighbors_graph

from tests import data
from tests.sql_checks import column, refuses, rows, types, value

MODEL = "[75, 100, 300], [[.1, .001, .002], [.001, .2, .004], [.002, .004, .5]]"


def test_sbm_follows_its_seed(con):
    first, again, other = (rows(con, f"FROM sbm({MODEL}{seed})") for seed in ("", ", seed := 0", ", seed := 1"))
    assert first == again != other
    assert list(types(con, f"FROM sbm({MODEL})")) == ["source", "target", "source_block", "target_block"]


def test_sbm_takes_parameters_and_may_be_empty(con):
    assert rows(con, "FROM sbm(?, ?)", [1, 2], [[0, 1], [1, 0]]) == [(0, 1, 0, 1), (0, 2, 0, 1)]
    assert rows(con, "FROM sbm([5], [[0]])") == []


def test_sbm_keeps_tiny_probabilities(con):
    count = value(con, "SELECT count(*) FROM sbm([10_000_000], [[0.000000001]])")
    assert count == pytest.approx(50_000, abs=900)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("[2, 2], [[.1, .2], [.3, .1]]", ["probabilities[1][2] is 0.2", "symmetric"]),
        ("[2, 2], [[.1, .2]]", ["1 rows", "2 sizes"]),
        ("[2, 2], [[.1, .2], [.2]]", ["probabilities[2] has 1 values"]),
        ("[2], [[1.5]]", ["1.5", "from 0 to 1"]),
        ("[2], [[-0.1]]", ["from 0 to 1"]),
        ("[2], [['nan'::DOUBLE]]", ["probabilities"]),
        ("[2], [[NULL]]", ["probabilities must be"]),
        ("[2], [.5]", ["list of lists"]),
        ("[2.5], [[.5]]", ["sizes must be"]),
        ("[-1], [[.5]]", ["sizes must be"]),
        ("[], []", ["sizes must be"]),
        ("[2e9, 2e9], [[0, 0], [0, 0]]", ["at most 2,147,483,647"]),
        ("[1_000_000], [[.5]]", ["249,999,750,000 edges", "50,000,000"]),
    ],
)
def test_sbm_refuses(con, arguments, words):
    refuses(con, f"FROM sbm({arguments})", "sbm:", *words)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("columns", [3, 40])
def test_knn_graph_has_scikit_learns_edges_once(con, metric, columns):
    points = np.random.default_rng(0).normal(size=(300, columns)) + 1
    con.register("t", pa.table({"id": range(300), "vector": points.tolist()}))
    chosen = kneighbors_graph(points, 6, metric=metric)
    expected = np.argwhere(np.triu((chosen + chosen.T).toarray()))
    found = rows(con, f"SELECT source, target FROM knn_graph('t', 6, metric := '{metric}') ORDER BY ALL")
    assert np.array_equal(found, expected)


def test_knn_graph_scales_and_chooses_columns(examples):
    def pairs(call):
        return rows(examples, f"SELECT source, target FROM knn_graph({call}) ORDER BY ALL")

    examples.execute("CREATE TABLE cents AS SELECT * REPLACE (spend * 128 AS spend) FROM customers")
    assert pairs("cents") == pairs("customers") != pairs("customers, scale := false")
    assert pairs("customers, columns := 'spend'") == pairs("'SELECT id, spend FROM customers'")


def test_knn_graph_ignores_row_order_with_ties_and_copies(con):
    con.execute("CREATE TABLE t AS SELECT range AS id, range % 7 AS x, range % 11 AS y FROM range(300)")
    assert rows(con, "FROM knn_graph('t', 3)") == rows(con, "FROM knn_graph('FROM t ORDER BY hash(id)', 3)")


@pytest.mark.parametrize("key", ["'row ' || id", "md5(id::VARCHAR)::UUID", "DATE '2020-01-01' + id::INT", "id::INT1"])
def test_knn_graph_nodes_are_the_keys(examples, key):
    examples.execute(f"CREATE TABLE t AS SELECT {key} AS name, age, spend FROM customers")
    query, type = "FROM knn_graph('t', key := 'name')", types(examples, "FROM t")["name"]
    assert types(examples, query) == {"source": type, "target": type, "weight": "DOUBLE"}
    assert value(examples, f"SELECT count(*) FROM leiden($${query}$$) JOIN t ON node = name") == 120


def test_knn_graph_makes_a_struct_of_several_key_columns(examples):
    graph = "FROM knn_graph('customers', key := ['region', 'id'])"
    query = f"SELECT count(*) FROM leiden($${graph}$$) JOIN customers ON node.id = id AND node.region = region"
    assert value(examples, query) == 120


def test_knn_graph_per_group(examples):
    north = rows(examples, "FROM knn_graph($$FROM customers WHERE region = 'north'$$)")
    query = "SELECT * EXCLUDE (region) FROM knn_graph('customers', per := 'region') WHERE region = 'north'"
    assert sorted(rows(examples, query)) == sorted(north)


def test_rows_with_null_features_have_no_edge(examples):
    complete = rows(examples, "FROM knn_graph('customers')")
    examples.execute("INSERT INTO customers (id, age, spend) VALUES (500, NULL, 3), (501, 30, 'nan')")
    assert rows(examples, "FROM knn_graph('customers')") == complete


def test_many_copies_stay_together_and_attached(con):
    con.execute("""CREATE TABLE t AS SELECT range AS id, range % 40 + range % 40 // 20 * 1000 AS x FROM range(40_000);
                   CREATE TABLE g AS FROM knn_graph('t', 3)""")
    assert value(con, "SELECT count(*) FROM g") < 40_000 + 40 * 3
    assert value(con, "SELECT count(DISTINCT (x, cluster)) FROM leiden('g') JOIN t ON node = id") == 40
    assert value(con, "SELECT count(DISTINCT cluster) FROM leiden('g', resolution := 0)") == 2


@pytest.mark.parametrize(("count", "x", "edges"), [(0, "range", 0), (1, "range", 0), (4, "range", 6), (4, "7", 3)])
def test_knn_graph_of_few_rows(con, count, x, edges):
    weights = column(con, f"SELECT weight FROM knn_graph('SELECT range AS id, {x} AS x FROM range({count})')")
    assert len(weights) == edges
    assert all(0 < weight <= 1 for weight in weights)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'SELECT age, spend FROM customers'", ["key :=", "row_number()"]),
        ("'SELECT id // 2 AS id, age FROM customers'", ["more than one row has id"]),
        ("'SELECT nullif(id, 3) AS id, age FROM customers'", ["id = NULL"]),
        ("'SELECT id, age, spend::VARCHAR AS spend FROM customers'", ["numbers as text"]),
        ("'SELECT id, age, region AS source FROM customers', per := 'source'", ["rename"]),
        ("'customers', 0", ["k must be"]),
    ],
)
def test_knn_graph_refuses(examples, arguments, words):
    refuses(examples, f"FROM knn_graph({arguments})", "knn_graph:", *words)


@pytest.mark.parametrize(
    ("name", "method", "least"),
    [
        ("spiral", "spectral('g', 3)", 0.999),
        ("spiral", "leiden('g', resolution := 0.001)", 0.999),
        ("chainlink", "spectral('g', 2)", 0.999),
        ("chainlink", "leiden('g', resolution := 0.001)", 0.999),
        ("digits", "spectral('g', 10)", 0.8),
        ("digits", "leiden('g')", 0.86),
    ],
)
def test_graph_methods_find_the_classes_of_vectors(con, name, method, least):
    con.execute(f"CREATE TABLE t AS FROM '{data.path(name)}'; CREATE TABLE g AS FROM knn_graph('t')")
    assert value(con, f"SELECT ami(label, cluster) FROM {method} JOIN t ON node = id") > least
