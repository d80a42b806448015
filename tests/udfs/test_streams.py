"""A job that feeds a state batch by batch."""

from itertools import pairwise

import pytest

import clusterql
from tests.sql_checks import column, refuses, rows, types, value

CUTS = [0, 1, 2, 10, 11, 150, 299, 301, 450, 599, 600]


@pytest.fixture(params=["clustream_model({}, 4, horizon := 60", "denstream_model({}, 0.4"], ids=lambda text: text[:9])
def model(request):
    return lambda source, more="": f"FROM {request.param.format(source)}{more and ', ' + more})"


@pytest.fixture
def job(examples):
    """Times tie, some rows lack a value, and the site 'b' falls silent."""
    return examples.execute("""
        CREATE TABLE events AS SELECT t AS id, t // 4 AS t, if(t % 50 = 7, NULL, x) AS x, y,
               if(t % 2 = 0 AND t < 400, 'b', 'a') AS site FROM readings""")


def batch(start, stop):
    return f"'FROM events WHERE id >= {start} AND id < {stop}'"


def state(con, query, without="version"):
    kept = ", ".join(name for name in sorted(types(con, query)) if not name.startswith(without))
    return rows(con, f"SELECT {kept} FROM ({query}) ORDER BY ALL")


@pytest.mark.parametrize("more", ["", "per := 'site'", "transform := 'log1p', scale := true", "metric := 'cosine'"])
def test_ten_batches_give_the_state_of_one(job, model, more):
    job.execute(f"CREATE TABLE micro AS {model(batch(0, 1), more)}")
    for start, stop in pairwise(CUTS[1:]):
        job.execute(f"CREATE OR REPLACE TABLE micro AS {model(batch(start, stop), 'previous := micro')}")
    assert state(job, "FROM micro") == state(job, model("events", more))
    for again in (batch(599, 600), batch(150, 299), batch(0, 0), batch(7, 8), "events"):
        assert rows(job, model(again, "previous := micro")) == rows(job, "FROM micro")


@pytest.mark.parametrize("folder", [False, True])
def test_a_state_is_versioned_like_any_table(job, model, tmp_path, folder):
    micro = f"{tmp_path}/micro/" if folder else "micro"
    for number, start in enumerate(range(0, 600, 150), 1):
        query = model(batch(start, start + 150), f"previous := '{micro}'" if start else "per := 'site'")
        assert clusterql.save(job, micro, query, as_of=start) == number
    assert clusterql.save(job, micro, query, as_of=start) == number
    latest, ids = f"FROM cluster_labels('{micro}')", ("version", "cluster")
    assert state(job, latest, ids) == state(job, model("events", "per := 'site'"), ids)
    assert list(types(job, latest))[:2] == ["site", "micro_id"]
    assert set(column(job, f"SELECT change FROM cluster_changes('{micro}') WHERE site = 'b'")) == {"survived"}
    homes = "SELECT DISTINCT cluster FROM ({}) WHERE site = 'a' AND centre_x < 5 AND centre_y < 5 AND cluster >= 0"
    assert rows(job, homes.format(latest)) == rows(job, homes.format(f"FROM cluster_labels('{micro}', 2)"))


def test_periods_are_the_versions_that_a_job_would_store_and_a_job_goes_on_from_them(job, model):
    source = "'SELECT *, id // 150 AS part FROM events WHERE id < 450'"
    job.execute(f"CREATE TABLE micro AS {model(source, 'period := part, per := site')}")
    assert clusterql.save(job, "micro", model(batch(450, 600), "previous := micro"), as_of=3) == 4
    ids = ("version", "cluster")
    for version in (1, 3, 4):
        expected = state(job, model(batch(0, 150 * version), "per := site"), ids)
        assert state(job, f"FROM cluster_labels('micro', {version})", ids) == expected


def test_an_empty_table_starts_a_state(job, model):
    job.execute(f"CREATE TABLE typed AS {model(batch(0, 0))}; CREATE TABLE bare (cluster INTEGER)")
    for empty in ("typed", "bare"):
        assert rows(job, model("events", f"previous := {empty}")) == rows(job, model("events"))


def test_a_job_that_starts_from_an_empty_history_is_the_same_on_each_run(job, model):
    for number, start in enumerate((0, 300), 1):
        job.execute(f"CREATE TABLE IF NOT EXISTS micro AS FROM first_version($${model(batch(0, 0))}$$)")
        assert clusterql.save(job, "micro", model(batch(start, start + 300), "previous := micro")) == number
    assert value(job, "SELECT max(stream_rows) FROM micro") == 588


def test_prediction_gives_the_stored_ids(job, model):
    clusterql.save(job, "micro", f"SELECT * REPLACE (if(cluster < 0, -1, 50 - cluster) AS cluster) {model('readings')}")
    own = "SELECT centre_x AS x, centre_y AS y, cluster AS stored FROM micro"
    assert value(job, f"SELECT bool_and(cluster = stored) FROM cluster_predict('micro', '{own}')")
    far = column(job, "SELECT cluster FROM cluster_predict('micro', 'SELECT unnest([NULL, 99]) AS x, 0 AS y')")
    assert far[0] is None and (far[1] == -1) == ("denstream" in model(""))
    assert rows(job, "FROM cluster_predict('micro', 'FROM readings LIMIT 0')") == []
    refuses(job, "FROM cluster_predict('micro', 'SELECT 1 AS x')", '"y"')
    refuses(job, "FROM cluster_predict('micro', 'SELECT [1, 2] AS x, 1 AS y')", "3 values each")
    refuses(job, "FROM cluster_predict('micro', 'readings', top := 2)", "top must be 1")
    refuses(job, "FROM kmeans('readings', 3, previous := 'micro')", "state of a stream")
