"""The centroids that have the largest dot products with each document, through an inverted index.

The index is built for a tile of centroids at a time, so that it stays in the cache. A term that many of them hold has
a dense row there, and any other a list of postings. The search runs in float32 and keeps a spare candidate; the
products are then taken again in float64, and those decide.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import LANES, below, load, multiply_add, prefetch, spread, store
from clusterql.engine.topics.sparse import TASK_CELLS, Rows, cells_of, each_alone, lowest_bit, products, tasks
from clusterql.engine.topics.tables import padded

_TILE_CELLS = 2**20
_TILE_SIZES = 512, 16384  # centroids
_DENSE_SHARE = 8  # a term has a dense row if one in this many centroids holds it
_LEAST = 1e-18  # smaller values count as this, so that no product is lost below float32's range


class _Index(NamedTuple):
    first: int  # centroid of the tile
    places: Ints  # (terms + 1, 2): where the term's postings start, and its dense row or 0
    dense: Floats  # (rows, centroids padded to whole vectors)
    holders: Ints  # by posting: the centroid, counted within the tile
    weights: Floats


def nearest(documents: Rows, centroids: Rows, top: int) -> tuple[Labels, Floats]:
    """(documents, top) each: centroids and products, falling, then -1 and 0 once no product is above 0."""
    found = np.sort(candidates(documents, centroids, top + 1), axis=1)
    items = np.repeat(np.arange(documents.height), found.shape[1])
    dots = products(centroids, each_alone(centroids.height), documents, found.ravel(), items)[0].reshape(found.shape)
    order = np.argsort(-dots, axis=1, kind="stable")[:, :top]
    found, dots = np.take_along_axis(found, order, 1), np.take_along_axis(dots, order, 1)
    found[dots <= 0] = -1
    return found, np.maximum(dots, 0, out=dots)


def candidates(documents: Rows, centroids: Rows, top: int) -> Labels:
    """(documents, at most top): the best centroids in float32, in no order, with -1 where too few are above 0."""
    shape = documents.height, min(top, centroids.height)
    found, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    scale = max(centroids.values.max(initial=0), -centroids.values.min(initial=0)) or 1.0
    sizes = documents.sizes
    longest, blocks = sizes.max(), tasks(sizes, TASK_CELLS // 2)

    def search(index: _Index, block: tuple[int, int]) -> None:
        room = np.empty(longest, np.uint64), np.empty(longest, np.float32), np.empty(longest, np.uint64)
        _search(documents, index, *block, *room, padded(1, index.dense.shape[1])[0], found, scores)

    fitting = _TILE_CELLS * centroids.height // (len(centroids.terms) + 1) // LANES * LANES
    for tile in runtime.blocks(centroids.height, min(max(fitting, _TILE_SIZES[0]), _TILE_SIZES[1])):
        runtime.parallel(partial(search, _index(centroids, *tile, scale)), blocks)
    return found


def _index(centroids: Rows, first: int, stop: int, scale: float) -> _Index:
    counts = np.bincount(centroids.terms[centroids.offsets[first] : centroids.offsets[stop]], minlength=centroids.width)
    common = np.flatnonzero(counts > (stop - first) // _DENSE_SHARE)
    counts[common] = 0
    places = np.zeros((centroids.width + 1, 2), np.uint32)
    places[:-1, 0] = np.cumsum(counts)  # ends, which filling counts down to starts
    places[-1, 0] = postings = counts.sum()
    places[common, 1] = np.arange(1, len(common) + 1)
    dense = padded(len(common) + 1, stop - first)
    index = _Index(first, places, dense, np.empty(postings, np.uint16), np.empty(postings, np.float32))
    _fill(centroids, stop, float(scale), index)
    return index


@lean_step
def _single(value: float) -> np.float32:
    return np.float32(_LEAST if 0 < value < _LEAST else value)


@lean_kernel
def _fill(centroids: Rows, stop: int, scale: float, index: _Index) -> None:
    for centroid in range(index.first, stop):
        for cell in cells_of(centroids, centroid):
            term, weight = centroids.terms[cell], _single(centroids.values[cell] / scale)
            if index.places[term, 1]:
                index.dense[index.places[term, 1], centroid - index.first] += weight
            else:
                index.places[term, 0] -= 1
                index.holders[index.places[term, 0]] = centroid - index.first
                index.weights[index.places[term, 0]] = weight


@lean_kernel
def _search(
    documents: Rows,
    index: _Index,
    first: int,
    stop: int,
    slots: Ints,
    factors: Floats,
    rare: Ints,
    dots: Floats,
    found: Labels,
    scores: Floats,
) -> None:
    vectors = len(dots) // LANES
    for document in range(first, stop):
        commons = rares = unsigned(0)
        for cell in cells_of(documents, document):  # without a branch, which could not be predicted
            term = unsigned(documents.terms[cell])
            row = index.places[term, 1]
            prefetch(index.holders, np.int64(index.places[term, 0]))
            prefetch(index.weights, np.int64(index.places[term, 0]))
            slots[commons], factors[commons], rare[rares] = row * vectors, _single(documents.values[cell]), cell
            commons += unsigned(row != 0)
            rares += unsigned(index.places[term, 0] < index.places[term + unsigned(1), 0])
        _add_dense_rows(index.dense, slots, factors, commons, dots)
        for place in range(rares):
            term, factor = unsigned(documents.terms[rare[place]]), _single(documents.values[rare[place]])
            for posting in range(index.places[term, 0], index.places[term + unsigned(1), 0]):
                dots[index.holders[posting]] += factor * index.weights[posting]
        for vector in range(vectors):
            better = below(spread(scores[document, 0]), load(dots, vector))
            while better:
                centroid = vector * LANES + int(np.int64(lowest_bit(better)))
                better &= better - np.uint32(1)
                if dots[centroid] > scores[document, 0]:
                    _replace_worst(found[document], scores[document], index.first + centroid, dots[centroid])


@lean_step
def _add_dense_rows(dense: Floats, slots: Ints, factors: Floats, count: int, dots: Floats) -> None:
    vectors = len(dots) // LANES
    for vector in range(0, vectors - 3, 4):
        a = b = c = d = spread(np.float32(0))
        for place in range(count):
            slot, factor = np.int64(slots[place]) + vector, spread(factors[place])
            a = multiply_add(factor, load(dense, slot), a)
            b = multiply_add(factor, load(dense, slot + 1), b)
            c = multiply_add(factor, load(dense, slot + 2), c)
            d = multiply_add(factor, load(dense, slot + 3), d)
        store(dots, vector, a)
        store(dots, vector + 1, b)
        store(dots, vector + 2, c)
        store(dots, vector + 3, d)
    for vector in range(vectors - vectors % 4, vectors):
        a = spread(np.float32(0))
        for place in range(count):
            a = multiply_add(spread(factors[place]), load(dense, np.int64(slots[place]) + vector), a)
        store(dots, vector, a)


@lean_step
def _replace_worst(found: Labels, scores: Floats, centroid: int, score: float) -> None:
    """In a heap with the worst on top. Of equal scores the later centroid is the worse."""
    place = 0
    while 2 * place + 1 < len(found):
        child = 2 * place + 1
        if child + 1 < len(found):
            left, right = scores[child], scores[child + 1]
            child += int((right < left) | ((right == left) & (found[child + 1] > found[child])))
        if scores[child] >= score:
            break
        found[place], scores[place] = found[child], scores[child]
        place = child
    found[place], scores[place] = centroid, score
