"""How often the top terms of a cluster are in the same documents: UMass (Mimno et al. 2011) and NPMI (Bouma 2009).

Both are means over the pairs of terms. A term that no document has is left out, and a cluster with fewer than two
terms left scores NaN.
"""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.text.rows import cells_of, offsets_of, rows_of
from clusterql.engine.topics.corpus import Corpus

# Added to a pair's share of the documents, as gensim does.
_EPSILON = 1e-12


def coherence(top: Sequence[Ints], corpus: Corpus) -> tuple[Floats, Floats]:
    """(u_mass, npmi) by cluster. `top` holds positions in the vocabulary, best first; -1 is a term that it lacks."""
    frequencies = corpus.frequencies
    offsets = offsets_of(frequencies)
    documents = rows_of(corpus.offsets)[np.argsort(corpus.terms, kind="stable")]
    scores = np.full((2, len(top)), np.nan)
    for cluster, terms in enumerate(top):
        runtime.checkpoint()
        terms = terms[terms >= 0]
        terms = terms[frequencies[terms] > 0]
        if len(terms) < 2:
            continue
        cells, taken = cells_of(offsets, terms)
        present = np.zeros((len(terms), len(corpus)))
        present[rows_of(taken), documents[cells]] = 1
        later, earlier = np.tril_indices(len(terms), -1)
        both, share = (present @ present.T)[later, earlier] / len(corpus), frequencies[terms] / len(corpus)
        scores[0, cluster] = np.log((both + _EPSILON) / share[earlier]).mean()
        with np.errstate(all="ignore"):
            npmi = np.log(both / share[earlier] / share[later]) / -np.log(both)
        scores[1, cluster] = np.where(both == 0, -1, np.where(both == 1, 1, npmi)).mean()
    return scores[0], scores[1]
