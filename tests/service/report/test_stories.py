"""What a page says, against what was planted or against another library."""

import duckdb
import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import clusterql
from clusterql.errors import InputError
from clusterql.service.report.clusters import GREY, colour


def figure(report, name):
    return next(found for found in report.figures if found.name == name)


def data(report, name, records):
    return figure(report, name).panels[0].spec["datasets"][records]


def cells(report, name):
    return [[cell.text for cell in row] for row in figure(report, name).table.rows]


def numbers(report):
    return {meaning.partition(":")[0]: value for value, meaning in report.parts[0].stories[-1].numbers}


def test_a_history_tells_what_was_planted(shop):
    report = clusterql.plot(shop, "segments")
    story = report.parts[0].stories[0]
    assert story.headline == "Cluster 1 absorbed Cluster 2, and Cluster 4 emerged in Mar 2026"
    assert story.summary.startswith("Since Feb 2026, 40 of 120 members changed cluster and 30 arrived.")
    assert cells(report, "changes") == [
        ["Mar 2026", "Cluster 1 absorbed Cluster 2", "80", "80"],
        ["Mar 2026", "Cluster 4 emerged", "", "30"],
        ["Feb 2026", "Cluster 3 split off from Cluster 0", "40", "40"],
    ]
    sizes = {line["name"]: line["sizes"] for line in data(report, "sizes", "lines")}
    assert (sizes["Cluster 1"], sizes["Cluster 2"]) == ([40, 40, 80], [40, 40, None])
    assert [bar["y"] for bar in data(report, "moves", "bars")] == pytest.approx([20 / 120, 40 / 120])


def test_bands_join_the_bars_that_they_name(shop):
    report = clusterql.plot(shop, "segments")
    bars = {(bar["x"], bar["tip"].partition("\n")[0]): bar for bar in data(report, "flow", "bars")}
    bands = data(report, "flow", "bands")
    assert len(bands) == 8
    for band in bands:
        old, new = band["tip"].partition("\n")[0].split(" → ")
        for bar, (top, bottom) in ((bars[band["x"], old], band["start"]), (bars[band["x"] + 1, new], band["end"])):
            assert bar["y"] - 1e-6 <= top < bottom <= bar["y2"] + 1e-6
    assert all(bar["colour"] == colour(int(name.split()[1])) for (_, name), bar in bars.items())


def test_clusters_of_like_size_do_not_come_and_go_in_the_flow(shop):
    rows = "SELECT a.range AS id, b.range AS version, id % 100 AS cluster FROM range(2000) a, range(4) b"
    bars = data(clusterql.plot(shop, f"{rows} WHERE hash(id, version) % 10 > 0"), "flow", "bars")
    assert (len(bars), len({bar["colour"] for bar in bars})) == (4 * 17, 17)


def test_colours_differ_and_grey_is_for_noise_alone():
    assert len({colour(number) for number in range(-1, 200)}) == 201
    assert colour(-1) == GREY


@pytest.mark.parametrize("stored", [False, True])
def test_distances_are_those_that_the_clustering_used(shop, stored):
    rows = "SELECT *, hash(id) % 100 AS unused FROM customers"
    table = f"FROM kmeans($q${rows}$q$, 3, columns := ['age', 'spend'], transform := 'log', scale := false)"
    found = shop.sql(f"SELECT ln(age), ln(spend), cluster {table}").fetchall()
    expected = silhouette_score(np.array(found)[:, :2], np.array(found)[:, 2])
    if stored:
        table = f"SELECT * EXCLUDE (version_query) FROM first_version($${table}$$)"
        shop.execute(f"CREATE TABLE logged AS {table}")
    report = clusterql.plot(shop, "logged" if stored else table)
    assert data(report, "silhouettes", "mean")[0]["x"] == pytest.approx(expected, abs=1e-5)


def test_transitions_are_counted_within_each_series(shop):
    steps = "SELECT range // 10 AS series_id, range AS t, 1.0 AS value, (range % 10 >= 5)::INT AS cluster"
    report = clusterql.plot(shop, f"{steps}, 0 AS cluster_segment FROM range(30)")
    assert [cell["text"] for cell in data(report, "transitions", "cells")] == ["80%", "20%", "", "100%"]


def test_a_graph_by_period_shows_the_edges_of_the_last(shop):
    daily = "SELECT *, 1 AS day FROM edges UNION ALL SELECT *, 2 FROM edges WHERE target < 16"
    assert numbers(clusterql.plot(shop, f"FROM leiden($${daily}$$, period := 'day')"))["edges"] == "57"


