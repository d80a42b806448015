"""How often the top terms of a cluster are in the same documents: UMass (Mimno et al. 2011) and NPMI (Bouma 2009).

Both are means over the pairs of terms. A term that no document has is left out, and a cluster with fewer than two
terms left scores NaN. A pair that is never together has an NPMI of -1, and one that is in every document has 1.
"""

from collections.abc import Sequence
from threading import Lock

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, unsigned
from clusterql.engine.text.rows import offsets_of, row_blocks, rows_of
from clusterql.engine.topics import sparse
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

MAX_PAIRS = 20_000_000
_BLOCK_STEPS = 20_000_000
_EPSILON = 1e-12  # added to a pair's share of the documents in u_mass, as gensim does


def coherence(top: Sequence[Ints], corpus: Corpus) -> tuple[Floats, Floats]:
    """(u_mass, npmi) by cluster. `top` holds positions in the vocabulary, best first; -1 is a term that it lacks."""
    frequencies = np.append(corpus.frequencies, 0)
    terms = np.concatenate([np.empty(0, np.int64), *top]).astype(np.int64)
    present = frequencies[terms] > 0
    clusters = np.repeat(np.arange(len(top)), [len(listed) for listed in top])[present]
    terms, starts = terms[present], np.searchsorted(clusters, clusters)
    ranks = np.arange(len(terms)) - starts
    if ranks.sum() > MAX_PAIRS:
        raise InputError(f"coherence would compare over {MAX_PAIRS:,} pairs of terms; take fewer terms of each cluster")

    # Each term makes a pair with each that ranks above it.
    pair_offsets = offsets_of(ranks)
    owners = rows_of(pair_offsets)
    later, earlier = terms[owners], terms[(starts - pair_offsets[:-1])[owners] + np.arange(len(owners))]
    both = _documents_with_both(later, earlier, frequencies, corpus) / len(corpus)
    later_share, earlier_share = frequencies[later] / len(corpus), frequencies[earlier] / len(corpus)
    with np.errstate(divide="ignore", invalid="ignore"):
        u_mass = np.log((both + _EPSILON) / earlier_share)
        npmi = np.select([both == 0, both == 1], [-1, 1], np.log(both / earlier_share / later_share) / -np.log(both))
        pairs = np.bincount(clusters, ranks, len(top))
        u_mass, npmi = (np.bincount(clusters[owners], score, len(top)) / pairs for score in (u_mass, npmi.clip(-1, 1)))
    return u_mass, npmi


def _documents_with_both(first: Ints, second: Ints, frequencies: Ints, corpus: Corpus) -> Ints:
    """Each distinct pair is looked for only in the documents that have its rarer term."""
    rarer = np.where(frequencies[first] <= frequencies[second], first, second)
    keys, copies = np.unique(rarer << 32 | first + second - rarer, return_inverse=True)
    partners, starts = keys.astype(np.int32), offsets_of(np.bincount(keys >> 32, minlength=len(frequencies)))
    documents = sparse.rows_of(corpus.offsets, corpus.terms, corpus.counts, len(frequencies))
    totals, adding = np.zeros(len(keys), np.int64), Lock()

    def look(block: tuple[int, int]) -> None:
        found = np.zeros(len(keys), np.int32)
        _count_pairs(documents, *block, starts, partners, np.zeros(documents.width, np.uint8), found)
        with adding:
            np.add(totals, found, out=totals)

    steps = len(corpus.terms) + int(frequencies[keys >> 32].sum())
    runtime.parallel(look, row_blocks(corpus.offsets, 1 + _BLOCK_STEPS * len(corpus.terms) // (steps + 1)))
    return totals[copies]


@lean_kernel
def _count_pairs(
    documents: sparse.Rows, first: int, stop: int, starts: Ints, partners: Ints, present: Ints, found: Ints
) -> None:
    for document in range(first, stop):
        for cell in sparse.cells_of(documents, document):
            present[documents.terms[cell]] = 1
        for cell in sparse.cells_of(documents, document):
            for pair in range(unsigned(starts[documents.terms[cell]]), unsigned(starts[documents.terms[cell] + 1])):
                found[pair] += present[unsigned(partners[pair])]
        for cell in sparse.cells_of(documents, document):
            present[documents.terms[cell]] = 0
