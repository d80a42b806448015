"""Documents as a sparse matrix of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels


@dataclass(frozen=True)
class Corpus:
    """A row for each document, in which terms ascend and none repeats."""

    offsets: Ints  # int64, (documents + 1,)
    terms: Labels  # positions in `vocabulary`
    counts: Floats  # float64, above 0. Weights that the user gave need not be whole
    vocabulary: Sequence[str]  # sorted. Some of it may be in no document

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        """Distinct terms by document."""
        return np.diff(self.offsets)

    @cached_property
    def frequencies(self) -> Ints:
        """In how many documents each term is."""
        return np.bincount(self.terms, minlength=len(self.vocabulary))

    def take(self, documents: Ints) -> "Corpus":
        starts, lengths = self.offsets[documents], self.lengths[documents]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        cells = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return replace(self, offsets=offsets, terms=self.terms[cells], counts=self.counts[cells])
