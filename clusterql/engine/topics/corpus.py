"""Documents as a sparse matrix of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.text.rows import offsets_of

_BLOCK_CELLS = 1 << 22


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
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def frequencies(self) -> Ints:
        """In how many documents each term is."""
        counts = np.zeros(len(self.vocabulary), np.int64)
        for start, stop in runtime.blocks(len(self.terms), _BLOCK_CELLS):  # bincount copies what it is given
            counts += np.bincount(self.terms[start:stop], minlength=len(counts))
        return counts

    def take(self, documents: Ints) -> "Corpus":
        starts, lengths = self.offsets[documents], self.lengths[documents]
        offsets = offsets_of(lengths)
        cells = (starts - offsets[:-1]).repeat(lengths)
        cells += np.arange(offsets[-1])
        return replace(self, offsets=offsets, terms=self.terms[cells], counts=self.counts[cells])
