import pytest

from tests import data
from tests.sql_checks import column, refuses, rows, types, value

MOVED = "SELECT * REPLACE (if(age < 40, spend + 2000, spend) AS spend) FROM customers"


@pytest.fixture
def con(examples):
    return examples.execute("CREATE TABLE m AS FROM som_model('customers', 5, 4)")


def test_a_users_x_and_y_stay_theirs(con):
    found = types(con, "FROM som('SELECT age AS x, spend AS y FROM customers')")
    assert list(found) == ["x", "y", "cluster", "cluster_x", "cluster_y", "cluster_distance"]
    assert found["cluster_x"] == found["cluster_y"] == "INTEGER"


@pytest.mark.parametrize("top", [1, 3, 50])
def test_each_predicted_unit_comes_with_its_place(con, top):
    con.execute("INSERT INTO customers (id) VALUES (-1)")
    con.execute(f"CREATE TABLE p AS FROM cluster_predict('m', 'customers', top := {top})")
    placed = "SELECT count(*) FROM p JOIN m USING (cluster) WHERE (cluster_x, cluster_y) = (x, y)"
    assert value(con, placed) == 120 * min(top, value(con, "SELECT count(*) FROM m"))
    assert rows(con, "SELECT cluster, cluster_x, cluster_y FROM p WHERE id = -1") == [(None, None, None)]


def test_changes_count_the_rows_that_prediction_places(con):
    con.execute(f"CREATE TABLE later AS {MOVED} UNION ALL BY NAME SELECT 30 AS age")
    con.execute("CREATE TABLE c AS FROM som_changes('m', 'customers', 'later')")
    assert rows(con, "SELECT x, y, cluster, rows_before FROM c") == rows(
        con, "SELECT x, y, cluster, size FROM m ORDER BY y, x"
    )
    assert rows(con, "SELECT cluster, rows_after FROM c WHERE rows_after > 0 ORDER BY 1") == rows(
        con, "SELECT cluster, count(*) FROM cluster_predict('m', 'later') WHERE cluster >= 0 GROUP BY 1 ORDER BY 1"
    )
    assert value(con, "SELECT sum(far_after) FROM c WHERE change = 'emerged'") == 40
    assert column(con, "SELECT centroid.age < 40 FROM c JOIN m USING (x, y) WHERE change = 'vanished' GROUP BY 1") == [
        True
    ]


def test_each_group_is_compared_on_its_own_map(con):
    con.execute("UPDATE customers SET region = NULL WHERE region = 'south'")
    con.execute("CREATE TABLE each AS FROM som_model('customers', 3, 2, per := 'region')")
    con.execute(f"CREATE TABLE later AS {MOVED} WHERE region IS NULL UNION ALL FROM customers WHERE region = 'north'")
    changed = "SELECT DISTINCT region FROM som_changes('each', 'customers', 'later') WHERE change <> 'no change'"
    assert column(con, changed) == [None]
    gone = "FROM som_changes('each', 'customers', 'FROM customers WHERE region IS NULL') WHERE region = 'north'"
    assert rows(con, f"SELECT DISTINCT change, density_ratio {gone} AND rows_before > 0") == [("vanished", None)]
    west = "$$SELECT * REPLACE ('west' AS region) FROM customers$$"
    refuses(con, f"FROM som_changes('each', 'customers', {west})", "after", "west", "no map")


@pytest.mark.parametrize(
    "settings", ["columns := ['region', 'spend'], transform := 'log'", "columns := 'v', metric := 'cosine'"]
)
def test_rows_are_prepared_as_in_the_fit(con, settings):
    con.execute("CREATE TABLE t AS SELECT *, [age, spend / 10]::FLOAT[2] AS v FROM customers")
    con.execute(f"CREATE OR REPLACE TABLE m AS FROM som_model('t', 3, 3, {settings})")
    compared = "som_changes('m', 't', 'SELECT * RENAME (spend AS SPEND) FROM t ORDER BY id DESC') JOIN m USING (x, y)"
    assert rows(con, f"SELECT DISTINCT rows_before - size, rows_after - size, density_ratio FROM {compared}") == [
        (0, 0, 1)
    ]


def test_bad_input_is_named(con):
    refuses(con, "FROM som('customers', 100, 100)", "4,096", "width")
    refuses(con, "FROM som_changes($$FROM kmeans_model('customers', 2)$$, customers, customers)", "som_model")
    refuses(con, "FROM som_changes(m, customers, 'SELECT age FROM customers')", '"spend"', "after lacks")
    refuses(con, "FROM som_changes(m, customers, $$SELECT 1 AS age, 'a' AS spend$$)", '"spend"', "category in after")
    infinite = "$$SELECT 1 AS age, 'inf'::DOUBLE AS spend$$"
    refuses(con, f"FROM som_changes(m, customers, {infinite})", '"spend"', "infinite")
    refuses(con, f"FROM cluster_predict(m, {infinite})", '"spend"', "infinite")


def test_countries_left_the_short_lives_behind(con):
    con.execute(f"CREATE TABLE g AS SELECT year, life_exp, ln(gdp_per_cap) AS income FROM '{data.path('gapminder')}'")
    con.execute("CREATE OR REPLACE TABLE m AS FROM som_model('g', 6, 4, columns := ['life_exp', 'income'])")
    since = "som_changes('m', 'FROM g WHERE year = ' || ?, 'FROM g WHERE year = 2007') JOIN m USING (x, y)"
    lives = dict(rows(con, f"SELECT change, avg(centroid.life_exp) FROM {since} GROUP BY 1", 1952))
    assert lives["vanished"] < 50 < 70 < lives["emerged"]
    assert column(con, f"SELECT DISTINCT change FROM {since}", 2002) == ["no change"]


@pytest.mark.parametrize("more", ["", ", labels := 'h'", ", previous := 'h'"])
def test_units_without_a_row_are_part_of_the_map(con, more):
    con.execute("CREATE TABLE h AS FROM som('customers', 5, 4)")
    con.execute(f"CREATE OR REPLACE TABLE m AS FROM som_model('customers', 5, 4{more})")
    assert rows(con, "SELECT count(DISTINCT cluster), count(DISTINCT (x, y)), min(size) FROM m") == [(20, 20, 0)]
    con.execute("CREATE TABLE gaps AS SELECT cluster AS unit, centroid.* FROM m, range(30) WHERE size = 0")
    assert value(con, "SELECT bool_and(cluster = unit) FROM cluster_predict('m', 'gaps')")
    filled = "som_changes('m', 'customers', 'FROM customers UNION ALL BY NAME FROM gaps') WHERE rows_before = 0"
    assert column(con, f"SELECT DISTINCT change FROM {filled}") == ["emerged"]
