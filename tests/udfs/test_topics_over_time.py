"""Versioned models of documents, whose topics are matched by their terms."""

import numpy as np
import pytest

import clusterql
from tests import data
from tests.sql_checks import column, refuses, rows, types

METHODS = ["lda", "plsa", "nmf", "bisect"]


def add_week(con, week, subjects):
    """Forty documents on each subject. One named 'ab' draws on the words of both a and b, and all use common words."""
    random, zipf = np.random.default_rng(week), 1 / np.arange(1, 61)
    tokens = [
        [
            f"{random.choice(list(subject)) if random.random() < 0.6 else 'common'}{word}"
            for word in random.choice(60, 30, p=zipf / zipf.sum())
        ]
        for subject in subjects
        for _ in range(40)
    ]
    con.execute("CREATE TABLE IF NOT EXISTS news (id INTEGER, week INTEGER, label VARCHAR, tokens VARCHAR[])")
    labels, ids = np.repeat(subjects, 40).tolist(), [1000 * week + n for n in range(len(tokens))]
    con.execute("INSERT INTO news SELECT unnest(?), ?, unnest(?), unnest(?)", [ids, week, labels, tokens])
    con.execute(f"CREATE OR REPLACE VIEW this_week AS FROM news WHERE week = {week}")


def store(con, method, week, subjects, history="topics", warm=True):
    add_week(con, week, subjects)
    previous = f", previous := '{history}'" if warm and week > 1 else ""
    query = f"FROM {method}_model('this_week', {len(subjects)}{previous})"
    assert clusterql.save(con, history, query, as_of=week) == week
    found = "SELECT label, mode(cluster) FROM cluster_predict(?, 'this_week') JOIN news USING (id) GROUP BY 1"
    return dict(rows(con, found, history))


def changes(con, history="topics"):
    return set(rows(con, "SELECT change, old_cluster, new_cluster FROM cluster_changes(?)", history))


