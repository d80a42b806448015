"""Splits and merges, which carry a mixture out of optima that EM cannot leave.

After Ueda, Nakano, Ghahramani and Hinton (2000, "SMEM algorithm for mixture models"). Moves are ranked under hard
labels and tried by EM on a sample. None draws random numbers, so a fit that has no move left has none on a warm start.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.cuts import principal_cut
from clusterql.engine.gaussians import Moments
from clusterql.engine.labels import by_size
from clusterql.engine.vectors.gmm_training import Run, Trainer

_NEIGHBOURS = 3  # with which a cluster may merge
_MOST_MOVES = 200
_MOST_CLIMBS = 8


@dataclass(frozen=True)
class Moves:
    labels: Labels
    beyond: Bools  # for each point, its side of its cluster's cut
    splits: list[tuple[float, int]]  # (gain, cluster), best first
    merges: list[tuple[float, int, int]]  # (gain, one, other), best first

    @classmethod
    def of(cls, trainer: Trainer, labels: Labels) -> "Moves":
        labels = by_size(labels)[1]
        k, beyond = int(labels.max()) + 1, np.zeros(len(labels), np.bool_)
        for cluster in range(k):
            runtime.checkpoint("trying splits")
            members = (labels == cluster).nonzero()[0]
            if len(members) > 1 and (cut := principal_cut(columns := trainer.columns.take(members, axis=1))):
                beyond[members] = cut.beyond(columns)
        halves = trainer.moments(np.where(labels < 0, -1, 2 * labels + beyond).astype(np.int32))
        if len(halves.counts) < 2 * k:  # the last cluster has no second half
            halves = halves[np.minimum(np.arange(2 * k), 2 * k - 2)]
            for part in (halves.counts, halves.sums, halves.products):
                part[-1] = 0
        wholes = pooled(halves[0::2], halves[1::2])
        fitness = trainer.fitness(wholes)
        gains = trainer.fitness(halves).reshape(k, 2).sum(axis=1) - fitness
        splits = [(float(gains[c]), int(c)) for c in np.flatnonzero(halves.counts[1::2])]
        one, other = _neighbours(wholes.origins)
        gains = trainer.fitness(pooled(wholes[one], wholes[other])) - fitness[one] - fitness[other]
        merges = zip(gains.tolist(), one.tolist(), other.tolist(), strict=True)
        return cls(labels, beyond, sorted(splits, reverse=True), sorted(merges, reverse=True))

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    def apply(self, splits: list[int], merges: list[tuple[int, int]]) -> Labels:
        target = np.append(np.arange(self.k), -1).repeat(2).reshape(-1, 2).astype(np.int32)
        target[splits, 1] = self.k + np.arange(len(splits))
        for one, other in merges:
            target[other] = one
        return target[self.labels, self.beyond.view(np.int8)]


Proposals = Callable[[Trainer, Labels], Iterator[Labels]]


def climb(trainer: Trainer, run: Run, proposals: Proposals, margin: float) -> Run:
    """Take the first proposal that gains `margin` per point after EM, until there is none."""
    for _ in range(_MOST_MOVES):
        goal = run.objective + margin * len(trainer)
        trials = (trainer.run(trainer.start(labels), goal) for labels in proposals(trainer, run.labels))
        better = next((trial for trial in trials if trial.objective > goal), None)
        if better is None:
            break
        run = better
    return run


def improve(trainer: Trainer, scout: Trainer, rows: slice, labels: Labels, proposals: Proposals, margin: float) -> Run:
    """Settle from `labels`, and again after each climb by `scout`, on `rows`, that holds good on all points."""
    run = trainer.settle(labels)
    for _ in range(_MOST_CLIMBS):
        base = run if scout is trainer else scout.run(scout.start(run.labels[rows]))
        top = climb(scout, base, proposals, margin)
        if top is base:
            break
        rival = trainer.settle(trainer.labels(top.components))
        if not rival.objective > run.objective + margin * len(trainer):
            break
        run = rival
    return run


def at_most(k: int, trainer: Trainer, labels: Labels) -> Labels:
    """Earlier labels, with clusters merged until at most k are left."""
    labels = by_size(labels)[1]
    labels[labels >= k + 16] = -1  # each merge takes a pass over all points
    while len(by_size(labels)[0]) > k:
        moves = Moves.of(trainer, labels)
        labels = moves.apply([], [moves.merges[0][1:]])
    return labels


def _neighbours(means: Floats) -> tuple[Ints, Ints]:
    pairs: set[tuple[int, int]] = set()
    for start, stop in runtime.blocks(len(means), max(1, 2**20 // means.size)):
        squares = ((means[start:stop, None] - means) ** 2).sum(axis=2)
        for one, others in enumerate(squares.argsort(kind="stable")[:, : _NEIGHBOURS + 1].tolist(), start):
            pairs.update((min(one, other), max(one, other)) for other in others if other != one)
    ends = np.array(sorted(pairs), np.int64).reshape(-1, 2)
    return ends[:, 0], ends[:, 1]


def pooled(one: Moments, other: Moments) -> Moments:
    """Both are summed about their means, and so is the result."""
    counts, gaps = one.counts + other.counts, other.origins - one.origins
    shifts = gaps * (other.counts / counts)[:, None]
    pulls = shifts * one.counts[:, None]
    between = pulls * gaps if one.products.ndim == 2 else pulls[:, :, None] * gaps[:, None, :]
    return Moments(one.origins + shifts, counts, np.zeros_like(gaps), one.products + other.products + between)
