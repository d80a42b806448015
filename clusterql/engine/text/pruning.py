"""Changes the vocabulary of a corpus: drops rare and common terms, or takes another's."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.text.rows import drain, offsets_of, row_blocks
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

DEFAULT_MAX_TERMS = 100_000
_BLOCK_CELLS = 1 << 20


def prune(
    corpus: Corpus, *, min_documents: int | None = None, max_share: float | None = None, max_terms: int | None = None
) -> Corpus:
    """Keeps the commonest terms among those in `min_documents` or more and `max_share` of the documents or less."""
    frequencies, documents = corpus.frequencies, np.count_nonzero(corpus.lengths)
    if not documents:
        raise InputError("no document has a term")
    least = min_documents or (1 if documents < 20 else 2 if documents < 2000 else 5)
    share = max_share or (1.0 if documents < 20 else 0.9 if documents < 2000 else 0.5)
    kept = np.flatnonzero((frequencies >= least) & (frequencies / documents <= share))
    if not len(kept):
        raise InputError("no term is left; lower min_documents or raise max_share")
    kept = np.sort(kept[np.argsort(-frequencies[kept], kind="stable")[: max_terms or DEFAULT_MAX_TERMS]])
    positions = np.full(len(frequencies), -1, np.int32)
    positions[kept] = np.arange(len(kept))
    return _renumber(corpus, positions, [corpus.vocabulary[term] for term in kept.tolist()])


def onto(corpus: Corpus, vocabulary: Sequence[str]) -> Corpus:
    """The same documents over another sorted vocabulary, without the terms that it lacks."""

    def position(term: str) -> int:
        at = bisect_left(vocabulary, term)
        return at if at < len(vocabulary) and vocabulary[at] == term else -1

    return _renumber(corpus, np.fromiter(map(position, corpus.vocabulary), np.int32), vocabulary)


def _renumber(corpus: Corpus, positions: Labels, vocabulary: Sequence[str]) -> Corpus:
    """`positions` ascend, apart from -1 for a term to drop."""

    def renumber_block(block: tuple[int, int]) -> tuple[Ints, Labels, Floats]:
        offsets = corpus.offsets[block[0] : block[1] + 1]
        cells = slice(offsets[0], offsets[-1])
        terms = positions[corpus.terms[cells]]
        kept = np.flatnonzero(terms >= 0)
        return np.diff(np.searchsorted(kept, offsets - offsets[0])), terms[kept], corpus.counts[cells][kept]

    blocks = row_blocks(corpus.offsets, _BLOCK_CELLS)
    lengths, terms, counts = map(list, zip(*runtime.parallel(renumber_block, blocks), strict=True))
    return Corpus(offsets_of(np.concatenate(lengths)), drain(terms, np.int32), drain(counts, np.float64), vocabulary)
