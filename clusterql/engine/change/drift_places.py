"""Compares versions by where their rows lie.

A version is the mean of its rows' random Fourier features (Rahimi and Recht 2007), so the distance between two is a
maximum mean discrepancy. The clusters set the kernel's width and nothing else, which is why another k or another local
optimum is no drift.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.change.drift_trail import SIGNIFICANT, Trail, quantile
from clusterql.engine.change.places import Places

_LEAST = 0.003
_WAVES = 192
_WIDTHS = (0.8, 4.0)  # in cluster radii. The wide waves tell a long move from a longer one
_FOLDS = 32  # an item keeps its fold, so the folds' scatter shows sampling noise even where versions share items
_ROWS, _ROWS_PER_CLUSTER = 10_000, 20  # read of one version: whichever is more
_BLOCK = 2048
_END_VERSIONS = 12  # read on either side of a passage


@dataclass(frozen=True)
class _Sample:
    points: Floats
    folds: Ints


class ByPlace:
    def __init__(self, places: Sequence[Places], keys: Sequence[Ints]) -> None:
        """All `places` are in the same units. `keys` names each of their rows."""
        self._samples = [_sample(*version) for version in zip(places, keys, strict=True)]
        spreads = _spreads(places, self._samples)
        self._waves = _waves(len(spreads)) / spreads[:, None]
        self._sums = np.array([self._fold_sums(sample) for sample in self._samples])  # (versions, folds, features)
        self._counts = np.array([np.bincount(sample.folds, minlength=_FOLDS) for sample in self._samples])

    def trail(self) -> Trail:
        rows = self._counts.sum(axis=1, keepdims=True)
        means, shares = self._sums.sum(axis=1) / rows, self._counts / rows
        scatter = self._sums - self._counts[:, :, None] * means[:, None, :]
        scatter /= (rows[:, 0] * np.sqrt(np.maximum(1 - (shares**2).sum(axis=1), 1 / _FOLDS)))[:, None, None]
        flat = scatter.reshape(len(means), -1)
        noise = flat @ flat.T
        products = means @ means.T - noise
        own = np.diagonal(products)
        scale = 2 * max(own.mean(), np.diagonal(noise).mean() / 4)
        distances = (own[:, None] + own - 2 * products) / scale
        return Trail.of(distances, noise * _tail(scatter) / SIGNIFICANT / scale, _LEAST)

    def coexist(self, before: range, after: range) -> bool:
        """Whether the versions between are mixtures of both ends, rather than forms in between.

        Rows are scored from old to new. In a mixture, the mean square of the score lies on the line between the ends.
        Rows that stand halfway score near zero and pull it below.
        """
        between = np.arange(before.stop, after.start)
        between = between[:: -(-len(between) // (2 * _END_VERSIONS))]
        before, after = before[-_END_VERSIONS:], after[:_END_VERSIONS]
        witness = self._other_folds(after) - self._other_folds(before)
        old, new = (np.concatenate([self._scores(version, witness) for version in end]) for end in (before, after))
        middle = [self._scores(version, witness) for version in between.tolist()]
        tent = np.minimum(between - before[-1], after[0] - between)
        weights = np.repeat(tent, [len(scores) for scores in middle]).astype(np.float64)
        weights /= weights.sum()
        scores, gap = np.concatenate(middle), new.mean() - old.mean()
        if gap <= 0:
            return True
        way = np.clip((np.array([part.mean() for part in middle]) - old.mean()) / gap, 0, 1)
        full = gap**2 * np.average(way * (1 - way), weights=tent)  # the dip if every row moved at that pace
        slope = ((new**2).mean() - (old**2).mean()) / gap
        share = float(np.clip((weights @ scores - old.mean()) / gap, 0, 1))
        old, scores, new = (part**2 - slope * part for part in (old, scores, new))
        dip = old.mean() - weights @ scores
        variance = (1 - share) ** 2 * old.var() / len(old) + share**2 * new.var() / len(new)
        variance += scores.var() * (weights @ weights)
        return bool(dip < max(1.7 * np.sqrt(variance), 0.45 * full))

    def _features(self, sample: _Sample) -> Iterator[tuple[Floats, Ints]]:
        for start, stop in runtime.blocks(len(sample.folds), _BLOCK):
            runtime.checkpoint("measuring drift")
            phases = (sample.points[start:stop] @ self._waves).astype(np.float32)
            yield np.hstack([np.cos(phases), np.sin(phases)]), sample.folds[start:stop]

    def _fold_sums(self, sample: _Sample) -> Floats:
        sums = np.zeros((_FOLDS, 2 * _WAVES))
        for features, folds in self._features(sample):
            sums += (np.arange(_FOLDS)[:, None] == folds).astype(np.float32) @ features
        return sums

    def _other_folds(self, versions: range) -> Floats:
        """For each fold, the mean of the others: a row is never scored by a rule that it helped to make."""
        sums, counts = self._sums[versions].sum(axis=0), self._counts[versions].sum(axis=0)
        return (sums.sum(axis=0) - sums) / np.maximum(counts.sum() - counts, 1)[:, None]

    def _scores(self, version: int, witness: Floats) -> Floats:
        rules = witness.astype(np.float32).T
        blocks = self._features(self._samples[version])
        scores = [(features @ rules)[np.arange(len(folds)), folds] for features, folds in blocks]
        return np.concatenate(scores).astype(np.float64)


@lru_cache(1)
def _waves(dimensions: int) -> Floats:
    """For clusters of deviation 1."""
    widths = np.geomspace(1, _WIDTHS[1] / _WIDTHS[0], _WAVES) ** np.linspace(0, 1, _WAVES) * _WIDTHS[0]
    return np.random.default_rng(0).standard_normal((dimensions, _WAVES)) / widths / np.sqrt(dimensions)


def _sample(places: Places, keys: Ints) -> _Sample:
    mixed = keys.astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    mixed = (mixed >> np.uint64(32)).astype(np.int64)
    wanted = max(_ROWS, _ROWS_PER_CLUSTER * len(places.counts))
    rows = np.flatnonzero(mixed < wanted / len(keys) * 2**32)
    return _Sample(places.points(rows).astype(np.float64), mixed[rows] % _FOLDS)


def _spreads(places: Sequence[Places], samples: Sequence[_Sample]) -> Floats:
    """The usual deviation within a cluster, by dimension. A version with too few clusters overstates it."""
    each = [p.counts @ p.variances / p.counts.sum() for p in places if p.counts.any()]
    within = quantile(np.array(each or [0]), 0.25)
    rows = np.array([len(sample.folds) for sample in samples])
    points = np.concatenate([sample.points for sample in samples])
    shares = np.repeat(1 / rows / len(rows), rows)  # each version counts the same
    overall = shares @ (points - shares @ points) ** 2
    # Where clusters have no extent, as on a category or a flag, the data's own extent stands in.
    return np.sqrt(np.where(within > 1e-12 * overall + 1e-18, within, np.where(overall > 1e-18, overall / 16, 1)))


def _tail(scatter: Floats) -> float:
    """How far chance may lift a squared distance above its mean, in means: a weighted sum of chi-squares."""
    # Versions that share items share noise, which cancels: what counts is the scatter of their differences.
    starts = np.arange(0, len(scatter) - 1, -(-len(scatter) // 8))
    chosen = scatter[starts] - scatter[np.minimum(starts + 1 + starts // 2, len(scatter) - 1)]
    chosen /= np.maximum(np.sqrt(np.einsum("ijk,ijk->i", chosen, chosen) * len(chosen)), 1e-300)[:, None, None]
    flat = chosen.reshape(-1, scatter.shape[2])
    products = flat @ flat.T
    folds = np.arange(len(flat)) % _FOLDS
    squares = (products[folds[:, None] != folds] ** 2).sum()
    return float(5 * np.sqrt(squares) + 10 * squares)
