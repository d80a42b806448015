import networkx as nx
import pyarrow as pa
import pytest

from tests.sql_checks import column, refuses, rows, value


@pytest.fixture(scope="module")
def blocks():
    chances = [[0.1, 0.001, 0.002], [0.001, 0.2, 0.004], [0.002, 0.004, 0.5]]
    return nx.stochastic_block_model([75, 100, 300], chances, seed=0)


@pytest.mark.parametrize(
    ("call", "modularity", "within", "conductance"),
    [
        ("greedy_modularity('edges')", 0.098955, 5e-7, 0.0606),
        ("spectral('edges', 2)", 0.0982, 5e-5, 0.0606),
        ("spectral('edges', 5)", 0.0935, 5e-5, 0.0647),
    ],
)
def test_published_values_on_the_block_model(con, blocks, call, modularity, within, conductance):
    con.register("edges", pa.table(list(zip(*blocks.edges, strict=True)), names=["source", "target"]))
    con.execute(f"CREATE TABLE found AS FROM {call}")
    assert value(con, "SELECT modularity FROM modularity('edges', 'found')") == pytest.approx(modularity, abs=within)
    clusters = column(con, "SELECT list(node) FROM found GROUP BY cluster")
    assert min(nx.conductance(blocks, nodes) for nodes in clusters) == pytest.approx(conductance, abs=5e-5)


@pytest.mark.parametrize("name", ["greedy_modularity", "spectral"])
def test_k_is_optional(examples, name):
    for k, expected in (("", [8, 8, 8]), (", 2", [16, 8]), (", k := 1", [24]), (", 99", [1] * 24)):
        assert (
            column(examples, f"SELECT count(*) FROM {name}('edges'{k}) GROUP BY cluster ORDER BY cluster") == expected
        )
    refuses(examples, f"FROM {name}('edges', 0)", name, "k must be")


def test_scan_names_the_roles(examples):
    examples.execute(
        "INSERT INTO edges VALUES (30, 1), (30, 10), (30, 20), (31, 2), (32, 3), (32, 4), (32, 5), (32, 6)"
    )
    call = "scan('edges', 0.6, 6, nodes := 'SELECT 33')"
    assert rows(examples, f"SELECT node, cluster, cluster_role FROM {call} WHERE node = 0 OR node >= 30") == [
        (0, 0, "core"),
        (30, -1, "hub"),
        (31, -1, "outlier"),
        (32, 0, "border"),
        (33, -1, "outlier"),
    ]
    refuses(examples, "FROM scan('edges', eps := 2)", "scan", "eps")
