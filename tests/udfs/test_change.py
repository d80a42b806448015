"""Ids and changes, on random histories and on real ones that plain MONIC gets wrong."""

import numpy as np
import pyarrow as pa
import pytest

import clusterql
from tests import data
from tests.sql_checks import column, rows, value


def random_history(seed):
    """Clusters that split, merge, leave and come back, among items that do too, under labels that mean nothing."""
    random = np.random.default_rng(seed)
    states = [random.integers(6, size=240)]
    centres = random.normal(size=(100, 2)) * 6
    for version in range(7):
        labels = states[-1].copy()
        first, second = random.choice(labels, 2)
        event = random.integers(5)
        if event == 0:
            labels[labels == first] = second
        elif event == 1:
            labels[(labels == first) & (random.random(240) < random.random())] = 10 + version
        elif event == 2:
            labels[labels == first] = -1
        elif event == 3:
            labels = states[random.integers(len(states))].copy()
        states.append(np.where(random.random(240) < 0.05, random.choice(labels, 240), labels))
    for labels in states:
        here = np.flatnonzero(random.random(240) < random.choice([0.3, 0.9, 1]))
        points = centres[labels[here]] + random.normal(size=(len(here), 2))
        names = np.append(random.permutation(100), -1)
        yield pa.table({"id": here, "cluster": names[labels[here]], "x": points[:, 0], "y": points[:, 1]})


