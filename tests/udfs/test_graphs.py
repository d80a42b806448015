"""Edge input and the scores of a labelling, through SQL."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

from tests import data
from tests.sql_checks import column, refuses, rows, types, value

METHODS = ["louvain", "leiden", "greedy_modularity", "spectral", "scan"]
SCORES = ["modularity", "conductance"]
TRIANGLES = "(VALUES (0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5), (2, 3)) e(source, target)"


@pytest.fixture
def triangles(con):
    """Two triangles with one edge between them, and their labels."""
    con.execute(f"CREATE TABLE edges AS FROM {TRIANGLES}")
    return con.execute("CREATE TABLE labels AS SELECT range AS node, range // 3 AS cluster FROM range(6)")


def call(function, edges="edges", settings=""):
    return f"FROM {function}($${edges}$${', labels' if function in SCORES else ''}{settings})"


def oracle(con, weight="1", kind=nx.MultiGraph):
    graph = kind()
    graph.add_weighted_edges_from(rows(con, f"SELECT source, target, {weight} FROM edges"))
    return graph


def clusters(con, labels, cluster="cluster"):
    return column(con, f"SELECT list(node) FROM {labels} GROUP BY {cluster} ORDER BY {cluster}")


def modularity(con, labels="labels", settings=""):
    return value(con, f"SELECT modularity FROM modularity('edges', $${labels}$${settings})")


def load(con, name):
    for part in ("edges", "nodes"):
        con.execute(f"CREATE TABLE {part} AS FROM '{data.path(f'{name}_{part}')}'")


@pytest.mark.parametrize("function", METHODS + SCORES)
def test_ways_to_name_the_ends(triangles, function):
    expected = rows(triangles, call(function))
    for columns, settings in [
        ("'x' AS note, target AS DST, source AS Src", ""),
        ("source AS caller, target AS callee, 'x' AS note", ""),
        ("1 AS weight, source AS a, target AS b", ""),
        ("'x' AS note, source AS a, target AS b", ", columns := ['a', 'b']"),
    ]:
        assert rows(triangles, call(function, f"SELECT {columns} FROM edges", settings)) == expected


@pytest.mark.parametrize("function", METHODS + SCORES)
def test_repeated_and_reversed_edges_add_up(triangles, function):
    repeated = "FROM edges UNION ALL SELECT 3, 2 FROM range(9)"
    weighted = "SELECT *, if(source = 2, 10, 1) AS calls FROM edges"
    assert rows(triangles, call(function, repeated)) == rows(triangles, call(function, weighted, ", weight := 'calls'"))


def test_weights_decide(triangles):
    heavy = "SELECT *, if(source = 2, 10, 1)::DECIMAL(4, 1) AS weight FROM edges"
    assert sorted(map(sorted, clusters(triangles, f"leiden($${heavy}$$)"))) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("function", METHODS + SCORES)
@pytest.mark.parametrize("weight", ["-1", "'nan'", "'inf'", "NULL"])
def test_a_bad_weight_names_its_edge(triangles, function, weight):
    edges = f"SELECT *, if(source = 2, {weight}::DOUBLE, 1) AS weight FROM edges"
    refuses(triangles, call(function, edges), function, "source = 2, target = 3", "weight")


@pytest.mark.parametrize("function", METHODS + SCORES)
def test_a_null_end_names_its_column_and_row(triangles, function):
    refuses(triangles, call(function, "FROM edges UNION ALL VALUES (4, NULL)"), '"target" is NULL', "source = 4")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("edges", "nodes", "has_weight"),
    [
        (f"SELECT *, 0 AS weight FROM {TRIANGLES}", 6, False),
        ("SELECT range AS source, range AS target FROM range(5)", 5, True),
        ("SELECT 2 * range AS source, 2 * range + 1 AS target FROM range(3000)", 6000, True),
    ],
    ids=["no weight", "only loops", "many components"],
)
def test_degenerate_graphs_get_a_labelling(con, method, edges, nodes, has_weight):
    con.execute(f"CREATE TABLE edges AS {edges}; CREATE TABLE labels AS FROM {method}('edges')")
    assert rows(con, "SELECT count(DISTINCT node), count(cluster) FROM labels") == [(nodes, nodes)]
    assert -1 <= modularity(con) <= 1 if has_weight else modularity(con) is None
    assert all(found is None or 0 <= found <= 1 for *_, found, _ in rows(con, call("conductance")))


@pytest.mark.parametrize("function", METHODS + SCORES)
def test_no_edges_give_no_rows(triangles, function):
    assert rows(triangles, call(function, "FROM edges LIMIT 0")) == []


def test_louvain_ends_on_a_graph_where_moves_can_cycle(con):
    con.execute("""CREATE TABLE edges AS SELECT unnest([0, 0, 0, 0, 1, 1, 2, 2, 2, 3]) AS source,
                   unnest([1, 2, 5, 6, 2, 4, 3, 5, 6, 4]) AS target""")
    for seed in range(200):
        assert value(con, f"SELECT count(cluster) FROM louvain('edges', seed := {seed})") == 7


def test_leiden_communities_are_connected_after_a_warm_start_too(con):
    load(con, "cora")
    con.execute("CREATE TABLE cold AS FROM leiden('edges')")
    graph = oracle(con)
    assert all(nx.is_connected(graph.subgraph(nodes)) for nodes in clusters(con, "cold"))
    con.execute("DELETE FROM edges WHERE hash(source, target) % 4 = 0")
    graph = oracle(con)
    assert all(nx.is_connected(graph.subgraph(nodes)) for nodes in clusters(con, "leiden(edges, previous := cold)"))


def test_many_row_groups_give_one_clustering(con, tmp_path):
    file = tmp_path / "edges.parquet"
    con.execute(f"COPY (FROM sbm([200, 200], [[.4, .01], [.01, .4]])) TO '{file}' (ROW_GROUP_SIZE 2048)")
    assert value(con, f"SELECT count(DISTINCT row_group_id) FROM parquet_metadata('{file}')") > 1
    assert rows(con, f"SELECT count(*), ari(node // 200, cluster) FROM leiden('{file}')") == [(400, 1)]


@pytest.mark.parametrize(
    "id",
    [
        "'名 ' || {}",
        "md5({}::VARCHAR)::UUID",
        "DATE '2024-01-01' + {}::INT",
        "-1 - {}::BIGINT",
        "9007199254740993 + {}",
        "9223372036854775807 - {}::BIGINT * 1000000000000000000 - {}::BIGINT * 1000000000000000000",
        "18446744073709551610::UBIGINT + {}::UBIGINT",
    ],
)
def test_ids_come_back_with_their_type(triangles, id):
    source, target, node = (id.replace("{}", name) for name in ("source", "target", "node"))
    expected = [rows(triangles, call(score)) for score in SCORES]
    triangles.execute(f"""CREATE OR REPLACE TABLE edges AS SELECT {source} AS source, {target} AS target FROM edges;
                          CREATE OR REPLACE TABLE labels AS SELECT {node} AS node, cluster FROM labels""")
    assert types(triangles, call("leiden"))["node"] == types(triangles, "FROM labels")["node"]
    query = "SELECT count(*), ari(a.cluster, b.cluster) FROM leiden('edges') a JOIN labels b USING (node)"
    assert rows(triangles, query) == [(6, 1)]
    assert [rows(triangles, call(score)) for score in SCORES] == expected


def test_isolated_nodes_stand_alone_and_change_no_score(con):
    load(con, "polblogs")
    con.execute("CREATE TABLE labels AS FROM leiden('edges', nodes := 'nodes')")
    isolated = set(column(con, "SELECT node FROM nodes")) - set(oracle(con))
    assert len(isolated) == 266
    assert isolated == {nodes[0] for nodes in clusters(con, "labels") if len(nodes) == 1}
    assert modularity(con) == pytest.approx(modularity(con, settings=", nodes := 'nodes'"))
    assert rows(con, call("conductance")) == rows(con, call("conductance", settings=", nodes := 'nodes'"))


def test_nodes_join_every_group_unless_they_name_one(triangles):
    triangles.execute("CREATE TABLE days AS FROM edges, (VALUES ('mon'), ('tue')) d(day)")
    query = "SELECT day, node FROM leiden('days', per := 'day', nodes := $${}$$) WHERE node > 5 ORDER BY ALL"
    assert rows(triangles, query.format("SELECT 9 AS id")) == [("mon", 9), ("tue", 9)]
    named = "FROM (VALUES ('tue', 9), ('wed', 8), ('mon', 0)) n(day, node)"
    assert rows(triangles, query.format(named)) == [("tue", 9), ("wed", 8)]


@pytest.mark.parametrize("name", ["polblogs", "email_eu_core"])
def test_directed_graphs_against_networkx(con, name):
    load(con, name)
    graph = oracle(con, kind=nx.DiGraph)
    graph.add_nodes_from(column(con, "SELECT node FROM nodes"))
    truth = nx.community.modularity(graph, clusters(con, "nodes", "label"))
    assert modularity(con, "nodes", ", directed := true") == pytest.approx(truth, abs=1e-12)
    assert modularity(con, "nodes") != pytest.approx(truth, abs=1e-6)
    theirs = nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=0))
    for method in ("louvain", "leiden"):
        found = clusters(con, f"{method}('edges', directed := true, nodes := 'nodes')")
        assert nx.community.modularity(graph, found) > theirs - 0.001


@pytest.mark.parametrize("seed", range(5))
def test_scores_of_any_labelling_against_networkx(con, seed):
    random = np.random.default_rng(seed)
    source, target = random.integers(40, size=(2, 400))  # with loops and repeats
    con.register("edges", pa.table({"source": source, "target": target, "weight": random.random(400)}))
    con.register("labels", pa.table({"node": range(40), "cluster": random.choice(["red", "green", "blue"], 40)}))
    parts = clusters(con, "labels")
    for directed, kind in (("false", nx.MultiGraph), ("true", nx.MultiDiGraph)):
        expected = nx.community.modularity(oracle(con, "weight", kind), parts, resolution=0.7)
        assert modularity(con, settings=f", resolution := 0.7, directed := {directed}") == pytest.approx(expected)
    graph = oracle(con, "weight")
    assert rows(con, call("conductance")) == [
        (name, len(nodes), pytest.approx(nx.conductance(graph, nodes, weight="weight")), 0)
        for name, nodes in zip(["blue", "green", "red"], parts, strict=True)
    ]


@pytest.mark.parametrize(
    ("change", "unlabelled"),
    [("DELETE FROM labels", 2), ("UPDATE labels SET cluster = NULL", 2), ("UPDATE labels SET cluster = -1", 0)],
)
def test_noise_and_unlabelled_nodes_stand_alone(triangles, change, unlabelled):
    triangles.execute(f"{change} WHERE node > 3")
    expected = nx.community.modularity(oracle(triangles), [[0, 1, 2], [3], [4], [5]])
    assert rows(triangles, call("modularity")) == [(pytest.approx(expected), unlabelled)]
    assert rows(triangles, call("conductance")) == [(0, 3, pytest.approx(1 / 7), unlabelled), (1, 1, 1, unlabelled)]


def test_labelled_nodes_without_edges_keep_their_cluster(triangles):
    triangles.execute("INSERT INTO labels VALUES (10, 1), (11, -7), (12, 5), (13, 5)")
    seventh = pytest.approx(1 / 7)
    expected = [(-7, 1, None, 0), (0, 3, seventh, 0), (1, 4, seventh, 0), (5, 2, None, 0)]
    assert rows(triangles, call("conductance")) == expected


def test_labels_that_match_no_node_are_reported(triangles):
    assert rows(triangles, "FROM conductance('edges', 'FROM labels LIMIT 0')") == [(None, 0, None, 6)]
    assert rows(triangles, "FROM conductance('edges', $$SELECT 99 AS node, 4 AS cluster$$)") == [(4, 1, None, 6)]
    refuses(triangles, "FROM conductance('edges', $$SELECT 'x' AS node, 4 AS cluster$$)", '"node" is INTEGER elsewhere')


@pytest.mark.parametrize("score", SCORES)
def test_scores_per_group(con, score):
    con.execute(f"CREATE TABLE edges AS FROM '{data.path('game_of_thrones_edges')}'")
    con.execute("CREATE TABLE labels AS FROM leiden('edges', per := 'book') WHERE book <> 2")
    together = rows(con, call(score, settings=", per := 'book'"))
    for book in range(1, 6):
        alone = f"FROM {score}('FROM edges WHERE book = {book}', 'FROM labels WHERE book = {book}')"
        assert [row[1:] for row in together if row[0] == book] == rows(con, alone)


@pytest.mark.parametrize("score", SCORES)
def test_scores_read_the_latest_version(triangles, score):
    triangles.execute("""CREATE TABLE history AS FROM first_version($$FROM leiden('edges', resolution := 0)$$);
                         INSERT INTO history FROM next_version('history', $$FROM leiden('edges')$$)""")
    assert rows(triangles, f"FROM {score}('edges', 'history')") == rows(triangles, call(score))


@pytest.mark.parametrize("score", SCORES)
def test_scores_refuse(triangles, score):
    refuses(triangles, f"FROM {score}('edges', 'FROM labels UNION ALL VALUES (2, 1)')", "node = 2", "one label")
    refuses(triangles, f"FROM {score}('edges', 'SELECT node FROM labels')", '"cluster"')
    refuses(triangles, f"FROM {score}('SELECT *, 1 AS unlabelled FROM edges', labels, per := 'unlabelled')", "rename")


def test_the_published_block_model_table(con):
    chances = [[0.1, 0.001, 0.002], [0.001, 0.2, 0.004], [0.002, 0.004, 0.5]]
    source, target = np.array(nx.stochastic_block_model([75, 100, 300], chances, seed=0).edges).T
    con.register("edges", pa.table({"source": source, "target": target}))
    assert len(source) == 23_922

    def scores(method):
        con.execute(f"CREATE OR REPLACE TABLE labels AS FROM {method}")
        return modularity(con), sorted(column(con, "SELECT conductance FROM conductance('edges', 'labels')"))

    found, conductances = scores("greedy_modularity('edges')")
    assert [found, *conductances] == pytest.approx([0.098955, 0.060595, 0.064691, 0.072785], abs=1e-6)
    found, conductances = scores("spectral('edges', 2)")
    assert [found, conductances[0]] == pytest.approx([0.0982, 0.0606], abs=5e-5)
    found, conductances = scores("spectral('edges', 5)")
    assert [found, conductances[0]] == pytest.approx([0.0935, 0.0647], abs=1.5e-4)
    for method in ("louvain", "leiden"):
        found, conductances = scores(f"{method}('edges')")
        assert found >= 0.1044
        assert conductances[0] == pytest.approx(0.0647, abs=5e-5)


@pytest.mark.parametrize(
    "call",
    [
        "leiden({}, seed := 3{})",
        "leiden({}, resolution := 2, directed := true{})",
        "louvain({}{})",
        "greedy_modularity({}{})",
        "scan({}, 0.4{})",
        "modularity({}, 'labelled'{})",
        "conductance({}, 'labelled'{})",
    ],
)
def test_a_group_among_many_gets_what_it_would_alone(con, call):
    """The groups differ in size, density and the scale of their weights, and the largest do not go in a batch."""
    con.execute("""
        CREATE TABLE many AS
        SELECT g, hash(g, e, 1) % nodes AS source, hash(hash(g, e), 2) % nodes AS target,
               [1, hash(e) % 3, (1 + hash(e) % 997) * 1e-200, exp(hash(e) % 40)][1 + g % 4] AS weight
        FROM (SELECT range AS g, CAST(1.24 ** range AS INTEGER) AS edges, 1 + edges // (1 + g % 5) AS nodes
              FROM range(39)),
             range(edges) AS r(e);
        CREATE TABLE labels AS
        SELECT DISTINCT g, source AS node, (source % 4)::INTEGER - 1 AS cluster FROM many WHERE g % 7 > 0;
        CREATE TABLE labelled AS FROM labels
    """)
    together = rows(con, "FROM " + call.format("'many'", ", per := g"))
    for group in range(39):
        con.execute(f"CREATE OR REPLACE TABLE labelled AS SELECT * EXCLUDE g FROM labels WHERE g = {group}")
        alone = rows(con, "FROM " + call.format(f"$$SELECT * EXCLUDE g FROM many WHERE g = {group}$$", ""))
        assert alone == [row[1:] for row in together if row[0] == group]


@pytest.mark.parametrize(
    "leading", ["row_number() OVER () AS id", "1 AS message_id", "DATE '2026-01-01' AS day", "1767225600 AS ts"]
)
def test_a_leading_id_or_time_is_not_taken_for_an_end(examples, leading):
    log = f"$$SELECT {leading}, source AS sender, target AS recipient FROM edges$$"
    refuses(examples, f"FROM leiden({log})", "Name the two ends")


@pytest.mark.parametrize("ends", ["source AS id, target AS friend_id, 3 AS calls", "source AS a_id, target AS b"])
def test_an_end_may_be_named_as_an_id(examples, ends):
    expected = rows(examples, "FROM leiden($$SELECT source, target FROM edges$$)")
    assert rows(examples, f"FROM leiden($$SELECT {ends} FROM edges$$)") == expected
