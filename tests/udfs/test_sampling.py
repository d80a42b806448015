"""`sample :=`."""

import pytest

import clusterql
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from tests.contract.subjects import SUBJECTS
from tests.sql_checks import column, refuses, rows, types, value

SAMPLING = [s for s in SUBJECTS if "sample" in (argument.name for argument in TABLE_FUNCTIONS[s.name].arguments)]


@pytest.mark.parametrize("subject", SAMPLING, ids=str)
def test_a_sample_of_all_rows_changes_nothing(examples, subject):
    whole, sampled = (f"FROM {subject.call('customers', more)} ORDER BY id" for more in ("", "sample := 500"))
    assert types(examples, sampled) == types(examples, whole)
    assert [row[:6] for row in rows(examples, sampled)] == [row[:6] for row in rows(examples, whole)]


@pytest.mark.parametrize("key", ["id, ", "id // 50 AS shop_id, ", ""])
@pytest.mark.parametrize("per", ["", ", per := 'region'"])
def test_every_row_is_labelled_alike_in_any_order(examples, key, per):
    examples.execute(f"""CREATE TABLE many AS SELECT {key}age + noise(n, 1) AS age, spend, region, label
                         FROM (SELECT row_number() OVER () AS n, * REPLACE (n AS id) FROM customers, range(50))""")
    expected = rows(examples, f"FROM kmeans('many', 3, sample := 90{per}) ORDER BY ALL")
    assert len(expected) == 6000
    assert column(
        examples, f"SELECT ari(label, cluster) FROM kmeans('many', 3, sample := 90{per}) GROUP BY region"
    ) == [1, 1]
    assert value(examples, f"SELECT sum(size) FROM kmeans_model('many', 3, sample := 90{per})") == (180 if per else 90)
    shuffled = "$$FROM many m ORDER BY hash(m)$$"
    assert rows(examples, f"FROM kmeans({shuffled}, 3, sample := 90{per}) ORDER BY ALL") == expected
    assert rows(examples, f"FROM kmeans('many', 3, seed := 1, sample := 90{per}) ORDER BY ALL") != expected


@pytest.mark.parametrize("seed", range(3))
def test_equal_rows_are_drawn_in_proportion(con, seed):
    """Three in ten rows are all zero, and no key tells them apart."""
    con.execute("CREATE TABLE t AS SELECT if(range % 10 < 3, 0, 100 + range / 1e5) AS x FROM range(100000)")
    sizes = column(con, f"SELECT size FROM kmeans_model('t', 2, seed := {seed}, sample := 2000)")
    assert sizes == pytest.approx([1400, 600], abs=70)
    assert sum(sizes) == 2000


def test_versions_and_warm_starts(examples):
    clusterql.save(examples, "h", "SELECT * REPLACE (cluster + 7 AS cluster) FROM kmeans('customers', 3, sample := 50)")
    clusterql.save(examples, "h", "FROM kmeans('customers', 3, sample := 60, seed := 4, previous := 'h')")
    assert rows(examples, "FROM cluster_diff('h')") == []
    assert column(examples, "SELECT centre_change FROM cluster_changes('h')") == ["steady"] * 3


def test_odd_input(examples):
    assert rows(examples, "FROM gmm('FROM customers LIMIT 0', 3, sample := 5)") == []
    assert column(examples, "SELECT cluster FROM kmeans('SELECT NULL::DOUBLE AS x', 3, sample := 5)") == [None]
    late = "$$SELECT id, if(id = 7, 'inf'::DOUBLE, age) AS age FROM customers$$"
    refuses(examples, f"FROM kmeans({late}, 2, sample := 3)", "kmeans: ", "age", "infinite")
    refuses(examples, "FROM kmeans('customers', 3, period := 'region', sample := 5)", "period")
