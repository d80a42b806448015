"""A history as a path through a space of structures, and the places where that path rests."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats

SIGNIFICANT = 16  # a squared distance counts once it is this many times `Trail.chance`
RETURNED = 0.25  # a return undoes all but this share of the distance
_MOST_WOBBLE = 0.3  # versions that are all farther apart than this really differ
_BETWEEN = 1.1
_SCAN = 0.8  # of the usual evidence, which is set for the many more comparisons that joining makes
_CUTS = 9  # places at which a stretch is tried for a hidden change
_RAMP_GAIN = 4  # in variances: how much better than a step a ramp must fit
_RAMP_ENDS = 12  # candidates on each side of a boundary


@dataclass(frozen=True)
class Trail:
    """Stretches of versions are ranges, and each stands for the mean of its versions."""

    distances: Floats  # (versions, versions): squared, 0 to 1, and free of the part that noise adds
    noise: Floats  # (versions, versions): the covariance of that noise along one direction
    least: float  # the smallest distance that is worth a report

    @classmethod
    def of(cls, distances: Floats, noise: Floats, least: float) -> "Trail":
        """Adds the noise that only the history shows: the distance between neighbours that does not grow with lag."""
        count = len(distances)
        wobble = spread = 0.0
        if count > 3:
            steps = np.diagonal(distances, 1)
            one, two = (lower_quantile(distances.diagonal(lag), 0.5) for lag in (1, 2))
            calm = lower_quantile(steps, 0.2)
            wobble = max(0.0, float(min(one, two, 2 * one - two, 2 * calm)))
            wobble *= wobble < _MOST_WOBBLE
            spread = min(max(9 * float(quantile(np.abs(steps - wobble), 0.5)), wobble / 2), 3 * wobble)
        own = np.eye(count)
        # No version is taken as exact, or the faintest trend would cut a stretch in two.
        return cls(distances - wobble * (1 - own), noise + own * (spread + least / 4) / 2 / SIGNIFICANT, least)

    def distance(self, one: range, other: range) -> float:
        return -_contrast(self.distances, one, other) / 2

    def chance(self, one: range, other: range) -> float:
        """The variance of the gap between two stretches, along one direction."""
        return _contrast(self.noise, one, other)

    def evidence(self, one: range, other: range) -> float:
        return self.distance(one, other) / self.chance(one, other)

    def progress(self, versions: range, start: range, end: range) -> tuple[Floats, float]:
        """Where each version stands on the line from `start` to `end`, which has length 1, and the variance of that."""
        length = max(self.distance(start, end), 1e-12)
        near = _block(self.distances, versions, start).mean(axis=1) - _block(self.distances, versions, end).mean(axis=1)
        noise = _block(self.noise, versions, versions)
        return near / (2 * length), float(np.diagonal(noise).mean() - np.diagonal(noise, 1).mean()) / length

    def is_between(self, before: range, stretch: range, after: range) -> bool:
        farther = max(self.distance(before, stretch), self.distance(stretch, after))
        return self.distance(before, after) > _BETWEEN * farther


def quantile(values: Floats, share: float) -> Floats:
    """Along the first axis. NumPy's own takes ten times as long on a few values, and each group needs several."""
    ordered, place = np.sort(values, axis=0), share * (len(values) - 1)
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return low + (high - low) * (place % 1)


def lower_quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * (len(values) - 1))])


def _block(matrix: Floats, rows: range, columns: range) -> Floats:
    return matrix[rows.start : rows.stop, columns.start : columns.stop]


def _mean(matrix: Floats, rows: range, columns: range) -> float:
    count = len(rows) * len(columns)
    return matrix.item(rows[0], columns[0]) if count == 1 else float(_block(matrix, rows, columns).sum()) / count


def _contrast(matrix: Floats, one: range, other: range) -> float:
    return _mean(matrix, one, one) + _mean(matrix, other, other) - 2 * _mean(matrix, one, other)


