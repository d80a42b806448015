"""A quick hard clustering of documents, from which topic models start and take their proposals.

It is spherical k-means on TF-IDF vectors with single-document moves (Dhillon, Guan and Kogan 2002, "Iterative
clustering of high dimensional text data augmented by local search"): it maximizes the summed lengths of the clusters'
summed vectors. EM from random topics is caught by the first words that it assigns, and this is not.

It improves the criterion of `bisect` on dense sums. Few clusters start at random, which needs none of bisection's
kernels and gives EM more varied starts. Many start from bisection, which is then both faster and better.
"""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.jit import lean_kernel
from clusterql.engine.labels import dense
from clusterql.engine.lanes import LANES, store
from clusterql.engine.topics.bisect_search import Search
from clusterql.engine.topics.sparse import rows_of
from clusterql.engine.topics.tables import padded, weighted_rows
from clusterql.engine.topics.words import Words

FEW = LANES  # clusters. A sweep's time grows with their number, and bisection's with its logarithm

_SWEEPS = 20
_SETTLED = 0.005  # the part of the documents that may still move
_SPARE = 1.5  # clusters for each one wanted, before merging: a subject that has none cannot get one by single moves


@dataclass(frozen=True)
class Sketch:
    vectors: Words  # of length 1

    @staticmethod
    def of(words: Words) -> "Sketch":
        idf = np.log((len(words) + 1) / (np.bincount(words.terms, minlength=len(words.known)) + 0.5))
        weights = np.log1p(words.counts) * idf.astype(np.float32)[words.terms]
        weights /= np.repeat(np.sqrt(words.by_document(np.square(weights, dtype=np.float64))), words.lengths)
        return Sketch(replace(words, counts=weights))

    def partition(self, k: int, random: np.random.Generator) -> tuple[float, Labels]:
        """The criterion and the labels, for a k of at most the number of documents."""
        vectors = self.vectors
        many = min(len(vectors), int(_SPARE * k) + 2)
        if k > FEW:
            documents = rows_of(vectors.offsets, vectors.terms, vectors.counts, len(vectors.known))
            start = Search(documents, many, 0, int(random.integers(2**63))).grow(np.zeros(len(vectors), np.int32))
        else:
            start = random.permutation(len(vectors)).astype(np.int32) % many
        labels = self.refine(start, many)[1]
        return self.refine(merged(self.products(labels, many), k)[labels], k)

    def refine(self, start: Ints, k: int) -> tuple[float, Labels]:
        vectors, labels = self.vectors, start.astype(np.int32)
        sums, products = padded(len(vectors.known), k), padded(1, k)[0]
        sums[:, :k] = vectors.tally(labels, k)
        squares, sizes = np.square(sums[:, :k]).sum(axis=0, dtype=np.float64), np.bincount(labels, minlength=k)
        blocks = vectors.blocks(sums.shape[1])
        for _ in range(_SWEEPS):
            moved = 0
            for first, last in blocks:
                runtime.checkpoint("grouping documents")
                offsets, own = vectors.offsets[first : last + 1], labels[first:last]
                moved += _sweep(offsets, vectors.terms, vectors.counts, own, sums, squares, sizes, products)
            if moved <= _SETTLED * len(labels):
                break
        return float(np.sqrt(squares).sum()), labels

    def gains(self, labels: Labels, k: int, groups: Labels, many: int) -> Floats:
        """What the criterion gains if each of `many` groups, alone, leaves its clusters to form a new one."""
        vectors, sums = self.vectors, self.vectors.tally(labels, k)
        squares, gains = np.square(sums).sum(axis=0, dtype=np.float64), np.zeros(many)
        for group in np.unique(groups):
            runtime.checkpoint("looking for new subjects")
            rows = np.flatnonzero(groups == group)
            part = vectors.some(rows)
            owners = np.repeat(labels[rows], part.lengths)
            cells, places = dense(part.terms * np.int64(k) + owners)
            taken = np.bincount(places, part.counts)
            left = squares - np.bincount(cells % k, taken * (2 * sums.ravel()[cells] - taken), k)
            gains[group] = np.sqrt(np.square(part.totals).sum()) + (np.sqrt(abs(left)) - np.sqrt(squares)).sum()
        return gains

    def products(self, labels: Ints, k: int) -> Floats:
        """(k, k): of the clusters' summed vectors."""
        return gram(self.vectors.tally(labels, k))


def gram(columns: Floats) -> Floats:
    with one_blas_thread():
        return (columns.T @ columns).astype(np.float64)


def merge_losses(products: Floats) -> Floats:
    """What the criterion loses by merging each pair of clusters."""
    squares = products.diagonal()
    lengths = np.sqrt(squares)
    losses = lengths[:, None] + lengths - np.sqrt(squares[:, None] + squares + 2 * products)
    np.fill_diagonal(losses, np.inf)
    return losses


def merged(products: Floats, k: int) -> Labels:
    """The new number of each cluster, once the cheapest merges have left k."""
    numbers = np.arange(len(products), dtype=np.int32)
    while len(products) > k:
        runtime.checkpoint("merging groups of documents")
        losses, alive = merge_losses(products), np.ones(len(products), np.bool_)
        into, free = np.arange(len(products)), alive.copy()
        partners, least = losses.argmin(axis=1), losses.min(axis=1)
        # Many clusters merge several pairs at once, or the time would be cubic.
        for one in np.argsort(least, kind="stable")[: 1 + (len(products) - k) // 16]:
            other = partners[one]
            if free[one] and free[other]:
                free[one] = free[other] = alive[other] = False
                into[other] = one
                products[one] += products[other]
                products[:, one] += products[:, other]
        products, numbers = products[alive][:, alive], (np.cumsum(alive, dtype=np.int32) - 1)[into[numbers]]
    return numbers


@lean_kernel
def _sweep(
    offsets: Ints,
    terms: Labels,
    weights: Floats,
    labels: Labels,
    sums: Floats,
    squares: Floats,
    sizes: Ints,
    products: Floats,
) -> int:
    """Move each document to the cluster where it adds most. Returns how many moved."""
    moved = 0
    for document in range(len(labels)):
        old = labels[document]
        if sizes[old] == 1:
            continue
        first, last = offsets[document], offsets[document + 1]
        for slot in range(len(products) // LANES):
            store(products, slot, weighted_rows(terms[first:last], weights[first:last], sums, slot))
        without = abs(squares[old] - 2 * products[old] + 1)
        new, best = old, np.sqrt(squares[old]) - np.sqrt(without) + 1e-5
        for cluster in range(len(squares)):
            gain = np.sqrt(squares[cluster] + 2 * products[cluster] + 1) - np.sqrt(squares[cluster])
            if gain > best and cluster != old:
                new, best = cluster, gain
        if new != old:
            for cell in range(first, last):
                sums[terms[cell], old] -= weights[cell]
                sums[terms[cell], new] += weights[cell]
            squares[old], squares[new] = without, squares[new] + 2 * products[new] + 1
            sizes[old], sizes[new] = sizes[old] - 1, sizes[new] + 1
            labels[document] = new
            moved += 1
    return moved
