"""Topic models and bisection. Each peer's time includes its own tokenizing."""

import os
import re
from functools import cache, partial

import numpy as np

from benchmarks.case import Case, load, measured, store
from benchmarks.corpora import planted

AMI = measured("AMI", "SELECT ami(label, cluster) FROM result JOIN docs USING (id)", 3)
ROWS = measured("rows", "SELECT count(*) FROM result", 0)


def texts(con):
    table = con.sql("SELECT id, text FROM docs").to_arrow_table()
    return table["id"].to_numpy(), table["text"].to_pylist()


def english(documents):
    import Stemmer
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stem = cache(Stemmer.Stemmer("english").stemWord)
    words = re.compile(r"[a-z]{3,}")
    return [
        [stem(word) for word in words.findall(text.lower()) if word not in ENGLISH_STOP_WORDS] for text in documents
    ]


def japanese(documents):
    from sudachipy import Dictionary

    dictionary = Dictionary()
    analyser, is_noun = dictionary.tokenizer(), dictionary.pos_matcher([("名詞", "普通名詞"), ("名詞", "固有名詞")])
    return [
        [word.normalized_form() for line in text.splitlines() for word in analyser.tokenize(line) if is_noun(word)]
        for text in documents
    ]


def tomotopy(con, split, k=None, rounds=500):
    import tomotopy

    ids, documents = texts(con)
    pruning = {"min_df": 5, "rm_top": 30, "seed": 0}
    model = tomotopy.LDAModel(k=k, **pruning) if k else tomotopy.HDPModel(initial_k=10, **pruning)
    tokens = split(documents)
    for words in filter(None, tokens):
        model.add_doc(words)
    model.train(rounds, workers=os.cpu_count())
    clusters = [int(np.argmax(document.get_topic_dist())) for document in model.docs]
    return {"id": ids[[bool(words) for words in tokens]], "cluster": clusters}


def tomotopy_by_group(con):
    import tomotopy

    ids, documents = texts(con)
    tokens, clusters = english(documents), []
    for first in range(0, len(ids), 6):
        model = tomotopy.LDAModel(k=2, seed=0)
        for words in tokens[first : first + 6]:
            model.add_doc(words)
        model.train(200, workers=1)
        clusters += [int(np.argmax(document.get_topic_dist())) for document in model.docs]
    return {"id": ids, "cluster": clusters}


def weighted(con, weigh=True):
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    ids, documents = texts(con)
    vectorizer = (TfidfVectorizer if weigh else CountVectorizer)(stop_words="english", min_df=5, max_df=0.5)
    return ids, vectorizer.fit_transform(documents), vectorizer


def scikit_learn(con, method, k=20):
    from sklearn.cluster import BisectingKMeans
    from sklearn.decomposition import NMF, LatentDirichletAllocation

    ids, matrix, _ = weighted(con, method != "lda")
    if method == "bisect":
        model = BisectingKMeans(k, random_state=0, bisecting_strategy="largest_cluster")
        return {"id": ids, "cluster": model.fit_predict(matrix)}
    model = {
        "lda": LatentDirichletAllocation(k, random_state=0, n_jobs=-1),
        "nmf": NMF(k, random_state=0),
        "plsa": NMF(k, solver="mu", beta_loss="kullback-leibler", random_state=0),
    }[method]
    return {"id": ids, "cluster": model.fit_transform(matrix).argmax(axis=1)}


def scikit_learn_tfidf(con):
    import pyarrow as pa

    ids, matrix, vectorizer = weighted(con)
    terms = pa.array(vectorizer.get_feature_names_out()).take(matrix.indices)
    return {"id": np.repeat(ids, np.diff(matrix.indptr)), "term": terms, "weight": matrix.data}


def term_rows(con, documents, subjects):
    cells = planted(documents, subjects)
    store(con, "numbered", {"id": cells.ids, "term": cells.terms, "weight": cells.weights})
    con.execute("CREATE TABLE cells AS SELECT id, 'w' || term AS term, weight FROM numbered; DROP TABLE numbered")
    store(con, "docs", {"id": np.arange(documents), "label": cells.labels})