def stretches(trail: Trail) -> list[range]:
    """Join the most alike neighbours, until all that are left differ by more than chance."""
    found = [range(version, version + 1) for version in range(len(trail.distances))]
    gaps = [trail.evidence(*pair) for pair in pairwise(found)]
    while gaps and (weakest := min(gaps)) < SIGNIFICANT:
        runtime.checkpoint()
        at = gaps.index(weakest)
        found[at : at + 2] = [range(found[at].start, found[at + 1].stop)]
        del gaps[at]
        for gap in range(max(at - 1, 0), min(at + 1, len(gaps))):
            gaps[gap] = trail.evidence(found[gap], found[gap + 1])
    return [part for stretch in found for part in _divided(trail, stretch)]


def _divided(trail: Trail, stretch: range) -> list[range]:
    """Joining can creep across a faint or slow change, which shows when the two ends are pooled and compared."""
    cuts = sorted({round(len(stretch) * cut / (_CUTS - 1)) for cut in range(_CUTS)})[1:-1]
    ends = [(stretch[:stop], stretch[start:]) for stop in cuts for start in cuts if stop <= start]
    if not ends:
        return [stretch]
    one, other = max(ends, key=lambda pair: trail.evidence(*pair))
    if trail.evidence(one, other) < _SCAN * SIGNIFICANT:
        return [stretch]
    middle = (one.stop + other.start) // 2
    return [range(stretch.start, middle), range(middle, stretch.stop)]


def rests(trail: Trail, parts: list[range]) -> list[int]:
    """Which of the stretches the path stays or turns at. It only passes through the others."""
    found = [0]
    at, farthest, reach = 1, 0, 0.0
    while at < len(parts):
        distance = trail.distance(parts[found[-1]], parts[at])
        if distance > reach:
            farthest, reach = at, distance
        if distance < RETURNED * reach and reach > trail.least:  # a loop, which has no corner to show its far end
            at = farthest
        elif at + 1 < len(parts) and _is_passed(trail, *parts[at - 1 : at + 2]):
            at += 1
            continue
        found.append(at)
        at, reach = at + 1, 0.0
    return found


def _is_passed(trail: Trail, before: range, stretch: range, after: range) -> bool:
    if not trail.is_between(before, stretch, after):
        return False
    if len(stretch) == 1:
        return True
    progress, variance = trail.progress(stretch, before, after)
    time = np.arange(len(stretch)) - (len(stretch) - 1) / 2
    slope, steady = progress @ time / (time @ time), 1 / (len(stretch) + (len(before) + len(after)) / 2)
    return bool(slope > steady / 3 or (steady - slope) ** 2 < 9 * variance / (time @ time))


def crossing(trail: Trail, before: range, after: range) -> tuple[int, int]:
    """The last version of the old structure and the first of the new, from the step or ramp that fits best.

    Versions that lie between the two stretches stay between.
    """
    versions = range(before.start, after.stop)
    progress, variance = trail.progress(versions, before, after)
    progress -= progress.mean()
    last, first = np.meshgrid(before.stop - _offsets(len(before)), after.start - 1 + _offsets(len(after)))
    between = after.start - before.stop
    steps = np.arange(0) if between else np.arange(max(before.start, after.start - 4), min(after[-1], after.start + 3))
    last, first = np.append(steps, last), np.append(steps + 1, first)
    shapes = np.clip((np.array(versions) - last[:, None]) / (first - last)[:, None], 0, 1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    explained = np.maximum(shapes @ progress, 0) ** 2 / (shapes**2).sum(axis=1)
    best = np.argmax(explained - _RAMP_GAIN * variance * (first - last > between + 1))
    return int(last[best]), int(first[best])


def _offsets(length: int) -> np.ndarray:
    if length <= _RAMP_ENDS:
        return np.arange(1, length + 1)
    return np.unique(np.geomspace(1, length, 2 * _RAMP_ENDS).round().astype(np.int64))
