"""The terms that describe each cluster. Keywords are by class-based TF-IDF (Grootendorst 2022)."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.text.counting import count
from clusterql.engine.text.rows import offsets_of, rows_of
from clusterql.engine.text.tokens import Tokens
from clusterql.engine.topics.corpus import Corpus
from clusterql.engine.topics.model import Topics


@dataclass(frozen=True)
class RankedTerms:
    """A row for each cluster and rank, in that order."""

    cluster: Labels
    rank: Labels  # from 1
    term: Labels  # positions in the vocabulary
    weight: Floats


def top_terms(model: Topics, n: int) -> RankedTerms:
    """The n heaviest of the terms that each cluster lists."""
    return _heaviest(model.offsets, model.terms, model.weights, n)


def cluster_keywords(corpus: Corpus, labels: Labels, n: int) -> RankedTerms:
    grouped = corpus.take(np.argsort(labels, kind="stable"))
    merged = count(
        Tokens(grouped.offsets[offsets_of(np.bincount(labels))], grouped.terms, corpus.vocabulary), grouped.counts
    )
    clusters = rows_of(merged.offsets)
    sizes, totals = np.bincount(clusters, merged.counts), np.bincount(merged.terms, merged.counts)
    weights = merged.counts / sizes[clusters] * np.log1p(sizes.mean() / totals[merged.terms])
    return _heaviest(merged.offsets, merged.terms, weights, n)


def _heaviest(offsets: Ints, terms: Labels, weights: Floats, n: int) -> RankedTerms:
    """Terms ascend within a row, so a stable sort breaks ties by term."""
    chosen = [np.empty(0, np.int64)]
    for start, stop in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
        runtime.checkpoint()
        row = weights[start:stop]
        cells = np.flatnonzero(row >= np.partition(row, -n)[-n]) if len(row) > n else np.arange(len(row))
        chosen.append(start + cells[np.argsort(-row[cells], kind="stable")[:n]])
    ranked = offsets_of(np.minimum(np.diff(offsets), n))
    clusters, cells = rows_of(ranked), np.concatenate(chosen)
    ranks = np.arange(len(cells)) - ranked[clusters] + 1
    return RankedTerms(clusters.astype(np.int32), ranks.astype(np.int32), terms[cells], weights[cells])
