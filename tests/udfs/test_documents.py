"""The forms that documents come in, and the functions around the topic models."""

import numpy as np
import pytest

from tests import data
from tests.sql_checks import column, refuses, rows, types, value

TOKENS = "$$SELECT id, tokenize(text) AS tokens FROM tickets$$"
CELLS = "$$SELECT id, unnest(tokenize(text)) AS term FROM tickets ORDER BY hash(id, term)$$"
COUNTED = f"$$SELECT id, term, count(*) AS weight FROM query({CELLS.replace('$$', '$c$')}) GROUP BY ALL$$"


@pytest.mark.parametrize("method", ["lda", "plsa", "nmf", "bisect"])
def test_text_tokens_and_rows_of_terms_give_one_result(examples, method):
    expected = rows(examples, f"FROM {method}('tickets', 3)")
    for source in (TOKENS, CELLS, COUNTED):
        assert rows(examples, f"FROM {method}({source}, 3)") == expected
    assert value(examples, f"SELECT ari(id % 3, cluster) FROM {method}('tickets', 3)") == 1


def test_the_text_and_the_key_are_found(examples):
    expected = rows(examples, "FROM bisect('tickets', 3)")
    for source in (
        "SELECT id AS ticket_id, text AS complaint, 'x' AS label FROM tickets",
        "SELECT id AS ticket_id, 'mail' AS channel, text AS body FROM tickets",
    ):
        assert rows(examples, "FROM bisect(?, 3)", source) == expected
        assert next(iter(types(examples, f"FROM bisect($${source}$$, 3)"))) == "ticket_id"
    mail = "SELECT id, if(id % 2 = 0, text, '') AS subject, if(id % 2 = 1, text, NULL) AS body FROM tickets"
    assert rows(examples, "FROM bisect(?, 3)", mail) == expected
    halves = "$$SELECT id, split_part(text, ' ', 2) AS a, regexp_replace(text, '^\\w+ \\w+', '') AS b FROM tickets$$"
    assert rows(examples, f"FROM bisect({halves}, 3, columns := ['a', 'b'])") == expected
    refuses(examples, f"FROM bisect({halves}, 3)", "a, b", "columns :=")
    refuses(examples, "FROM lda('SELECT 1 AS id, 2 AS n', 3)", "no column of text", "n INTEGER")
    refuses(examples, "FROM lda('SELECT id // 2 AS id, text FROM tickets', 3)", "more than one row", "key :=")
    refuses(examples, "FROM lda('SELECT nullif(id, 4) AS id, text FROM tickets', 3)", "id = NULL")


def test_without_a_key_the_rows_come_back(examples):
    found = rows(examples, "FROM lda('SELECT week, text FROM tickets', 3) ORDER BY ALL")
    assert found == rows(examples, "FROM lda('SELECT week, text FROM tickets ORDER BY text DESC', 3) ORDER BY ALL")
    assert [row[:2] for row in found] == rows(examples, "SELECT week, text FROM tickets ORDER BY ALL")


@pytest.mark.parametrize("call", ["lda(more, 3)", "hdp(more)", "plsa(more, 3)", "nmf(more, 3)", "bisect(more, 3)"])
def test_a_document_without_a_usable_word_keeps_its_row(examples, call):
    examples.execute("""CREATE TABLE more AS SELECT id, text FROM tickets
                        UNION ALL VALUES (100, NULL), (101, ''), (102, 'the of 17 !!'), (103, ' ')""")
    assert {found for row in rows(examples, f"FROM {call} WHERE id >= 100") for found in row[1:]} == {None}
    model = call.replace("(", "_model(")
    assert column(examples, f"SELECT id FROM cluster_predict($$FROM {model}$$, 'more', 2) WHERE cluster IS NULL") == [
        100,
        101,
        102,
        103,
    ]


@pytest.mark.parametrize("method", ["nmf", "bisect"])
def test_a_document_that_idf_zeroes_is_unplaced(con, method):
    docs = "$$FROM (VALUES (1, 'all', 1), (2, 'all', 1), (2, 'b', 1), (3, 'all', 1), (3, 'c', 1)) t(id, term, weight)$$"
    found = rows(con, f"FROM {method}({docs}, 2) ORDER BY id")
    assert set(found[0][1:]) == {None}
    assert [row[1] for row in found[1:]] == [0, 1]
    ranked = f"SELECT id, cluster FROM cluster_predict($m$FROM {method}_model({docs}, 2)$m$, {docs}, 2)"
    assert rows(con, f"{ranked} WHERE coalesce(cluster_rank, 1) = 1") == [(1, None), (2, 0), (3, 1)]