def long_texts(con):
    """Each is two posts of one group, drawn at random."""
    load(con, "posts", "newsgroups")
    con.execute("""CREATE TABLE docs AS
        WITH groups AS (SELECT label, list(text ORDER BY id) AS texts FROM posts GROUP BY label),
        draws AS (SELECT row_number() OVER () AS id, label, len(texts) AS n FROM groups, range(15000)),
        placed AS (SELECT label, text, row_number() OVER (PARTITION BY label ORDER BY id) - 1 AS place FROM posts)
        SELECT d.id, d.label, a.text || chr(10) || b.text AS text FROM draws d
        JOIN placed a ON a.label = d.label AND a.place = hash(2 * d.id) % n
        JOIN placed b ON b.label = d.label AND b.place = hash(2 * d.id + 1) % n""")


def tiny_groups(con):
    """Each has three stories on each of the two commonest subjects."""
    load(con, "stories", "reuters_r8", "label IN ('earn', 'acq')")
    con.execute("""CREATE TABLE docs AS
        SELECT id, text, label, (row_number() OVER (PARTITION BY label ORDER BY id) - 1) // 3 AS g_id FROM stories
        QUALIFY g_id < 500 ORDER BY g_id, id""")


def bisect_and_classify(documents, k, target):
    return Case(
        f"bisect and classify, {documents:,} documents, k={k:,}",
        partial(term_rows, documents=documents, subjects=k),
        f"FROM cluster_predict($$FROM bisect_model('cells', {k})$$, 'cells')",
        quality=AMI,
        target=target,
    )


def on_newsgroups(call, peers, target="2x", quality=AMI, k=None, large=False):
    name = f"{call.partition('(')[0]}, newsgroups{f', k={k}' if k else ''}"
    return Case(name, partial(load, table="docs", name="newsgroups"), f"FROM {call}", peers, quality, target, large)


def with_scikit_learn(method, k=20):
    return {"scikit-learn": partial(scikit_learn, method=method, k=k)}


CASES = [
    on_newsgroups(
        "lda('docs', 20)",
        {f"tomotopy, {n} rounds": partial(tomotopy, split=english, k=20, rounds=n) for n in (200, 500)}
        | with_scikit_learn("lda"),
        "2x, AMI 0.50",
    ),
    Case(
        "lda, livedoor_news",
        partial(load, table="docs", name="livedoor_news"),
        "FROM lda('docs', 9)",
        {"Sudachi and tomotopy, 200 rounds": partial(tomotopy, split=japanese, k=9, rounds=200)},
        AMI,
        "2x, AMI 0.55",
    ),
    on_newsgroups("hdp('docs')", {"tomotopy, 200 rounds": partial(tomotopy, split=english, rounds=200)}),
    on_newsgroups("plsa('docs', 20)", with_scikit_learn("plsa"), "2x, AMI 0.50"),
    on_newsgroups("nmf('docs', 20)", with_scikit_learn("nmf"), "2x, AMI 0.45"),
    on_newsgroups("bisect('docs', 20)", with_scikit_learn("bisect"), "2x, AMI 0.54"),
    on_newsgroups("tfidf('docs')", {"scikit-learn": scikit_learn_tfidf}, quality=ROWS),
    on_newsgroups("bisect('docs', 200)", with_scikit_learn("bisect", 200), k=200),
    on_newsgroups("nmf('docs', 100)", with_scikit_learn("nmf", 100), k=100, large=True),
    on_newsgroups(
        "lda('docs', 100)",
        {"tomotopy, 200 rounds": partial(tomotopy, split=english, k=100, rounds=200)},
        k=100,
        large=True,
    ),
    Case(
        "lda, 500 groups of 6 stories",
        tiny_groups,
        "FROM lda('docs', 2, per := 'g_id')",
        {"tomotopy, 200 rounds": tomotopy_by_group},
        measured(
            "mean AMI",
            "SELECT avg(a) FROM (SELECT ami(label, cluster) AS a FROM result JOIN docs USING (id) GROUP BY docs.g_id)",
            3,
        ),
        "2x",
    ),
    bisect_and_classify(50_000, 1_000, "5 s"),
]