@pytest.mark.parametrize("warm", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_topics_keep_their_ids_emerge_and_return(con, method, warm):
    first = store(con, method, 1, ["a", "b", "c"], warm=warm)
    assert store(con, method, 2, ["d", "c", "b", "a"], warm=warm) == first | {"d": 3}
    assert changes(con) == {("survived", n, n) for n in range(3)} | {("emerged", None, 3)}
    assert store(con, method, 3, ["a", "c", "d", "e"], warm=warm) == {"a": first["a"], "c": first["c"], "d": 3, "e": 4}
    assert {("disappeared", first["b"], None), ("emerged", None, 4)} < changes(con)
    assert store(con, method, 4, ["a", "b", "c", "d", "e"], warm=warm)["b"] == first["b"]
    assert ("returned", first["b"], first["b"]) in changes(con)
    assert rows(con, "SELECT items, clusters FROM cluster_versions('topics')") == [
        (120, 3),
        (160, 4),
        (160, 4),
        (200, 5),
    ]


def test_a_split_and_a_merge(con):
    first = store(con, "lda", 1, ["ab", "c", "d"])
    second = store(con, "lda", 2, ["a", "b", "cd"])
    assert changes(con) == {("split", first["ab"], second[part]) for part in "ab"} | {
        ("merged", first[part], second["cd"]) for part in "cd"
    }
    assert first["ab"] in (second["a"], second["b"])
    assert second["cd"] in (first["c"], first["d"])


@pytest.mark.parametrize("method", [*METHODS, "hdp"])
def test_a_retry_of_a_warm_week_adds_nothing(con, method):
    k = "" if method == "hdp" else ", 3"
    add_week(con, 1, ["a", "b", "c"])
    clusterql.save(con, "topics", f"FROM {method}_model('this_week'{k})", as_of=1)
    add_week(con, 2, ["a", "b", "d"])
    query = f"FROM {method}_model('this_week'{k}, previous := 'topics')"
    assert [clusterql.save(con, "topics", query, as_of=2) for _ in range(2)] == [2, 2]


def test_labels_from_a_previous_model_have_the_ids_that_are_stored(con):
    store(con, "lda", 1, ["a", "b", "c"])
    add_week(con, 2, ["e", "d", "c", "a"])
    expected = rows(con, "SELECT id, cluster FROM lda('this_week', 4, previous := 'topics')")
    clusterql.save(con, "topics", "FROM lda_model('this_week', 4, previous := 'topics')")
    assert rows(con, "SELECT id, cluster FROM cluster_predict('topics', 'this_week')") == expected


def test_a_folder_holds_a_history_of_models(con, tmp_path):
    first = store(con, "bisect", 1, ["a", "b"], f"{tmp_path}/topics/")
    assert store(con, "bisect", 2, ["c", "b", "a"], f"{tmp_path}/topics/") == first | {"c": 2}
    assert ("emerged", None, 2) in changes(con, f"{tmp_path}/topics/")


def test_a_model_by_period_is_a_history(con):
    for week, subjects in enumerate([["a", "b", "c"], ["c", "b", "a"], ["d", "a", "b"]], 1):
        add_week(con, week, subjects)
    con.execute("CREATE TABLE topics AS FROM lda_model('news', 3, period := 'week')")
    assert list(types(con, "topics"))[:3] == ["cluster", "version", "week"]
    assert rows(con, "SELECT version, cluster, size FROM topics") == rows(
        con, "SELECT version, cluster, count(*) FROM lda('news', 3, period := 'week') GROUP BY ALL ORDER BY ALL"
    )
    assert rows(con, "SELECT version, change FROM cluster_lineage('topics') WHERE change <> 'survived'") == [
        (3, "disappeared"),
        (3, "emerged"),
    ]
    assert column(con, "SELECT term FROM top_terms('topics', 3) WHERE cluster = 3 AND term LIKE 'd%'")
    refuses(con, "FROM cluster_diff('topics')", "cluster_changes")
    refuses(con, "FROM cluster_drift('topics')", "cluster_lineage")


def test_groups_are_matched_apart(examples):
    examples.execute("CREATE TABLE docs AS SELECT 'no. ' || id AS id, id % 2 AS g, week, text FROM tickets")
    clusterql.save(examples, "topics", "FROM nmf_model('FROM docs WHERE day(week) = 2', 3, per := 'g')")
    examples.execute(
        "CREATE TABLE m AS FROM nmf_model('FROM docs WHERE day(week) > 2', 3, per := g, previous := topics)"
    )
    clusterql.save(examples, "topics", "m")
    assert list(types(examples, "topics"))[:3] == ["g", "cluster", "version"]
    assert rows(examples, "SELECT g, change FROM cluster_changes('topics')") == [
        (g, "survived") for g in (0, 0, 0, 1, 1, 1)
    ]
    refuses(examples, "FROM nmf('docs', 3, previous := 'topics')", "per")
    refuses(examples, "FROM kmeans('customers', 3, previous := 'm')", "another kind of input")


def test_japanese_news_by_week(con):
    """Articles on films start on 5 September 2011, the fifth of these sixteen weeks."""
    pytest.importorskip("sudachipy")
    con.execute(f"""CREATE TABLE news AS SELECT id, label, text, CAST(date_trunc('week', published_at) AS DATE) AS week
                    FROM '{data.path("livedoor_news")}' WHERE week BETWEEN '2011-08-08' AND '2011-11-21'""")
    con.execute("CREATE TABLE labels (id BIGINT, cluster INTEGER)")
    for number, week in enumerate(column(con, "SELECT DISTINCT week FROM news ORDER BY 1")):
        con.execute(f"CREATE OR REPLACE VIEW this_week AS FROM news WHERE week = '{week}'")
        previous = ", previous := 'topics'" if number else ""
        clusterql.save(con, "topics", f"FROM lda_model('this_week', 5{previous})", as_of=week)
        con.execute("INSERT INTO labels SELECT id, cluster FROM cluster_predict('topics', 'this_week')")
    weekly = "SELECT mode(cluster) FROM labels JOIN news USING (id) WHERE label = ? GROUP BY week"
    kept = {outlet: set(column(con, weekly, outlet)) for outlet in ("kaden-channel", "sports-watch", "movie-enter")}
    assert [len(ids) for ids in kept.values()] == [1, 1, 1]
    (films,) = kept["movie-enter"]
    lineage = "SELECT change FROM cluster_lineage('topics') WHERE new_cluster = ? ORDER BY version"
    assert column(con, lineage, films) == ["emerged"] + ["survived"] * 11
    assert "映画" in column(con, "SELECT term FROM top_terms('topics', 3) WHERE cluster = ?", films)


def test_labels_of_new_documents_need_a_model_for_their_ids(con):
    for week, subjects in enumerate([["a", "b", "c"], ["a", "c", "d"], ["e", "b", "a"]], 1):
        store(con, "lda", week, subjects)
        clusterql.save(con, "labels", "FROM cluster_predict('topics', 'this_week')")
    assert rows(con, "SELECT DISTINCT version, cluster FROM labels ORDER BY ALL") == rows(
        con, "SELECT version, cluster FROM topics ORDER BY ALL"
    )
    assert changes(con, "labels") == changes(con)
    add_week(con, 4, ["a", "b"])
    refuses(con, "FROM lda('this_week', 2, previous := 'labels')", "lda_model")
    refuses(con, "FROM next_version('labels', $$FROM lda('this_week', 2)$$)", "lda_model")


def test_a_quiet_group_keeps_its_model(examples):
    examples.execute("CREATE TABLE docs AS SELECT id AS no, 1 AS customer_id, id % 2 AS g, text FROM tickets")
    for kept in ("true", "g = 0", "g = 0"):
        fit = f"FROM lda_model('FROM docs WHERE {kept}', 3, key := 'no', per := 'g', previous := 'topics')"
        clusterql.save(examples, "topics", fit)
    scores = "SELECT ari(no % 3, cluster), count(cluster) FROM cluster_predict('topics', 'docs') GROUP BY g"
    assert rows(examples, scores) == [(1, 45), (1, 45)]


@pytest.mark.parametrize("week", [0, 1, 2])
def test_a_new_subject_of_few_long_documents_gets_its_own_topic(con, week):
    """Stories on crude oil join a feed in which most are short notes on earnings."""
    con.execute(f"""CREATE TABLE feed AS FROM '{data.path("reuters_r8")}'
                    WHERE label IN ('trade', 'crude') OR (label IN ('earn', 'acq') AND hash(id) % 4 = 0)""")
    con.execute(f"CREATE VIEW before AS FROM feed WHERE id % 6 = {week} AND label <> 'crude'")
    con.execute(f"CREATE VIEW after AS FROM feed WHERE id % 6 = {week + 1}")
    for view, k in (("before", 3), ("after", 4)):
        clusterql.save(con, "topics", f"FROM lda_model('{view}', {k}, previous := 'topics')")
    new = "SELECT terms[1] FROM cluster_changes('topics') JOIN topics ON cluster = new_cluster WHERE change = 'emerged'"
    assert column(con, new) == ["oil"]