@pytest.mark.parametrize("function", ["lda({}, 2{})", "tfidf({}{})", "choose_k({}, 'nmf'{})", "bisect_model({}, 2{})"])
def test_a_corpus_without_a_usable_word_names_the_filter(examples, function):
    def call(source, more=""):
        return "FROM " + function.format(source, more)

    refuses(examples, call("$$SELECT 1 AS id, 'the and of' AS text$$"), "stop word")
    refuses(examples, call("$$SELECT 1 AS id, NULL AS text$$"), "empty")
    refuses(examples, call("$$SELECT 1 AS id, 'Parcels' AS text$$", ", stop_words := ['parcel']"), "stop_words")
    refuses(examples, call("$$SELECT 1 AS id, ['a'] AS tokens$$", ", stop_words := ['a']"), "stop_words")
    refuses(examples, call("'tickets'", ", min_documents := 80"), "min_documents")
    refuses(examples, call("'tickets'", ", max_share := 0.001, per := 'week'"), "max_share")


def test_one_group_without_a_word_spoils_no_other(examples):
    docs = "$$SELECT id, week, if(id < 30, 'the', text) AS text FROM tickets$$"
    assert column(examples, f"SELECT count(cluster) FROM lda({docs}, 3, per := week) GROUP BY week ORDER BY week") == [
        0,
        30,
        30,
    ]


@pytest.mark.parametrize("weight", ["-1", "'nan'::DOUBLE", "'inf'::DOUBLE"])
def test_a_bad_weight_is_named(con, weight):
    refuses(con, f"FROM lda($$SELECT 7 AS id, 'jazz' AS term, {weight} AS weight$$, 2)", "jazz", "7")


def test_weights_as_text_are_refused(con):
    refuses(con, "FROM lda($$SELECT 7 AS id, 'jazz' AS term, '0,5' AS weight$$, 2)", "weight", "decimal comma")


def test_tokenize_takes_settings_by_row(con):
    found = """SELECT tokenize(text, language, stop) FROM (VALUES
        ('The Parcels were late', 'auto', NULL), ('The Parcels', 'none', NULL), (NULL, 'auto', NULL), ('the', NULL, []),
        ('parcels, couriers', 'english', ['Parcel'])) t(text, language, stop)"""
    assert column(con, found) == [["parcel", "late"], ["the", "parcels"], None, [], ["courier"]]
    refuses(con, "SELECT tokenize('a', 'klingon')", "language", "klingon")
    assert value(con, "SELECT count(*) FROM range(5000) WHERE tokenize('parcel w' || range)[2] = 'w' || range") == 5000


def test_tfidf_agrees_with_sql(examples):
    examples.execute(f"CREATE TABLE counts AS FROM query({COUNTED}); INSERT INTO tickets VALUES (99, NULL, 'the')")
    expected = rows(
        examples,
        """SELECT id, term, w / sqrt(sum(w * w) OVER (PARTITION BY id))
           FROM (SELECT *, weight * ln(90 / count(*) OVER (PARTITION BY term)) AS w FROM counts) ORDER BY ALL""",
    )
    found = rows(examples, "FROM tfidf('tickets')")
    assert found == [(id, term, pytest.approx(weight)) for id, term, weight in expected] + [(99, None, None)]
    assert rows(examples, "SELECT id, cluster FROM bisect($$FROM tfidf('tickets')$$, 3, idf := false)") == rows(
        examples, "SELECT id, cluster FROM bisect('tickets', 3)"
    )


def test_top_terms_are_the_head_of_the_model(examples):
    examples.execute("CREATE TABLE m AS FROM lda_model('tickets', 3, per := 'week')")
    listed = "SELECT week, cluster, list(term ORDER BY rank), list(weight ORDER BY weight DESC) FROM top_terms('m', 4)"
    assert rows(examples, f"{listed} GROUP BY ALL ORDER BY ALL") == rows(
        examples, "SELECT week, cluster, terms[:4], weights[:4] FROM m ORDER BY ALL"
    )
    refuses(examples, "FROM top_terms($$FROM kmeans_model('customers', 2)$$)", "kmeans", "no terms")


