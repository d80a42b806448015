"""The best way to cut a cluster of documents in two.

A try starts from two documents, gives every other to the nearer, and moves single documents while that gains. Many
tries run at once, one in each SIMD lane.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.lanes import LANES, load, multiply_add, spread, store
from clusterql.engine.topics.bisect_moves import move
from clusterql.engine.topics.sparse import TASK_CELLS, Groups, Rows, cells_of, products, tasks
from clusterql.engine.topics.tables import padded, weighted_rows

_SAMPLE_CELLS = 2**21  # a larger cluster is searched on a sample, which keeps a kernel call short
_ROUNDS_AFTER_SAMPLE = 2
_MOST_SWEEPS = 20
_SETTLED = 0.005  # share of its gain that the best try must add in a sweep
_SINGLE_NOISE = 1e-6
_NOISE = 1e-12  # share of a cluster's length. A gain below it means that the documents are equal


class Split(NamedTuple):
    gain: float  # 0 where there is no split
    halves: tuple[Ints, Ints]


class _Cluster(NamedTuple):
    """A copy of the documents without the terms that only one of them holds, and the state of the tries."""

    offsets: Ints
    terms: Any  # uint32, numbered from 0 within the cluster
    values: Floats
    private: Floats  # by document: the squared length of what was left out
    whole: Floats  # by document: its product with the sum of all
    sides: Floats  # (documents, LANES): 1 in the first half, 0 in the second
    sums: Floats  # (terms, LANES): of the first half
    squares: Floats  # (2, LANES): the halves' squared lengths
    lanes: Floats  # (LANES,): for passing a vector between steps


def best_splits(documents: Rows, clusters: Sequence[Ints], seed: int, tries: int) -> list[Split]:
    """Each cluster is its documents in order. Its split depends on nothing but them."""
    cells = np.array([(documents.offsets[members + 1] - documents.offsets[members]).sum() for members in clusters])

    def split_some(task: tuple[int, int]) -> list[Split]:
        shared = min(cells[slice(*task)].max() // 2, documents.width) + 1
        by_term = np.zeros(documents.width, np.int32), np.zeros((documents.width, 2)), padded(shared, LANES)
        return [_split(documents, clusters[i], cells[i], seed, tries, by_term) for i in range(*task)]

    runs = tasks(cells, max(TASK_CELLS // 8, documents.width))
    return [split for some in runtime.parallel(split_some, runs) for split in some]


def _split(
    documents: Rows, members: Ints, cells: int, seed: int, tries: int, by_term: tuple[Ints, Floats, Floats]
) -> Split:
    if len(members) < 2:
        return Split(0.0, (members, members[:0]))
    sample = members
    if cells > _SAMPLE_CELLS:
        size = max(2, len(members) * _SAMPLE_CELLS // cells)
        sample = np.sort(np.random.default_rng(seed).choice(members, size, replace=False))
        cells = documents.sizes[sample].sum()
    size, (numbers, totals, sums) = len(sample), by_term
    cluster = _Cluster(
        np.zeros(size + 1, np.uint64),
        np.empty(cells + 1, np.uint32),
        np.empty(cells + 1, np.float32),
        np.empty(size),
        np.empty(size),
        np.empty((size, LANES), np.float32),
        sums,
        np.empty((2, LANES)),
        np.empty(LANES, np.float32),
    )
    gain, first = -1.0, np.empty(0, np.bool_)
    for done, stop in runtime.blocks(tries, LANES):
        runtime.checkpoint("splitting clusters")
        state = unsigned((seed + int(members[0]) * 2**40 + size * 2**16 + done) % 2**64)
        lane, found = _search(documents, sample, state, stop - done, numbers, totals, cluster)
        if found > gain:
            gain, first = found, cluster.sides[:, lane] > 0
    if sample is not members:
        return _extend(documents, members, sample[first], sample[~first])
    return Split(gain, (members[first], members[~first]))


def _extend(documents: Rows, members: Ints, first: Ints, second: Ints) -> Split:
    """From the halves of a sample to all members."""
    options = np.tile(np.arange(2, dtype=np.int32), (len(members), 1))
    halves = Groups(np.cumsum([0, len(first), len(second)]), np.concatenate([first, second]))
    dots, lengths = products(documents, halves, documents, options.ravel(), np.repeat(members, 2))
    labels = (dots[1::2] * lengths[0] > dots[::2] * lengths[1]).astype(np.int32)
    own = dots[::2] + dots[1::2]
    if labels.min() == labels.max():  # the sample's documents were equal, but an odd one may be outside it
        labels = (np.arange(len(members)) == own.argmin()).astype(np.int32)
    labels, lengths = move(documents, members, labels, options, _ROUNDS_AFTER_SAMPLE)
    nobody = np.empty(0, np.int64)
    whole = products(documents, Groups(np.array([0, len(members)]), members), documents, nobody, nobody)[1][0]
    gain = float(lengths.sum() - whole)
    return Split(
        gain if gain > _NOISE * whole * len(members) ** 0.5 else 0.0, (members[labels == 0], members[labels == 1])
    )


@lean_kernel
def _search(
    documents: Rows, members: Ints, state: int, tries: int, numbers: Ints, totals: Floats, cluster: _Cluster
) -> tuple[int, float]:
    """The best lane and its gain. `numbers` and `totals` are by term, and all 0 before and after."""
    length, shared = _gather(documents, members, numbers, totals, cluster)
    _clear(cluster, shared)
    _seed(cluster, state)
    _clear(cluster, shared)
    _add_halves(cluster)
    best, reached = 0, length
    for _ in range(_MOST_SWEEPS):
        moved, before = _sweep(cluster), reached
        reached = 0.0
        for lane in range(tries):
            both = np.sqrt(max(cluster.squares[0, lane], 0.0)) + np.sqrt(max(cluster.squares[1, lane], 0.0))
            if both > reached:
                best, reached = lane, both
        if not moved or reached - before < _SETTLED * (reached - length):
            break
    gain = _both_lengths(documents, members, cluster.sides, best, totals) - length
    return best, gain if gain > _NOISE * length * np.sqrt(len(members)) else 0.0


@lean_step
def _gather(documents: Rows, members: Ints, numbers: Ints, totals: Floats, cluster: _Cluster) -> tuple[float, int]:
    """Returns the cluster's length and the highest number. A term's is -1 when first seen, and from 1 if seen again."""
    shared = 0
    for member in members:
        for cell in cells_of(documents, member):
            term = unsigned(documents.terms[cell])
            totals[term, 0] += documents.values[cell]
            number = numbers[term]
            shared += number < 0
            numbers[term] = shared if number < 0 else number - (number == 0)
    used, square = unsigned(0), 0.0
    for place in range(len(members)):
        private = whole = 0.0
        for cell in cells_of(documents, members[place]):
            term, value = unsigned(documents.terms[cell]), documents.values[cell]
            cluster.terms[used], cluster.values[used] = numbers[term], value
            used += unsigned(numbers[term] > 0)
            private += value * value * (numbers[term] < 0)
            whole += value * totals[term, 0]
        cluster.offsets[place + 1], cluster.private[place], cluster.whole[place] = used, private, whole
        square += whole
    for member in members:
        for cell in cells_of(documents, member):
            numbers[unsigned(documents.terms[cell])] = totals[unsigned(documents.terms[cell]), 0] = 0
    return np.sqrt(square), shared


@lean_step
def _dot(cluster: _Cluster, document: int) -> None:
    """Into `lanes`: the document's products with the first halves."""
    first, stop = cluster.offsets[document], cluster.offsets[document + 1]
    store(cluster.lanes, 0, weighted_rows(cluster.terms[first:stop], cluster.values[first:stop], cluster.sums, 0))


