"""What every function with a model promises."""

import re

import pytest

import clusterql
from clusterql.udfs.method import METHODS
from tests.conftest import EXAMPLE_TABLES
from tests.contract.subjects import SUBJECTS
from tests.sql_checks import column, refuses, rows, types, value

pytestmark = pytest.mark.parametrize("subject", [s for s in SUBJECTS if METHODS[s.name].model], ids=str)


@pytest.fixture
def con(subject):
    with clusterql.connect() as connection:
        yield connection.execute(f"{EXAMPLE_TABLES}; CREATE TABLE noisy AS {subject.shape.noisy}")


def model(subject, source="'noisy'", more=""):
    return subject.call(source, more).replace(subject.name, METHODS[subject.name].model.name, 1)


def assert_alike(con, predicted, fitted):
    assert types(con, f"FROM {predicted}") == types(con, f"FROM {fitted}")
    found, expected = (rows(con, f"FROM {call} ORDER BY ALL") for call in (predicted, fitted))
    for ours, theirs in zip(found, expected, strict=True):
        assert list(ours) == [pytest.approx(v, abs=1e-9) if isinstance(v, float | list) else v for v in theirs]


@pytest.mark.parametrize("more", ["", "transform := 'log'", "per := 'g'"])
def test_predicting_the_training_rows_gives_the_fits_own_result(con, subject, more):
    key, spoiled = subject.shape.key, subject.shape.value
    more = "stop_words := ['Parcels'], max_terms := 25" if spoiled == "text" and "transform" in more else more
    con.execute(f"""CREATE TABLE given AS SELECT * REPLACE (if({key} = 7, NULL, {spoiled}) AS {spoiled}),
                    ['a', NULL][{key} // 2 % 2 + 1] AS g FROM noisy""")
    con.execute(f"CREATE TABLE m AS FROM {model(subject, 'given', more)}")
    assert_alike(con, "cluster_predict('m', 'given')", subject.call("given", more))
    sizes = f"SELECT cluster, count(*) FROM {subject.call('given', more)} WHERE cluster >= 0 GROUP BY 1 ORDER BY 1"
    assert rows(con, "SELECT cluster, sum(size) FROM m WHERE size > 0 GROUP BY 1 ORDER BY 1") == rows(con, sizes)


def test_a_model_works_from_parquet_in_any_row_order(con, subject, tmp_path):
    con.execute(f"COPY (FROM {model(subject)} ORDER BY cluster DESC) TO '{tmp_path}/model.parquet'")
    assert_alike(con, f"cluster_predict('{tmp_path}/model.parquet', 'noisy')", subject.call())


def test_labels_give_a_model_their_ids(con, subject):
    plain, key = f"'{subject.table}'", subject.shape.key
    clusterql.save(con, "h", f"SELECT {key}, 90 - 2 * cluster AS cluster FROM {subject.call(plain)} WHERE {key} <> 5")
    con.execute(f"CREATE TABLE m AS FROM {model(subject, plain, 'labels := h')}")
    assert rows(con, "SELECT cluster, size FROM m WHERE size > 0") == rows(
        con, "SELECT cluster, count(*) FROM h GROUP BY 1 ORDER BY 1"
    )
    assert (
        rows(con, f"SELECT {key}, cluster FROM h EXCEPT SELECT {key}, cluster FROM cluster_predict('m', {plain})") == []
    )


def test_previous_takes_a_model(con, subject):
    con.execute(f"CREATE TABLE m AS SELECT * REPLACE (cluster + 40 AS cluster) FROM {model(subject, subject.table)}")
    warm = f"SELECT {subject.shape.key}, cluster - 40 FROM {subject.call(subject.table, 'previous := m')} ORDER BY 1"
    assert rows(con, warm) == rows(
        con, f"SELECT {subject.shape.key}, cluster FROM {subject.call(subject.table)} ORDER BY 1"
    )


def test_a_missing_or_retyped_column_is_named(con, subject):
    name = subject.shape.value
    retyped = "1.5" if name == "text" else "'x'"
    con.execute(f"CREATE TABLE m AS FROM {model(subject)}")
    for function in ("cluster_predict", "cluster_score"):
        refuses(con, f"FROM {function}('m', 'SELECT * RENAME ({name} AS other) FROM noisy')", f'"{name}"', "other")
        refuses(con, f"FROM {function}('m', $$SELECT * REPLACE ({retyped} AS {name}) FROM noisy$$)", f'"{name}"')
        refuses(con, f"FROM {function}('noisy', 'noisy')", "model needs")
        refuses(con, f"FROM {function}('FROM m UNION ALL FROM m', 'noisy')", "each cluster once")
    shouting = f"SELECT * RENAME ({name} AS {name.upper()}) FROM noisy"
    assert value(con, f"SELECT count(cluster) = count(*) FROM cluster_predict('m', '{shouting}')")


def test_a_model_scores_its_own_rows_better_than_others(con, subject):
    con.execute(f"CREATE TABLE m AS FROM {model(subject, subject.table)}")
    badness = "SELECT coalesce(-log_likelihood, sse) / items FROM cluster_score('m', ?)"
    assert value(con, badness, subject.table) < value(con, badness, "noisy")
    steps = column(con, "SELECT iteration FROM fit_trace('m')")
    assert steps == list(range(1, len(steps) + 1))


def test_no_rows_give_no_model_and_no_prediction(con, subject):
    assert rows(con, f"FROM {model(subject, '''$$FROM noisy LIMIT 0$$''')}") == []
    assert rows(con, f"FROM cluster_predict($$FROM {model(subject)}$$, 'FROM noisy LIMIT 0')") == []


def test_k_left_out_is_the_plain_one(con, subject):
    if "k" not in METHODS[subject.name].arguments:
        pytest.skip("it takes no k")
    expected = int(re.search(r"\d+", subject.settings)[0])
    assert value(con, f"SELECT max(cluster) + 1 FROM {subject.name}('{subject.table}')") == expected
    assert value(con, f"SELECT k FROM choose_k('{subject.table}', '{subject.name}') WHERE best") == expected