def test_keywords_serve_any_labelling(examples):
    named = "SELECT 1 AS id, text, ['money', 'mail', NULL][tickets.id % 3 + 1] AS cluster FROM tickets"
    found = dict(rows(examples, "SELECT cluster, list(term) FROM cluster_keywords(?, 10) GROUP BY 1", named))
    assert found.keys() == {"money", "mail"}
    assert {"invoice", "refund"} < set(found["money"])
    assert {"parcel", "courier"} < set(found["mail"])
    numbered = f"SELECT *, id % 3 - 1 AS cluster FROM query({CELLS})"
    assert set(column(examples, "SELECT term FROM cluster_keywords(?) WHERE cluster = 0", numbered)) == set(
        found["mail"]
    )
    assert column(examples, "SELECT DISTINCT cluster FROM cluster_keywords(?) ORDER BY 1", numbered) == [0, 1]


def test_u_mass_agrees_with_gensim(con):
    gensim = pytest.importorskip("gensim")
    posts = f"SELECT id, text FROM '{data.path('newsgroups')}' WHERE id % 20 = 0 UNION ALL SELECT -1, ''"
    con.execute(f"CREATE TABLE posts AS {posts}; CREATE TABLE m AS FROM lda_model('posts', 5)")
    tokens = column(con, "SELECT tokenize(text) FROM posts")
    dictionary = gensim.corpora.Dictionary(tokens)
    oracle = gensim.models.CoherenceModel(
        topics=column(con, "SELECT terms[:10] FROM m ORDER BY cluster"),
        corpus=[dictionary.doc2bow(words) for words in tokens],
        dictionary=dictionary,
        coherence="u_mass",
    )
    assert column(con, "SELECT u_mass FROM coherence('m', 'posts')") == pytest.approx(oracle.get_coherence_per_topic())


def test_perplexity_is_about_the_number_of_equally_likely_words(examples):
    """Each ticket draws from the ten words of its subject, of thirty in all."""
    scored = (
        "SELECT perplexity FROM perplexity($$FROM {}('FROM tickets WHERE id < 60', {})$$, 'FROM tickets WHERE id > 59')"
    )
    assert 10 < value(examples, scored.format("lda_model", 3)) < 14
    assert 29 < value(examples, scored.format("lda_model", 1)) < 34
    refuses(examples, scored.format("nmf_model", 3), "nmf", "coherence")


def test_choose_k_finds_planted_topics_on_held_out_documents(con):
    random, zipf = np.random.default_rng(0), 1 / np.arange(1, 101)
    words = random.choice(100, (700, 12), p=zipf / zipf.sum())
    tokens = [[f"{n % 7 if random.random() < 0.7 else 'any'}_{word}" for word in row] for n, row in enumerate(words)]
    con.execute("CREATE TABLE docs AS SELECT unnest(range(700)) AS id, unnest(?) AS tokens", [tokens])
    for method in ("lda", "bisect"):
        assert value(con, "SELECT k FROM choose_k('docs', ?, k_max := 12) WHERE best", method) == 7


def test_a_damaged_model_is_refused(examples):
    examples.execute("CREATE TABLE m AS FROM bisect_model('tickets', 3)")
    for changed in ("terms[2:] AS terms", "[-w FOR w IN weights] AS weights", "NULL::DOUBLE[] AS weights"):
        refuses(examples, f"FROM cluster_predict('SELECT * REPLACE ({changed}) FROM m', 'tickets')", "cluster_predict")
    mixed = "FROM m WHERE cluster = 0 UNION ALL FROM bisect_model('tickets', 4) WHERE cluster = 1"
    refuses(examples, f"FROM cluster_predict($${mixed}$$, 'tickets')", "several fits")
    assert column(examples, "SELECT DISTINCT cluster FROM cluster_predict('FROM m LIMIT 1', 'tickets') ORDER BY 1") == [
        0,
        None,
    ]


@pytest.mark.parametrize(
    ("call", "name", "least"),
    [
        ("lda(docs, 20)", "newsgroups", 0.50),
        ("plsa(docs, 20)", "newsgroups", 0.50),
        ("nmf(docs, 20)", "newsgroups", 0.45),
        ("bisect(docs, 20)", "newsgroups", 0.54),
        ("lda(docs, 9)", "livedoor_news", 0.55),
    ],
)
def test_raw_text_gives_good_topics(con, call, name, least):
    if name == "livedoor_news":
        pytest.importorskip("sudachipy")
    con.execute(f"CREATE VIEW docs AS FROM '{data.path(name)}'")
    assert value(con, f"SELECT ami(label, cluster) FROM {call} JOIN docs USING (id)") >= least
