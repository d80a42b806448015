"""Tokens to a matrix of counts."""

from collections.abc import Sequence

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.text.rows import drain, offsets_of, row_blocks, rows_of
from clusterql.engine.text.tokens import Tokens, tokenize
from clusterql.engine.text.utf8 import Utf8
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

_BLOCK_TOKENS = 1 << 18


def count(tokens: Tokens, weights: Floats | None = None) -> Corpus:
    """Repeats add up, each with its weight or 1. A term whose sum is 0 leaves the row."""
    if weights is not None and len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
        raise InputError("the weights of terms must be finite and not negative; filter out the rows where they are not")

    def count_block(block: tuple[int, int]) -> tuple[Ints, Labels, Floats | Ints]:
        offsets = tokens.offsets[block[0] : block[1] + 1]
        cells = slice(offsets[0], offsets[-1])
        keys = rows_of(offsets) << 32 | tokens.terms[cells]
        if weights is None:
            keys, sums = np.unique(keys, return_counts=True)
            sums = sums.astype(np.uint32)
        else:
            # Repeats are added from the least up, so that their order does not show in the rounding.
            order = np.argsort(keys)
            if not np.diff(keys[order]).all():
                order = np.lexsort((weights[cells], keys))
            order = order[weights[cells][order] > 0]
            firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            keys, sums = keys[order[firsts]], np.add.reduceat(weights[cells][order], firsts, dtype=np.float64)
        return np.bincount(keys >> 32, minlength=len(offsets) - 1), keys.astype(np.int32), sums

    blocks = row_blocks(tokens.offsets, _BLOCK_TOKENS)
    lengths, terms, counts = map(list, zip(*runtime.parallel(count_block, blocks), strict=True))
    offsets = offsets_of(np.concatenate(lengths))
    return Corpus(offsets, drain(terms, np.int32), drain(counts, np.float64), tokens.vocabulary)


def count_texts(texts: Utf8, *, language: str = "auto", stop_words: Sequence[str] = ()) -> Corpus:
    """If no document has a term, `tokens.why_no_terms` gives the reason."""
    return count(tokenize(texts, language=language, stop_words=stop_words))