@pytest.mark.parametrize("with_features", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_ids_and_changes_agree(con, seed, with_features):
    for result in random_history(seed):
        con.register("result", result)
        clusterql.save(con, "h", "result", columns=["x", "y"] if with_features else None)
        assert value(con, "SELECT ari(a.cluster, b.cluster) FROM result a JOIN cluster_labels('h') b USING (id)") == 1
    ids = dict(rows(con, "SELECT version, list(DISTINCT cluster) FILTER (cluster >= 0) FROM h GROUP BY 1"))
    for version in range(2, 9):
        old, new = set(ids[version - 1] or ()), set(ids[version] or ())
        earlier = {id for before in range(1, version - 1) for id in ids[before] or ()} - old
        query = "SELECT change, old_cluster, new_cluster, shared_members, new_size FROM "
        links = rows(con, f"{query} cluster_lineage('h') WHERE version = ?", version)
        assert links == rows(con, f"{query} cluster_changes('h', ?, ?)", version - 1, version)
        assert {x for change, x, *_ in links if change not in ("returned", "emerged")} == old
        assert {y for _, _, y, *_ in links} - {None} == new
        assert all(x == y for change, x, y, *_ in links if change in ("survived", "returned"))
        assert {y for change, x, y, *_ in links if x == y and change != "returned"} == old & new
        assert {y for change, _, y, *_ in links if change == "returned"} == new & earlier
        assert all(id > max(old | earlier, default=-1) for id in new - old - earlier)


def test_shared_members_are_counted_as_a_join_counts_them(con):
    for result in random_history(99):
        con.register("result", result)
        clusterql.save(con, "h", "result")
    checked = column(
        con,
        """SELECT shared_members = (SELECT count(*) FROM h a JOIN h b USING (id) WHERE a.version = l.version - 1
                                    AND b.version = l.version AND a.cluster = old_cluster AND b.cluster = new_cluster)
           FROM cluster_lineage('h') l WHERE change IN ('survived', 'split', 'merged')""",
    )
    assert len(checked) > 20
    assert all(checked)


def test_a_hundred_thousand_clusters_keep_their_ids(con):
    query = (
        "SELECT range AS id, (range // 3 * {}) % 100003 AS cluster, range // 3 + range % 3 / 9 AS x FROM range(300000)"
    )
    for factor in (1, 7):
        clusterql.save(con, "h", query.format(factor), columns="x")
    assert rows(con, "FROM cluster_diff('h')") == []
    assert rows(con, "SELECT change, count(*) FROM cluster_changes('h') GROUP BY 1") == [("survived", 100_000)]
    assert column(con, "SELECT ami FROM cluster_versions('h')") == [None, 1]


def history_of(con, function, table, period, way, settings=""):
    """By one call, or by a cold run saved for each period."""
    if way == "period":
        return con.execute(f"CREATE TABLE h AS FROM {function}({table}{settings}, period := {period})")
    for time in column(con, f"SELECT DISTINCT {period} FROM {table} ORDER BY 1"):
        clusterql.save(con, "h", f"FROM {function}($$FROM {table} WHERE {period} = '{time}'$${settings})", as_of=time)
    return con


both_ways = pytest.mark.parametrize("way", ["period", "saved"])


@both_ways
def test_retail_segments(con, way):
    con.execute(f"""CREATE TABLE rfm AS
        SELECT customer_id, month, date_diff('day', max(invoice_date), month) AS recency,
               count(DISTINCT invoice_no) AS frequency, sum(quantity * unit_price) AS spend
        FROM '{data.path("online_retail")}'
        JOIN range(DATE '2011-02-01', DATE '2012-01-01', INTERVAL 1 MONTH) months(month) ON invoice_date < month
        WHERE customer_id IS NOT NULL AND quantity > 0 AND unit_price > 0 GROUP BY customer_id, month""")
    history_of(con, "kmeans", "rfm", "month", way, ", 4, transform := 'log'")
    con.execute("""CREATE TABLE medians AS SELECT version, cluster, median(recency) AS recency, median(spend) AS spend
                   FROM h GROUP BY ALL""")
    new = column(con, "SELECT arg_min(cluster, spend) FROM medians WHERE recency < 20 GROUP BY version")
    assert len(new) == 11
    assert len(set(new)) == 1
    lapsed = value(con, "SELECT DISTINCT arg_max(cluster, recency) FROM medians GROUP BY version")
    found = "SELECT change, centre_change, moved_most FROM cluster_changes('h', 3, 11) WHERE old_cluster = ?"
    assert rows(con, found, lapsed) == [("survived", "shifted", "recency")]


@both_ways
def test_school_classes_return_under_their_ids(con, way):
    con.execute(
        "CREATE TABLE contacts AS SELECT t // 3600 AS hour, source, target FROM read_parquet(?)",
        [data.path("primary_school_contacts")],
    )
    history_of(con, "leiden", "contacts", "hour", way)
    classes = f"""SELECT label, mode(cluster) FROM h JOIN '{data.path("primary_school_nodes")}' USING (node)
                  WHERE version_as_of = ? AND label <> 'Teachers' GROUP BY 1 ORDER BY 1"""
    before_lunch, after_lunch = (rows(con, classes, hour) for hour in (11, 15))
    assert len({id for _, id in before_lunch}) == 10
    assert after_lunch == before_lunch


@both_ways
def test_one_shared_character_is_no_link(con, way):
    con.execute(f"CREATE TABLE mentions AS FROM '{data.path('game_of_thrones_edges')}'")
    history_of(con, "leiden", "mentions", "book", way)
    thin = """SELECT change FROM cluster_lineage('h') l WHERE change <> 'returned' AND old_size >= 20 AND (
                  SELECT count(*) FROM h a JOIN h b USING (node)
                  WHERE a.version = l.version - 1 AND b.version = l.version AND a.cluster = l.old_cluster
              ) BETWEEN 1 AND 3"""
    assert set(column(con, thin)) == {"disappeared"}


@both_ways
def test_the_id_follows_the_many_and_not_kuwait(con, way):
    con.execute(f"CREATE TABLE countries AS FROM '{data.path('gapminder')}'")
    history_of(con, "kmeans", "countries", "year", way, ", 3, columns := ['life_exp', 'gdp_per_cap']")
    alone = value(con, "SELECT cluster FROM h WHERE version = 1 GROUP BY 1 HAVING list(country) = ['Kuwait']")
    assert column(con, "SELECT DISTINCT country FROM h WHERE cluster = ?", alone) == ["Kuwait"]
    assert column(con, "SELECT DISTINCT cluster = ? FROM h WHERE country = 'Kuwait' AND year = 2007", alone) == [False]


def test_groups_change_as_each_does_alone(con):
    con.execute("""CREATE TABLE shops AS
        SELECT shop, id, version, id // 4 + hash(shop, id, version) % 10 / 10 AS x,
               (hash(shop, id // 4, version // 2) % 3 + (hash(id, version) % 9 = 0)::INT)::INT AS cluster
        FROM range(6) a(shop), range(24) b(id), range(1, 6) c(version) WHERE (shop, version) <> (2, 3)""")
    together = rows(con, "FROM cluster_lineage('shops', per := 'shop', columns := 'x')")
    assert len({row[1] for row in together}) == 6
    for shop in (0, 1, 3, 4, 5):
        alone = f"FROM cluster_lineage('FROM shops WHERE shop = {shop}', per := 'shop', columns := 'x')"
        assert [row for row in together if row[0] == shop] == rows(con, alone)


def test_a_point_that_stays_put_has_moved_in_no_feature(con):
    con.execute("""CREATE TABLE lone AS SELECT id, version, least(id, 1)::INT AS cluster,
        if(id = 0, 0.7, id * version / 3) AS x, if(id = 0, -9.1, id / version) AS y
        FROM range(9) a(id), range(1, 4) b(version)""")
    lone = "SELECT moved_most FROM cluster_lineage('lone', columns := ['x', 'y']) WHERE old_cluster = 0"
    assert rows(con, lone) == [(None,), (None,)]


def three_versions(con, last):
    """Everyone spends more in each."""
    con.execute("CREATE TABLE shoppers AS SELECT *, id % 7 AS visits FROM customers")
    for number, columns in enumerate(["id, age, spend, visits"] * 2 + [last]):
        clusterql.save(con, "s", f"FROM kmeans($$SELECT {columns} FROM shoppers$$, 3)", as_of=number)
        con.execute("UPDATE shoppers SET spend = spend + 600")


@pytest.mark.parametrize("last", ["id, visits, spend, age", 'id, age AS "AGE", spend, visits'])
def test_the_order_and_case_of_the_features_hide_no_shift(examples, last):
    three_versions(examples, last)
    assert set(column(examples, "SELECT centre_change FROM cluster_changes('s') WHERE change = 'survived'")) == {
        "shifted"
    }
    assert value(examples, "SELECT [min(from_version), max(to_version)] FROM cluster_drift('s')") == [1, 3]


def test_drift_is_measured_on_the_features_that_all_versions_used(examples):
    three_versions(examples, "id, age, spend, NULL::TEXT AS visits")
    assert value(examples, "SELECT [min(from_version), max(to_version)] FROM cluster_drift('s')") == [1, 3]


@pytest.mark.parametrize(
    ("table", "fit", "query"),
    [
        ("edges", "leiden(days", "FROM modularity(days, found, per := day)"),
        ("edges", "leiden(days", "FROM conductance(days, found, per := day)"),
        ("customers", "kmeans(days, 3", "FROM cluster_profile(found, per := day)"),
        ("customers", "kmeans(days, 3", "SELECT day, id, cluster_silhouette FROM silhouette(found, per := day)"),
        (
            "customers",
            "kmeans(days, 3",
            "SELECT day, cluster, size FROM kmeans_model(days, labels := found, per := day)",
        ),
    ],
)
def test_per_that_names_the_period_takes_every_period(examples, table, fit, query):
    examples.execute(f"CREATE TABLE days AS SELECT t.*, range AS day FROM {table} t, range(3)")
    examples.execute(f"CREATE TABLE found AS FROM {fit}, period := day)")
    listed = f"SELECT day, row(*COLUMNS(* EXCLUDE day)) AS r FROM ({query})"
    by_day = column(examples, f"SELECT list(r ORDER BY r) FROM ({listed}) GROUP BY day")
    assert by_day == [by_day[0]] * 3


def test_per_that_names_no_period_keeps_to_the_latest_version(examples):
    clusterql.save(examples, "s", "FROM kmeans('customers', 3)")
    clusterql.save(examples, "s", "FROM kmeans($$FROM customers WHERE region = 'north'$$, 3)")
    assert set(column(examples, "SELECT region FROM cluster_profile('s', per := 'region')")) == {"north"}
