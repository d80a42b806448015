"""Each limit of docs/limits.md refuses before the work starts, and names a way forward.

Where an input at the real limit would be dear to build, the constant is lowered.
"""

import re
from importlib import import_module
from pathlib import Path

import pytest

import clusterql
from tests.conftest import EXAMPLE_HISTORY, EXAMPLE_TABLES
from tests.sql_checks import refuses, rows, value

TABLES = """
    CREATE MACRO points(n) AS TABLE SELECT range AS t, range % 997 / 2 AS x, range // 997 / 2 AS y FROM range(n);
    CREATE MACRO vectors(n, width) AS TABLE
        SELECT range AS t, list_resize([range, range % 7], width, 1)::FLOAT[] AS v FROM range(n);
    CREATE MACRO words(n) AS TABLE SELECT range AS id, 'w' || range AS term, 1 AS weight FROM range(n);
    CREATE MACRO ring(n) AS TABLE SELECT range AS source, (range + 1) % n AS target FROM range(n);
    CREATE MACRO curves(n, steps) AS TABLE
        SELECT range AS series_id, range(range, range + steps) AS value FROM range(n);
"""

# A call, and the way forward that its refusal names.
REFUSED = [
    ("spectral('FROM ring(2000)', 501)", "Lower k"),
    ("sbm([100000], [[0.5]])", "Lower the sizes"),
    ("knn_graph('FROM points(100001)', 1000)", "Lower k"),
    ("kmeans('FROM points(800000)', 2147483647)", "sample :="),
    ("kmeans('FROM points(1100000)', 3, restarts := 10000)", "Give at most 9,090"),
    ("dtw_cluster('FROM curves(2100, 1000)', 2, restarts := 10000)", "Give at most 9,523"),
    ("choose_k('FROM points(600000)', k_max := 1000)", "Give at most 912"),
    ("kmedoids('FROM points(6000)', 5001)", "use kmeans"),
    ("xmeans('customers', k_max := 2001)", "to 2,000"),
    ("gmm('FROM vectors(9, 2049)', 1)", "diagonal"),
    ("dp_gmm('FROM vectors(9, 1600)')", "diagonal"),
    ("fuzzy_cmeans('FROM points(20000)', 20000)", "sample :="),
    ("som('customers', 65, 64)", "Lower width or height"),
    ("agglomerative('FROM points(100001)', 3, linkage := 'average')", "'ward'"),
    ("hdbscan('FROM points(50000)', 5, 50000)", "min_points can be at most 40,000"),
    ("pca('customers', 501)", "to 500"),
    ("pca('FROM points(1000001)', 500)", "Lower n"),
    ("kmeans($$SELECT 'c' || range AS c FROM range(1001)$$, 2, columns := 'c')", "Group the rare ones"),
    ("kmeans($$SELECT 'c' || range % 1000 AS c FROM range(500001)$$, 2, columns := 'c')", "sample :="),
    ("kmeans('FROM points(1000001)', 2, per := 't')", "1,000,001 groups"),
    ("hmm_segment('series', 257)", "between 1 and 256"),
    ("hmm_segment('FROM vectors(9, 1100)', 2)", "diagonal"),
    ("hmm_sample($$FROM hmm_model('series', 3)$$, 100000001)", "Lower n"),
    ("ticc_segment('series', 65)", "between 1 and 64"),
    ("ticc_segment('FROM points(400)', 2, window_size := 301)", "Lower window_size"),
    ("ticc_segment('FROM points(440000)', 64, window_size := 300)", "cluster_predict"),
    ("dtw_pairs('FROM curves(14143, 2)')", "top := 5"),
    ("dtw_cluster('FROM curves(3, 12000)', 2)", "narrower band"),
    ("(SELECT dtw(range(2097153), [1]))", "cut it into parts"),
    ("(SELECT dtw_path(range(12000), range(12000)))", "narrower band"),
    *((f"{name}('FROM words(6000)', 5001)", "use bisect") for name in ("lda", "plsa", "nmf")),
    ("hdp('FROM words(16000)', k_max := 2147483647)", "use bisect"),
    ("lda('FROM words(50000)', 5000)", "fewer topics"),
    ("clustream('readings', 3, micro_clusters := 5001)", "to 5,000"),
    ("clustream('readings', 5001)", "Lower k"),
    ("denstream('readings', 1, micro_clusters := 50001)", "to 50,000"),
    ("denstream('FROM points(60000)', 1, half_life := 0.01)", "longer horizon or half_life"),
    (
        "cluster_lineage('SELECT 1 AS id, range AS version, 0 AS cluster FROM range(3200)', memory := 9999)",
        "Lower memory",
    ),
    ("cluster_profile('SELECT t AS cluster, chr(65 + t::INT % 999) AS c FROM points(10100)', columns := 'c')", "Group"),
    ("cluster_drift('SELECT 1 AS id, range AS version, 0 AS cluster FROM range(3001)')", "every tenth"),
]