@lean_step
def _add(cluster: _Cluster, document: int, factors: Floats) -> None:
    for cell in range(cluster.offsets[document], cluster.offsets[document + 1]):
        term = np.int64(cluster.terms[cell])
        store(
            cluster.sums, term, multiply_add(spread(cluster.values[cell]), load(factors, 0), load(cluster.sums, term))
        )


@lean_step
def _clear(cluster: _Cluster, shared: int) -> None:
    for term in range(shared + 1):
        store(cluster.sums, term, spread(np.float32(0)))


@lean_step
def _seed(cluster: _Cluster, state: int) -> None:
    """The first lane starts from the least and the most central document, and so finds a lone odd one."""
    count = len(cluster.whole)
    least = most = 0
    for document in range(count):
        least = document if cluster.whole[document] < cluster.whole[least] else least
        most = document if cluster.whole[document] > cluster.whole[most] else most
    for draw in range(2 * LANES):
        state = (state ^ state >> unsigned(29)) * unsigned(6364136223846793005) + unsigned(1442695040888963407)
        document = int(np.int64(state >> unsigned(33))) % count if draw > 1 else (most if draw else least)
        for cell in range(cluster.offsets[document], cluster.offsets[document + 1]):
            cluster.sums[cluster.terms[cell], draw // 2] += cluster.values[cell] * (1 - 2 * (draw % 2))
    for document in range(count):
        _dot(cluster, document)
        for lane in range(LANES):
            cluster.sides[document, lane] = cluster.lanes[lane] > 0
    cluster.sides[least, 0] = 1


@lean_step
def _add_halves(cluster: _Cluster) -> None:
    for document in range(len(cluster.whole)):
        _add(cluster, document, cluster.sides[document])
    for lane in range(LANES):
        cluster.squares[0, lane] = cluster.squares[1, lane] = 0
    for document in range(len(cluster.whole)):
        _dot(cluster, document)
        for lane in range(LANES):
            side = cluster.sides[document, lane]
            dot = cluster.lanes[lane] + side * cluster.private[document]
            cluster.squares[0, lane] += side * dot
            cluster.squares[1, lane] += (1 - side) * (cluster.whole[document] - dot)


@lean_step
def _sweep(cluster: _Cluster) -> bool:
    """Offer each document the other half."""
    moved = False
    for document in range(len(cluster.whole)):
        _dot(cluster, document)
        private, whole, moves = cluster.private[document], cluster.whole[document], 0
        for lane in range(LANES):
            side, first, second = cluster.sides[document, lane], cluster.squares[0, lane], cluster.squares[1, lane]
            dot, step = cluster.lanes[lane] + side * private, 1.0 - 2.0 * side
            new_first, new_second = (
                max(first + 2 * step * dot + 1, 0.0),
                max(second - 2 * step * (whole - dot) + 1, 0.0),
            )
            gains = (
                np.sqrt(new_first) + np.sqrt(new_second) - np.sqrt(abs(first)) - np.sqrt(abs(second)) > _SINGLE_NOISE
            )
            # A half of documents is at least 1 long.
            gains &= min(new_first, new_second) > 0.5
            cluster.squares[0, lane] = new_first if gains else first
            cluster.squares[1, lane] = new_second if gains else second
            cluster.lanes[lane] = step * gains
            cluster.sides[document, lane] = side + step * gains
            moves += gains
        if moves:
            _add(cluster, document, cluster.lanes)
            moved = True
    return moved


@lean_step
def _both_lengths(documents: Rows, members: Ints, sides: Floats, lane: int, totals: Floats) -> float:
    """In float64, which tells a small gain from none."""
    for place in range(len(members)):
        side = unsigned(sides[place, lane])
        for cell in cells_of(documents, members[place]):
            totals[unsigned(documents.terms[cell]), side] += documents.values[cell]
    first = second = 0.0
    for member in members:
        for cell in cells_of(documents, member):
            term = unsigned(documents.terms[cell])
            first += totals[term, 0] * totals[term, 0]
            second += totals[term, 1] * totals[term, 1]
            totals[term, 0] = totals[term, 1] = 0
    return np.sqrt(first) + np.sqrt(second)
