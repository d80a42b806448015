"""Large synthetic corpora that have the statistics of real text."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.topics.corpus import Corpus

_SUBJECTS_PER_FIELD = 25
_SUBJECT_TERMS, _FIELD_TERMS = 150, 1000
# Shares of a document's words: its subject, a second subject, its subject's field. The rest is common language.
_SHARES = 0.25, 0.08, 0.17
_BLOCK = 20_000


@dataclass(frozen=True)
class Planted:
    """A cell for each distinct term of each document, by document and then by term."""

    ids: Ints
    terms: Labels
    weights: Floats  # counts
    labels: Ints  # by document: its subject

    def corpus(self) -> Corpus:
        offsets = np.searchsorted(self.ids, np.arange(len(self.labels) + 1))
        return Corpus(offsets, self.terms, self.weights, [f"t{term:07}" for term in range(self.terms.max() + 1)])


def planted(documents: int, subjects: int, *, seed: int = 0, words: int = 90) -> Planted:
    """Documents of about `words` words, 75 of 90 distinct, on subjects of unequal size.

    Common language follows Zipf's law, over a vocabulary that grows by Heaps' law. Each subject, and each field of 25
    subjects, favours some of that same vocabulary, so subjects overlap.
    """
    random = np.random.default_rng(seed)
    vocabulary = max(2000, int(30 * (documents * words) ** 0.5))

    def zipf(count: int, offset: float, size: int | tuple[int, int]) -> Ints:
        """Ranks below `count`, with probability falling as 1 / (rank + offset)."""
        return (offset * (1 + count / offset) ** random.random(size) - offset).astype(np.int32)

    subject_terms = zipf(vocabulary, 300, (subjects, _SUBJECT_TERMS))
    field_terms = zipf(vocabulary, 300, (subjects // _SUBJECTS_PER_FIELD + 1, _FIELD_TERMS))
    popularity = random.lognormal(0, 0.5, subjects)
    labels = random.choice(subjects, documents, p=popularity / popularity.sum())
    seconds = random.integers(subjects, size=documents)
    lengths = np.maximum(random.lognormal(np.log(words) - 0.02, 0.2, documents).astype(np.int64), 1)
    spelling = random.permutation(vocabulary)  # in a sorted vocabulary, frequent terms are not neighbours

    parts = []
    for first in range(0, documents, _BLOCK):
        ids = first + np.repeat(np.arange(len(lengths[first : first + _BLOCK])), lengths[first : first + _BLOCK])
        source = np.searchsorted(np.cumsum(_SHARES), random.random(len(ids)))
        subject = np.where(source == 1, seconds[ids], labels[ids])
        of_subject = subject_terms[subject, zipf(_SUBJECT_TERMS, 2, len(ids))]
        of_field = field_terms[subject // _SUBJECTS_PER_FIELD, zipf(_FIELD_TERMS, 5, len(ids))]
        terms = np.choose(source, [of_subject, of_subject, of_field, zipf(vocabulary, 5, len(ids))])
        cells, counts = np.unique(ids * vocabulary + spelling[terms], return_counts=True)
        parts.append(((cells // vocabulary).astype(np.int32), (cells % vocabulary).astype(np.int32), counts * 1.0))
    ids, terms, weights = map(np.concatenate, zip(*parts, strict=True))
    return Planted(ids, terms, weights, labels)
