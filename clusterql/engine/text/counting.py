"""Tokens to a matrix of counts."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.text.rows import Part, offsets_of, row_blocks, rows_of, stacked
from clusterql.engine.text.tokens import Tokens, tokenize
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.topics import sparse
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

_BLOCK_TOKENS = 1 << 18


def count(tokens: Tokens, weights: Floats | None = None) -> Corpus:
    """Repeats add up, each with its weight or 1. A term whose sum is 0 leaves the row."""
    if weights is not None and len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
        raise InputError("the weights of terms must be finite and not negative; filter out the rows where they are not")

    def count_block(block: tuple[int, int]) -> Part:
        offsets = tokens.offsets[block[0] : block[1] + 1]
        cells, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]

        def added(terms: Labels, values: Floats) -> Part:
            rows = sparse.rows_of(offsets, terms, values, len(tokens.vocabulary))
            return sparse.sums_of(rows, sparse.each_alone(rows.height), 0, rows.height, rows.sizes)

        if weights is None:
            lengths, terms, sums = added(tokens.terms[cells], np.ones(offsets[-1]))
            return lengths, terms.copy(), sums.astype(np.uint32)
        lengths, terms, sums = added(tokens.terms[cells], weights[cells])
        if len(terms) < offsets[-1]:
            # Repeats are added from the least up, so that their order does not show in the rounding.
            order = np.lexsort((weights[cells], rows_of(offsets)))
            lengths, terms, sums = added(tokens.terms[cells][order], weights[cells][order])
        if sums.all():
            return lengths, terms, sums
        kept = np.flatnonzero(sums)
        return np.diff(np.searchsorted(kept, offsets_of(lengths))), terms[kept], sums[kept]

    return Corpus(*stacked(runtime.parallel(count_block, row_blocks(tokens.offsets, _BLOCK_TOKENS))), tokens.vocabulary)


def count_texts(texts: Utf8, *, language: str = "auto", stop_words: Sequence[str] = ()) -> Corpus:
    """If no document has a term, `tokens.why_no_terms` gives the reason."""
    return count(tokenize(texts, language=language, stop_words=stop_words))
