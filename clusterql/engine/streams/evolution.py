"""Which clusters were added, deleted and retained between two horizons (Aggarwal, Han, Wang and Yu 2003, section 5).

Micro-clusters are additive, so a snapshot less an earlier one leaves those of the rows between. A micro-cluster of the
later horizon is added if none of its ids is in the earlier; one of the earlier is deleted if its id is in none of the
later; the rest are retained. Each of the three sets is clustered by itself.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.labels import dense, positions
from clusterql.engine.streams.macro import pooled, weighted_kmeans
from clusterql.engine.streams.micro import HEIR, MERGED, Micro

CHANGES = ("added", "deleted", "retained")
_USUAL_K = 10
_APART = 2  # standard deviations of each. The halves of a Gaussian are 1.3 apart, and those of an even spread 1.7
_REACH = 2  # radii


@dataclass(frozen=True)
class Horizon:
    """The micro-clusters of the rows between two snapshots."""

    ids: Ints
    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def between(cls, start: Micro, end: Micro) -> "Horizon":
        weights, shifts, scatters = end.weights.copy(), np.zeros_like(end.means), end.scatters.copy()
        heirs = _heirs(start.ids, end)
        old, heirs = heirs >= 0, heirs[heirs >= 0]
        gaps, counts = start.means[old] - end.means[heirs], start.weights[old, None]
        np.subtract.at(weights, heirs, counts[:, 0])
        np.subtract.at(shifts, heirs, counts * gaps)
        np.subtract.at(scatters, heirs, start.scatters[old] + counts * gaps**2)
        fed = (weights > 0) & (end.seen >= start.seen.max(initial=0))
        counts = weights[fed, None]
        shifts = shifts[fed] / counts
        return cls(
            end.ids[fed], weights[fed], end.means[fed] + shifts, np.maximum(scatters[fed] / counts - shifts**2, 0)
        )

    def __getitem__(self, rows: Bools) -> "Horizon":
        return Horizon(self.ids[rows], self.weights[rows], self.means[rows], self.variances[rows])

    def share_near(self, centre: Floats, reach: float, factors: Floats) -> float:
        near = (((self.means - centre) * factors) ** 2).sum(axis=1) <= reach**2
        return float(self.weights[near].sum() / max(self.weights.sum(), 1))


@dataclass(frozen=True)
class Change:
    change: str
    weight: float  # rows in its horizon: the earlier if it is deleted, else the later
    centre: Floats
    novelty: float  # 1 if the other horizon has no rows at its place, and 0 if it has as large a share there


def _heirs(ids: Ints, later: Micro) -> Ints:
    """The slot in `later` of each of these micro-clusters, or of the one that it merged into, or -1."""
    heirs = dict(later.merges[:, [MERGED, HEIR]].tolist())
    order = np.argsort(later.ids)
    return np.append(order, -1)[positions(later.ids[order], np.array([heirs.get(id, id) for id in ids.tolist()], int))]


def evolution(earlier: Horizon, later: Horizon, last: Micro, scaled: Bools, k: int | None, seed: int) -> list[Change]:
    """`last` is the snapshot at the end of `later`. Each set has at most k clusters, heaviest first."""
    factors = last.factors(scaled)
    heirs = np.append(last.ids, -1)[_heirs(earlier.ids, last)]
    retained = np.isin(later.ids, heirs)
    sets = later[~retained], earlier[~np.isin(heirs, later.ids)], later[retained]
    found = []
    for change, members in zip(CHANGES, sets, strict=True):
        if len(members.ids):
            centres, variances = last.placed(members.means, scaled), members.variances * factors**2
            labels = weighted_kmeans(centres, members.weights, k or _USUAL_K, seed)
            found.append((change, members, centres, variances, labels))
    # A cluster of a few rows has no spread to speak of, so each is taken to be as wide as is usual.
    scatters = [(m.weights * _spreads(c, v, m.weights, labels).sum(axis=1)).sum() for _, m, c, v, labels in found]
    usual = sum(scatters) / max(sum(members.weights.sum() for members in sets), 1)
    changes = []
    for change, members, centres, variances, labels in found:
        labels = _joined(centres, variances, members.weights, labels, usual)
        _, weights, means = pooled(labels, members.weights, members.means)
        squares = pooled(labels, members.weights, _spreads(centres, variances, members.weights, labels))[2].sum(axis=1)
        own, other = (earlier, later) if change == "deleted" else (later, earlier)
        for cluster in np.argsort(-weights, kind="stable"):
            place = means[cluster], _REACH * np.sqrt(max(squares[cluster], usual)), factors
            share = max(own.share_near(*place), weights[cluster] / own.weights.sum())
            changes.append(
                Change(change, weights[cluster], means[cluster], max(0, 1 - other.share_near(*place) / share))
            )
    return changes


def _spreads(centres: Floats, variances: Floats, weights: Floats, labels: Labels) -> Floats:
    """By dimension, the mean square distance of each micro-cluster's rows from the centre of its cluster."""
    return variances + (centres - pooled(labels, weights, centres)[2][labels]) ** 2


def _joined(centres: Floats, variances: Floats, weights: Floats, labels: Labels, usual: float) -> Labels:
    """With clusters joined that have no gap between them, since a set may hold fewer than k."""
    means = pooled(labels, weights, centres)[2]
    joined = np.arange(len(means))
    members = [labels == cluster for cluster in joined]
    for a, b in combinations(range(len(means)), 2):
        distance = np.linalg.norm(means[a] - means[b])
        axis = (means[a] - means[b]) / max(float(distance), 1e-300)
        spreads = [
            np.average(((centres[rows] - mean) @ axis) ** 2 + variances[rows] @ axis**2, weights=weights[rows])
            for rows, mean in ((members[a], means[a]), (members[b], means[b]))
        ]
        if distance <= _APART * np.sqrt(np.maximum(spreads, usual / centres.shape[1])).sum():
            joined[joined == joined[b]] = joined[a]
    return dense(joined[labels])[1]