# The same, once a constant is 1.
LOWERED = [
    ("engine.graph.graph.MOST_EDGES", "leiden('edges')", "Filter the edges"),
    ("engine.graph.greedy_modularity.MAX_EDGES", "greedy_modularity('edges')", "Use leiden"),
    ("engine.graph.spectral.MAX_CELLS", "spectral('edges', 3)", "use leiden"),
    ("engine.graph.scan.MAX_LOOKUPS", "scan('edges')", "use leiden"),
    ("engine.vectors.neighbours.MOST_WORK", "knn_graph('FROM vectors(50, 99)', 3)", "fewer rows"),
    ("engine.vectors.core_distances.MOST_WORK", "dbscan('FROM vectors(50, 99)', 3)", "pca"),
    ("engine.vectors.core_distances.MOST_WORK", "hdbscan('FROM vectors(50, 99)')", "pca"),
    ("engine.vectors.core_distances.MOST_WORK", "agglomerative('FROM vectors(50, 99)', 3)", "pca"),
    ("engine.vectors.core_distances.MOST_WORK", "dendrogram('FROM vectors(50, 99)')", "pca"),
    ("engine.vectors.mean_shift.MOST_WORK", "mean_shift('FROM points(5000)', 0.1)", "larger bandwidth"),
    ("engine.vectors.som.MAX_WORK", "som('customers', 2, 2)", "sample :="),
    ("engine.vectors.gmm_training.MAX_WORK", "gmm('customers', 3)", "sample :="),
    ("engine.metrics.silhouette.MOST_WORK", "silhouette('SELECT *, t % 2 AS cluster FROM points(100001)')", "sample"),
    ("engine.series.dtw_cluster.MAX_COSTS", "dtw_cluster('heartbeats', 2)", "Lower k"),
    ("engine.series.hmm.MAX_WORK", "hmm_segment('series', 3)", "cluster_predict"),
    ("engine.series.dtw.MAX_CELLS", "dtw_pairs('heartbeats')", "narrower band"),
    ("engine.text.tokens.MAX_TEXT_BYTES", "lda('tickets', 3)", "several documents"),
    ("engine.topics.nmf.MAX_WORK", "nmf('tickets', 3)", "use bisect"),
    ("engine.topics.bisect.MAX_WORK", "bisect('tickets', 3)", "fewer clusters"),
    ("engine.topics.bisect.MAX_RANKED", "cluster_predict($$FROM bisect_model('tickets', 3)$$, 'tickets', 2)", "top"),
    ("engine.metrics.coherence.MAX_PAIRS", "coherence($$FROM lda_model('tickets', 3)$$, 'tickets')", "fewer terms"),
    ("udfs.frames.MOST_PARTS", "lda('tickets', 3, period := 'week')", "3 periods"),
    ("udfs.models.ranking.MOST_RANKS", "cluster_predict($$FROM som_model('customers')$$, 'customers', 2)", "Lower it"),
    ("udfs.models.state.MOST_CELLS", "kmeans_model('customers', 3)", "fewer clusters"),
    ("udfs.streams.feeding.MOST_ROWS", "clustream_model('FROM readings, range(2)', period := 'range')", "longer"),
]


@pytest.fixture(scope="module")
def con():
    with clusterql.connect() as connection:
        yield connection.execute(EXAMPLE_TABLES + EXAMPLE_HISTORY + TABLES)


@pytest.mark.parametrize(("call", "advice"), REFUSED)
def test_a_call_past_a_limit_is_refused(con, call, advice):
    refuses(con, f"FROM {call}", advice)


@pytest.mark.parametrize(("constant", "call", "advice"), LOWERED)
def test_a_call_past_a_lowered_limit_is_refused(con, monkeypatch, constant, call, advice):
    module, _, name = f"clusterql.{constant}".rpartition(".")
    monkeypatch.setattr(import_module(module), name, 1)
    refuses(con, f"FROM {call}", advice)


def test_the_page_of_limits_names_every_function(con):
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    named = set(re.findall(r"`(\w+)`", page))
    declared = {name for (name,) in rows(con, "SELECT name FROM clusterql_functions()") if not name.endswith("_model")}
    assert declared - named == {"clusterql_functions"}


def test_rounds_end_although_the_fit_never_settles(con, monkeypatch):
    monkeypatch.setattr("clusterql.udfs.arguments.MOST_ROUNDS", 30)
    model = "FROM hmm_model('FROM points(300)', 3, max_iterations := 2147483647, tolerance := 0)"
    assert 0 < value(con, f"SELECT count(*) FROM fit_trace($${model}$$)") <= 30


@pytest.mark.parametrize(
    "model", ["kmeans_model('customers', 9)", "gmm_model('customers', 7)", "som_model('customers')"]
)
def test_ranks_are_the_same_a_few_clusters_at_a_time(con, monkeypatch, model):
    ranks = f"FROM cluster_predict($$FROM {model}$$, 'customers', top := 3) ORDER BY id, cluster_rank"
    expected = rows(con, ranks)
    monkeypatch.setattr("clusterql.udfs.models.ranking._CLUSTERS_AT_ONCE", 1)
    assert rows(con, ranks) == expected


@pytest.mark.parametrize("call", ["kmeans('customers', 3)", "cluster_predict('m', 'customers')"])
def test_memory_that_runs_out_gives_a_clean_error(con, monkeypatch, call):
    def fail(*_):
        raise MemoryError

    con.execute("CREATE OR REPLACE TABLE m AS FROM kmeans_model('customers', 3)")
    monkeypatch.setattr("clusterql.udfs.method.Method.settings", fail)
    refuses(con, f"FROM {call}", "out of memory")


def test_over_a_thousand_text_columns_are_passed_over(con):
    texts = ", ".join(f"'a' AS c{place}" for place in range(1100))
    con.execute(f"CREATE TABLE wide AS SELECT range AS x, {texts} FROM range(9)")
    assert value(con, "SELECT count(DISTINCT cluster) FROM kmeans('wide', 2)") == 2
    refuses(con, """FROM kmeans($$SELECT *, '1,5' AS "it's" FROM wide$$, 2)""", """"it's" holds numbers as text""")
