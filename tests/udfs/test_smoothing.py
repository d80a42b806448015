import numpy as np
import pytest

from benchmarks.smoothing_quality import CHANGE_AT, SUBJECTS, compare, create_history, score
from clusterql.engine.metrics.agreement import ami
from tests import data
from tests.sql_checks import rows, value

SEEDS = range(50, 53)
SMOOTHED = ("0.5", "'auto'")
LASTING = [name for name, subject in SUBJECTS.items() if subject.lasting]
AMI, FALSE_MOVES, AT_CHANGE = range(3)


@pytest.mark.parametrize("name", [*LASTING, "hmm_segment"])
def test_smoothing_beats_each_period_alone(con, name):
    scores = compare(con, name, "steady", SEEDS)
    for way in SMOOTHED:
        for rival in ("alone", "0"):
            assert scores[way][AMI] > scores[rival][AMI], scores
            assert scores[way][FALSE_MOVES] < scores[rival][FALSE_MOVES], scores


@pytest.mark.parametrize("name", SUBJECTS)
def test_auto_clusters_an_upheaval_as_if_it_had_no_past(con, name):
    subject = SUBJECTS[name]
    truths = create_history(con, subject, "upheaval", 50, 0.6)
    assert score(con, subject, truths, "'auto'")[AT_CHANGE] >= score(con, subject, truths, "alone")[AT_CHANGE]


@pytest.mark.parametrize("story", ["steady", "split"])
@pytest.mark.parametrize("name", LASTING)
def test_auto_does_not_hold_back_movers_or_a_split_in_clean_data(con, name, story):
    subject = SUBJECTS[name]
    truths = create_history(con, subject, story, 51, 0.2)
    assert score(con, subject, truths, "'auto'")[AT_CHANGE] > 0.98


@pytest.mark.parametrize("way", SMOOTHED)
@pytest.mark.parametrize("name", SUBJECTS)
def test_row_order_and_threads_do_not_matter_and_no_row_vanishes(con, name, way):
    subject = SUBJECTS[name]
    create_history(con, subject, "steady", 52, 1)
    con.execute(f"DELETE FROM history WHERE p >= {CHANGE_AT - 2}")
    query = f"SELECT p, {subject.key}, cluster FROM {subject.call} ORDER BY ALL"
    first = rows(con, query.format(f"period := p, smooth := {way}"))
    assert [row[:2] for row in first] == [row[:2] for row in rows(con, query.format("per := p"))]
    con.execute("CREATE OR REPLACE TABLE history AS FROM history h ORDER BY hash(h); SET threads = 1")
    assert rows(con, query.format(f"period := p, smooth := {way}")) == first


@pytest.mark.parametrize("way", [*SMOOTHED, "0.99"])
@pytest.mark.parametrize("seed", range(2))
def test_ragged_periods(con, way, seed):
    """Periods of one row, with NULLs, constant values, edges of no weight, and keys that come and go."""
    con.execute(f"""
        CREATE TABLE ragged AS
        SELECT p, id + 4 * (hash(p, {seed}) % 3)::INT AS id, t,
            nullif(hash(p, id, t, {seed}) % (1 + p % 4), 3)::DOUBLE AS x
        FROM range(12) a(p), range(7) b(id), range(6) c(t)
        WHERE id <= hash(p, {seed}, 1) % 7 AND t <= hash(p, id, {seed}) % 6;
        CREATE TABLE links AS SELECT p, id AS source, t AS target, coalesce(x, 0) AS weight FROM ragged
    """)
    for call in (
        "kmeans('ragged', 2, columns := ['x'], key := ['id', 't'], {})",
        "kmeans('(SELECT p, x FROM ragged)', 2, {})",
        "hmm_segment('ragged', 2, id := 'id', {})",
        "dtw_cluster('ragged', 2, id := 'id', {})",
        "leiden('links', directed := true, {})",
        "louvain('links', {})",
    ):
        query = f"SELECT p, count(*), count(cluster) FROM {call} GROUP BY p ORDER BY p"
        assert rows(con, query.format(f"period := p, smooth := {way}")) == rows(con, query.format("per := p"))


def test_hourly_contacts_come_nearer_to_the_school_classes(con):
    con.execute(f"""
        CREATE TABLE contacts AS SELECT source, target, t // 3600 AS hour FROM '{data.path("primary_school_contacts")}';
        CREATE TABLE pupils AS SELECT node, dense_rank() OVER (ORDER BY label) AS class
        FROM '{data.path("primary_school_nodes")}'
    """)

    def agreement(way):
        found = f"leiden('contacts', period := 'hour', smooth := {way}) JOIN pupils USING (node)"
        hours = rows(con, f"SELECT list(class), list(cluster) FROM {found} GROUP BY version")
        return np.mean([ami(*map(np.array, hour)) for hour in hours])

    assert min(map(agreement, SMOOTHED)) > agreement("0")


def test_fewer_countries_move_with_half_the_weight_on_the_past(con):
    con.execute(f"CREATE TABLE countries AS SELECT * EXCLUDE (continent, pop) FROM '{data.path('gapminder')}'")

    def moves(way):
        call = f"kmeans('countries', 4, transform := 'log', period := 'year', smooth := {way})"
        moved = f"SELECT cluster <> lag(cluster) OVER (PARTITION BY country ORDER BY year) AS moved FROM {call}"
        return value(con, f"SELECT count_if(moved) FROM ({moved})")

    assert moves("0.5") < moves("0")
