"""The course of repeated bisection: split up to k clusters, then move, merge and split until nothing gains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.labels import by_size, dense
from clusterql.engine.lanes import LANES
from clusterql.engine.topics.bisect_moves import centroids_of, cheap_merges, move, options_for
from clusterql.engine.topics.bisect_split import Split, best_splits
from clusterql.engine.topics.inverted_index import nearest
from clusterql.engine.topics.sparse import Rows, groups_of

_AHEAD = 256  # clusters whose halves are split before their turn
_BUDGET = 10**8  # cells x rounds, both of refinement and of the moves within one
_ROUNDS = 2, 100  # least and most
_LARGE = 200_000  # cells, from which refinement stops once each document is at its nearest centroid
_MARGIN = 1.25  # times a merge's loss, that a split must gain to take its place
_NOISE = 1e-9


@dataclass
class Search:
    documents: Rows  # each of length 1
    k: int  # at most
    min_gain: float
    seed: int
    tries: int = LANES
    trace: list[float] = field(default_factory=list)
    _splits: dict[bytes, Split] = field(default_factory=dict, init=False)  # by the cluster's members

    def grow(self, labels: Labels) -> Labels:
        """Make the split that gains most, again and again."""
        clusters = _members(labels)
        if len(clusters) >= self.k:
            return labels
        labels = labels.copy()
        heap = [(-split.gain, label, split) for label, split in enumerate(self._split(clusters))]
        heapify(heap)
        while len(heap) < self.k and self._pays(-heap[0][0]):
            if len(heap) + 1 < self.k and heap[0][2].halves[0].tobytes() not in self._splits:
                # The next few in line will nearly all be split too, and together they keep the threads busy.
                soon = [heappop(heap) for _ in range(min((self.k - len(heap)) // 4 + 1, len(heap), _AHEAD))]
                for entry in soon:
                    heappush(heap, entry)
                self._split([half for gain, _, split in soon if self._pays(-gain) for half in split.halves])
            new = len(heap)
            _, old, split = heappop(heap)
            labels[split.halves[1]] = new
            if new + 1 == self.k:
                break
            for label, part in zip((old, new), self._split(split.halves), strict=True):
                heappush(heap, (-part.gain, label, part))
        return labels

    def settle(self, labels: Labels) -> tuple[Labels, Rows]:
        """Labels that would come back unchanged however they were numbered, unless the rounds run out; and their
        centroids."""
        everyone, cells = np.arange(len(labels)), len(self.documents.terms)
        rounds = min(max(_BUDGET // cells, _ROUNDS[0]), _ROUNDS[1])
        for rounds_left in reversed(range(rounds)):
            runtime.checkpoint("refining clusters")
            labels = by_size(labels)[1]
            centroids, lengths = centroids_of(self.documents, labels)
            self.trace.append(float(lengths.sum()))
            options = options_for(self.documents, centroids, labels)
            moved = move(self.documents, everyone, labels, options, rounds, lazy=cells > _LARGE)[0]
            better = self.grow(moved)
            if rounds_left and np.array_equal(better, labels):
                better = self.regroup(labels, centroids, lengths)
            if np.array_equal(better, labels):
                return labels, centroids
            labels = better
        centroids, lengths = centroids_of(self.documents, labels)
        self.trace.append(float(lengths.sum()))
        return labels, centroids

    def resize(self, labels: Labels) -> Labels:
        """From any labels to k clusters. A document with label -1 joins the nearest."""
        labels = by_size(labels)[1]
        new = np.flatnonzero(labels < 0)
        if 0 < len(new) < len(labels):
            labels[new] = nearest(self.documents.take(new), centroids_of(self.documents, labels)[0], 1)[0][:, 0]
        labels = by_size(np.where(labels < 0, labels.max() + 1, labels))[1]
        while labels.max() >= self.k:
            labels = self._shrink(labels, *centroids_of(self.documents, labels))
        return self.grow(labels)

    def _pays(self, gain: float) -> bool:
        return gain > 0 and gain >= self.min_gain

    def _split(self, clusters: Sequence[Ints]) -> list[Split]:
        keys = [members.tobytes() for members in clusters]
        if new := {key: members for key, members in zip(keys, clusters, strict=True) if key not in self._splits}:
            self._splits.update(
                zip(new, best_splits(self.documents, [*new.values()], self.seed, self.tries), strict=True)
            )
        return [self._splits[key] for key in keys]

    def _shrink(self, labels: Labels, centroids: Rows, lengths: Floats) -> Labels:
        """Merge some of the cheapest pairs, on the way down to k."""
        into, used = np.arange(len(lengths)), set[int]()
        for _, one, other in cheap_merges(self.documents, centroids, lengths):
            if len(used) <= (len(lengths) - self.k) // 2 and not {one, other} & used:
                into[other] = one
                used |= {one, other}
        return dense(into[labels])[1]

    def regroup(self, labels: Labels, centroids: Rows, lengths: Floats) -> Labels:
        """Merge pairs that are not worth two clusters, or are worth clearly less than a split elsewhere."""
        if len(lengths) == 1:
            return labels
        clusters = _members(labels)
        splits = self._split(clusters)
        self._splits = {members.tobytes(): split for members, split in zip(clusters, splits, strict=True)}
        waiting = sorted(range(len(splits)), key=lambda label: splits[label].gain)
        result, used = labels.copy(), set[int]()
        for loss, one, other in cheap_merges(self.documents, centroids, lengths):
            if {one, other} & used:
                continue
            best = next((label for label in reversed(waiting) if label not in used and label not in (one, other)), None)
            swap = best is not None and splits[best].gain > _MARGIN * loss + _NOISE and self._pays(splits[best].gain)
            if not swap and _MARGIN * loss >= max(self.min_gain, _NOISE):
                break
            result[clusters[other]] = one
            used |= {one, other}
            if swap and best is not None:
                result[splits[best].halves[1]] = other
                used.add(best)
            while waiting and waiting[-1] in used:
                waiting.pop()
        return dense(result)[1]


def _members(labels: Labels) -> list[Ints]:
    starts, rows = groups_of(labels, int(labels.max()) + 1)
    return np.split(rows, starts[1:-1])
