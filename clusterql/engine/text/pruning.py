"""Changes the vocabulary of a corpus: drops rare and common terms, or takes another's."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Ints, Labels
from clusterql.engine.text.rows import Part, row_blocks, stacked
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

DEFAULT_MAX_TERMS = 200_000
# High, since in a corpus on two subjects each subject's words are in half of the documents.
DEFAULT_MAX_SHARE = 0.8
_FEW_DOCUMENTS = 20  # below this, no term counts as too common
_MIN_DOCUMENTS = ((50_000, 5), (5_000, 3), (500, 2), (0, 1))  # from this many documents on, this default
_EMPTIED_SHARE = 0.05
_BLOCK_CELLS = 1 << 20


def prune(
    corpus: Corpus, *, min_documents: int | None = None, max_share: float | None = None, max_terms: int | None = None
) -> Corpus:
    """Keeps the commonest terms among those in `min_documents` or more and `max_share` of the documents or less.

    Empty documents do not count. A default for either limit gives way if it would empty over 5% of the documents.
    """
    frequencies, documents = corpus.frequencies, int(np.count_nonzero(corpus.lengths))
    if not documents:
        raise InputError("no document has a term")
    shares = frequencies / documents
    allowed = (frequencies >= (min_documents or 1)) & (shares <= (max_share or 1))
    if not allowed.any():
        raise InputError(_why_none_is_left(frequencies, documents, min_documents or 1, max_share))
    not_rare = frequencies >= (min_documents or next(least for size, least in _MIN_DOCUMENTS if documents >= size))
    not_common = shares <= (max_share or (DEFAULT_MAX_SHARE if documents >= _FEW_DOCUMENTS else 1))
    enough = (1 - _EMPTIED_SHARE) * _documents_with_any(corpus, allowed)
    choices = (allowed & limits for limits in (not_rare & not_common, not_common, not_rare))
    kept = np.flatnonzero(next((terms for terms in choices if _documents_with_any(corpus, terms) >= enough), allowed))
    kept = np.sort(kept[np.argsort(-frequencies[kept], kind="stable")[: max_terms or DEFAULT_MAX_TERMS]])
    if len(kept) == len(frequencies):
        return corpus
    positions = np.full(len(frequencies), -1, np.int32)
    positions[kept] = np.arange(len(kept))
    return _renumber(corpus, positions, [corpus.vocabulary[term] for term in kept.tolist()])


def onto(corpus: Corpus, vocabulary: Sequence[str]) -> Corpus:
    """The same documents over another sorted vocabulary, without the terms that it lacks."""
    if corpus.vocabulary == vocabulary:
        return corpus

    def position(term: str) -> int:
        at = bisect_left(vocabulary, term)
        return at if at < len(vocabulary) and vocabulary[at] == term else -1

    return _renumber(corpus, np.fromiter(map(position, corpus.vocabulary), np.int32), vocabulary)


def _documents_with_any(corpus: Corpus, terms: Bools) -> int:
    runtime.checkpoint("pruning terms")
    starts = corpus.offsets[:-1][corpus.lengths > 0]
    return len(starts) if terms.all() else int(np.logical_or.reduceat(terms[corpus.terms], starts).sum())


def _why_none_is_left(frequencies: Ints, documents: int, min_documents: int, max_share: float | None) -> str:
    if frequencies.max() < min_documents:
        return (
            f"min_documents := {min_documents} removed every term: the commonest is in {frequencies.max()} of the "
            f"{documents} documents. Lower min_documents"
        )
    rarest = frequencies[frequencies >= min_documents].min()
    also = f" that min_documents := {min_documents} left" if min_documents > 1 else ""
    return (
        f"max_share := {max_share} removed every term{also}: the rarest is in {rarest} of the {documents} documents. "
        f"Raise max_share{' or lower min_documents' if also else ''}"
    )


def _renumber(corpus: Corpus, positions: Labels, vocabulary: Sequence[str]) -> Corpus:
    """`positions` ascend, apart from -1 for a term to drop."""

    def renumber_block(block: tuple[int, int]) -> Part:
        offsets = corpus.offsets[block[0] : block[1] + 1]
        cells = slice(offsets[0], offsets[-1])
        terms = positions[corpus.terms[cells]]
        kept = np.flatnonzero(terms >= 0)
        return np.diff(np.searchsorted(kept, offsets - offsets[0])), terms[kept], corpus.counts[cells][kept]

    return Corpus(*stacked(runtime.parallel(renumber_block, row_blocks(corpus.offsets, _BLOCK_CELLS))), vocabulary)
