"""Ties the topics of one version to those of another by their terms, since the documents are not the same.

Likeness is a cosine in which a term counts by the root of its weight, times the share of it that the topic has among
those of its version. So words that all topics use tie nothing.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.topics.corpus import Corpus

COMPARED = 200  # a topic's heaviest terms
# On weekly news and newsgroup posts, nine in ten topics reach this cosine with their successor, and one in ten with
# any other.
_ALIKE = 0.15
_RIVAL = 0.7  # of the best likeness: a second topic so close has a part in a split or a merge
_CELLS = 1 << 22


class Ties(NamedTuple):
    shares: dict[tuple[int, int], float]  # how much of an old topic is in a new one: over a half if they are alike
    same: dict[int, int]


def ties(old: Corpus, new: Corpus, new_sizes: Ints) -> Ties:
    cosines = _alike(old, new)
    same: dict[int, int] = {}
    holders: dict[int, int] = {}
    for x, y in cosines:
        if x not in same and y not in holders:
            same[x], holders[y] = y, x
    # What is left over goes with the topic that it is most like.
    joins = {x: y for x, y in reversed(cosines) if x not in same}
    origins = {y: x for x, y in reversed(cosines) if y not in holders}
    parts = defaultdict(list, {x: [y] for x, y in (same | joins).items()})
    for y, x in origins.items():
        if cosines[x, y] >= _RIVAL * cosines[x, same[x]]:
            parts[x].append(y)
    shares: dict[tuple[int, int], float] = {}
    for x, ys in parts.items():
        whole = min(cosines[x, ys[0]], 1) ** (np.log(0.5) / np.log(_ALIKE))
        shares |= {(x, y): round(whole, 6) * new_sizes[y] / new_sizes[ys].sum() for y in ys}
    merged = {holders[y] for x, y in joins.items() if cosines[x, y] >= _RIVAL * cosines[holders[y], y]}
    return Ties(shares, {x: y for x, y in same.items() if x not in merged or len(parts[x]) > 1})


def _alike(old: Corpus, new: Corpus) -> dict[tuple[int, int], float]:
    """The cosine of each pair that is alike, highest first."""
    vocabulary = {term: place for place, term in enumerate(sorted({*old.vocabulary, *new.vocabulary}))}
    before, after = _profiles(old, vocabulary), _profiles(new, vocabulary).T.tocsr()
    found: list[tuple[float, int, int]] = []
    for start, stop in runtime.blocks(len(old), max(_CELLS // len(new), 1)):
        runtime.checkpoint()
        block = (before[start:stop] @ after).tocoo()
        alike = block.data > _ALIKE
        found += zip(
            (-block.data[alike]).tolist(), (block.row[alike] + start).tolist(), block.col[alike].tolist(), strict=True
        )
    return {(x, y): -cosine for cosine, x, y in sorted(found)}


def _profiles(topics: Corpus, vocabulary: dict[str, int]) -> Any:
    """A sparse row of length 1 for each topic."""
    from scipy.sparse import csr_array

    rows = np.repeat(np.arange(len(topics)), topics.lengths)
    shares: Floats = topics.counts / np.bincount(rows, topics.counts)[rows]
    values = np.sqrt(shares) * shares / np.bincount(topics.terms, shares)[topics.terms]
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    columns = np.array([vocabulary[term] for term in topics.vocabulary], np.int64)[topics.terms]
    return csr_array((values, columns, topics.offsets), (len(topics), len(vocabulary)))
