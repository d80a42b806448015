"""Topic models and other clusterings of documents, and the functions around them."""

from collections.abc import Sequence

from clusterql.sql import bayon
from clusterql.sql.text import listed
from clusterql.udfs.arguments import (
    FLAG,
    ITERATIVE,
    MAX_ITERATIONS,
    NAME,
    NOT_NEGATIVE,
    PATH,
    PER,
    POSITIVE,
    RESTARTS,
    SEED,
    Argument,
    Domain,
    K,
    source,
    whole,
)
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import ScalarFunction, TableFunction, declare
from clusterql.udfs.documents import keywords, scores, terms
from clusterql.udfs.inputs.documents import LANGUAGE, STOP_WORDS, Documents
from clusterql.udfs.method import Adds, Modelled

_FAMILY = "Documents"
_TOPICS = "topics.model:Topics"
_SHARES = {"cluster_probability": Adds("probability"), "cluster_memberships": Adds("memberships", "DOUBLE[]", True)}
_MODEL = source("model", "What a function such as `lda_model` returned. Of a versioned one, the latest version.")
_SCORED = (
    _MODEL,
    source("docs", "Documents with the columns that the model was fitted on."),
    Argument("id", NAME, "The column that identifies a document, if not `id` or the first `*_id`."),
)
_N = Argument("n", whole(1), "How many terms of each cluster.", 10)
_EXAMPLE = "$$FROM lda_model('tickets', 3)$$"


def _topic_model(name: str, description: str, arguments: Sequence[Argument]) -> None:
    clustering(
        name,
        kind=Documents(),
        engine=f"topics.{name}:{name}",
        family=_FAMILY,
        description=f"{description} `cluster` is a document's main topic, and `cluster_memberships` its share of each.",
        arguments=arguments,
        adds=_SHARES,
        example=f"FROM {name}('tickets'{', 3' if K in arguments else ''})",
        model=Modelled(f"{name}_model", _TOPICS),
    )


_topic_model(
    "lda",
    "Latent Dirichlet allocation.",
    [
        K,
        *ITERATIVE,
        Argument("alpha", POSITIVE, "The prior on each topic in a document. Left out, 1 / k."),
        Argument("beta", POSITIVE, "The prior on each term in a topic. Left out, 0.01."),
    ],
)
_topic_model(
    "hdp",
    "The hierarchical Dirichlet process: like `lda`, but it finds the number of topics.",
    [Argument("k_max", whole(1), "The most topics to find. Left out, 100."), SEED, MAX_ITERATIONS],
)
_topic_model(
    "plsa", "Probabilistic latent semantic analysis: NMF of the counts under the KL divergence.", [K, *ITERATIVE]
)
_topic_model("nmf", "Non-negative matrix factorization of the TF-IDF weights.", [K, *ITERATIVE])

clustering(
    "bisect",
    kind=Documents(),
    engine="topics.bisect:bisect",
    family=_FAMILY,
    description="Repeated bisection by cosine, which suits thousands of clusters. `cluster_similarity` is the cosine "
    "to the centroid.",
    arguments=[
        K.but(help="The number of clusters. With neither this nor `min_gain`, the one that `choose_k` finds best."),
        Argument("idf", FLAG, "Whether to weight each term by ln(documents / documents that have it).", True),
        Argument("min_gain", NOT_NEGATIVE, "In place of `k`: split until no split gains this much."),
        SEED,
        RESTARTS.but(help="The tries for each split. Left out, 32."),
    ],
    adds={"cluster_similarity": Adds("similarity")},
    example="FROM bisect('tickets', 3)",
    model=Modelled("bisect_model", _TOPICS),
)

declare(
    ScalarFunction(
        name="tokenize",
        family=_FAMILY,
        description="The terms of a text, in order: normalized, in lower case, without stop words, and as lemmas.",
        arguments=[Argument("text", Domain("text", lambda _: True), "The text.", required=True), LANGUAGE, STOP_WORDS],
        returns="VARCHAR[]",
        example="SELECT tokenize('The parcels were delayed again!')",
        expression=terms.tokenize_expression([LANGUAGE, STOP_WORDS]),
    )
)

declare(
    TableFunction(
        name="tfidf",
        family=_FAMILY,
        description="Each term's count times ln(documents / documents that have it), with each document scaled to "
        "length 1. A document with no term left has one row of NULL.",
        arguments=[Documents.source, *Documents.arguments, PER],
        returns="id, term, weight",
        example="FROM tfidf('tickets')",
        plan=terms.tfidf,
    )
)

declare(
    TableFunction(
        name="read_bayon",
        family=_FAMILY,
        description="Reads the documents or centroids of the bayon tool: on each line an id, then term and weight in "
        "turn, separated by tabs. Centroids serve `cluster_predict` as a model.",
        arguments=[Argument("path", PATH, "A file, or a glob.", required=True)],
        returns="id, term, weight",
        example="FROM read_bayon('examples/music.tsv')",
        plan=lambda call: bayon.read(call.pipeline, call["path"]),
    )
)

declare(
    TableFunction(
        name="top_terms",
        family=_FAMILY,
        description="The heaviest terms of each cluster of a model.",
        arguments=[_MODEL, _N],
        returns=listed(keywords.COLUMNS),
        example=f"FROM top_terms({_EXAMPLE}, 5)",
        plan=keywords.top_terms,
    )
)

declare(
    TableFunction(
        name="cluster_keywords",
        family=_FAMILY,
        description="The terms that set each cluster apart, for documents labelled in any way. A term weighs "
        "p ln(p / q), where p is its share of the cluster's words and q its share of all words. "
        "Noise and rows with no cluster are left out.",
        arguments=[source("labelled_docs", "Documents with a column `cluster`."), _N, *Documents.arguments, PER],
        returns=listed(keywords.COLUMNS),
        example="FROM cluster_keywords($$FROM tickets JOIN bisect('tickets', 3) USING (id)$$, 5)",
        plan=keywords.cluster_keywords,
    )
)

declare(
    TableFunction(
        name="coherence",
        family=_FAMILY,
        description="How often each cluster's top terms are in the same document. Higher is better: `u_mass` is at "
        "most 0, and `npmi` runs from -1 to 1.",
        arguments=[*_SCORED[:2], _N.but(domain=whole(2, 1000)), _SCORED[2]],
        returns=listed(scores.COHERENCE),
        example=f"FROM coherence({_EXAMPLE}, 'tickets')",
        plan=lambda call: scores.plan(call, scores.coherence, scores.COHERENCE),
    )
)

declare(
    TableFunction(
        name="perplexity",
        family=_FAMILY,
        description="exp(-log-likelihood per word) of documents that an `lda`, `hdp` or `plsa` model has not seen. "
        "Part of each document gives its topics, and the rest is scored. Lower is better.",
        arguments=_SCORED,
        returns=listed(scores.PERPLEXITY),
        example="FROM perplexity($$FROM lda_model('FROM tickets WHERE id < 60', 3)$$, 'FROM tickets WHERE id >= 60')",
        plan=lambda call: scores.plan(call, scores.perplexity, scores.PERPLEXITY),
    )
)