def test_groups_are_found_in_a_stored_result(shop):
    shop.execute("CREATE TABLE zoned AS SELECT *, source // 16 AS zone FROM edges WHERE source // 16 = target // 16")
    shop.execute("CREATE TABLE by_zone AS FROM leiden('zoned', per := 'zone')")
    parts = clusterql.plot(shop, "by_zone", source="zoned").parts
    assert [(part.label, part.stories[0].headline, part.stories[0].numbers[2][0]) for part in parts] == [
        ("zone = 0", "16 nodes fall into 2 communities", "57"),
        ("zone = 1", "8 nodes fall into 1 community", "28"),
    ]


def test_only_the_largest_groups_are_shown(shop):
    report = clusterql.plot(shop, "SELECT id % 30 AS shop, id, 0 AS cluster FROM customers", per="shop")
    assert len(report.parts) == 12
    assert report.remark.startswith("Shows the 12 largest of 30 groups.")


def test_a_stored_query_is_not_run(shop):
    shop.execute("CREATE SEQUENCE runs")
    clusterql.save(shop, "counted", "FROM leiden($$FROM edges WHERE nextval('runs') > 0$$)")
    runs = shop.sql("SELECT currval('runs')").fetchall()
    missing = figure(clusterql.plot(shop, "counted"), "graph")
    assert shop.sql("SELECT currval('runs')").fetchall() == runs
    assert "--source" in missing.caption and not missing.panels
    assert len(data(clusterql.plot(shop, "counted", source="edges"), "graph", "nodes")) == 24


def test_a_cte_is_not_taken_for_the_table_of_its_name(shop):
    report = clusterql.plot(shop, "WITH edges AS (SELECT 1 AS source, 2 AS target) FROM leiden(edges)")
    assert not figure(report, "graph").panels


def test_labels_get_their_features_from_the_source(shop):
    report = clusterql.plot(shop, "SELECT id, id % 3 AS cluster FROM customers", source="customers")
    assert cells(report, "clusters")[1][3].startswith("high spend (")


def test_series_in_lists_have_centres(shop):
    lists = "SELECT 'beat ' || series_id AS name, list(value ORDER BY t) AS pulse FROM heartbeats GROUP BY 1"
    report = clusterql.plot(shop, f"FROM dtw_cluster($${lists}$$, 2)")
    assert [len(member["y"]) for member in data(report, "centres", "members")] == [30] * 6


def test_a_large_result_is_sampled_and_says_so(shop):
    rows = "SELECT range AS id, hash(id) % 999 AS x, id % 7 AS y, (id < 5)::INT AS cluster FROM range(200000)"
    report = clusterql.plot(shop, rows)
    assert "Shows a sample: 3,000 of 200,000 rows." in figure(report, "scatter").limits
    assert sum(point["colour"] == colour(1) for point in data(report, "scatter", "points")) == 5
    assert len(report.html().encode()) < 2_000_000
    assert clusterql.plot(shop, rows).html() == report.html()


def test_a_bad_column_costs_its_charts_alone(shop):
    rows = "SELECT id, age, if(id = 0, 'inf'::DOUBLE, 1) AS x, id % 3 AS cluster FROM customers"
    with shop.cursor() as con, pytest.raises(duckdb.InvalidInputException, match="infinite"):
        clusterql.plot(con.begin(), rows)  # here the error ends the transaction, so it must be told
    report = clusterql.plot(shop, rows)
    assert "infinite" in figure(report, "profiles").caption
    assert len(cells(report, "clusters")) == 3


def test_relations_and_frames_leave_nothing_behind(shop):
    objects = "SELECT table_name FROM duckdb_tables() UNION ALL SELECT view_name FROM duckdb_views() ORDER BY 1"
    before = shop.sql(objects).fetchall()
    relation = shop.sql("FROM leiden(edges)")
    assert numbers(clusterql.plot(shop, relation))["edges"] == "86"
    assert numbers(clusterql.plot(shop, relation.df(), source=shop.table("edges")))["edges"] == "86"
    with pytest.raises(InputError, match=r"no chart 'pie'\. This report has: clusters, graph, ties"):
        clusterql.plot(shop, relation, "pie")
    with pytest.raises(InputError, match='no column "cluster"'):
        clusterql.plot(shop, "FROM customers")
    assert shop.sql(objects).fetchall() == before
