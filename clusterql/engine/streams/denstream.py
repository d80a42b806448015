"""DenStream (Cao, Ester, Qian and Zhou 2006, "Density-based clustering over an evolving data stream with noise").

Weights halve with each half-life. A row joins the nearest potential micro-cluster within `eps`, or else the nearest
outlier micro-cluster, or else founds one of those. Outliers that gain weight become potential, and whatever has faded
is pruned. Chains of heavy micro-clusters are the clusters.

In the paper `eps` bounds a micro-cluster's root mean square radius, which lets a heavy one take in rows from any
distance, and breaks a dense line into pieces. Here it bounds each row's distance from the centre, and with that
the radius.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.streams.labelling import Labelled, label
from clusterql.engine.streams.micro import (
    COUNT,
    POTENTIAL,
    Anchors,
    Index,
    Micro,
    add_row,
    add_slot,
    nearest_slot,
    observe,
    online,
    remove,
    swap,
)
from clusterql.engine.streams.stream import Stream
from clusterql.engine.vectors.dbscan import dbscan
from clusterql.errors import InputError

HALF_LIFE_ROWS = 4_000  # the paper's: a decay of 0.25, at 1,000 rows in a unit of time
_POTENTIAL_WEIGHT = 2.0
_FADED_WEIGHT = 0.5
_PRUNINGS = 4  # in a half-life
_REACH = 2  # times eps: at this distance two micro-clusters touch


@dataclass(frozen=True)
class DenStream:
    eps: float = math.nan
    half_life: float | None = None
    min_points: int = 5
    micro_clusters: int = 4_000

    def __post_init__(self) -> None:
        if not self.eps > 0:
            raise InputError("eps is needed: the radius of a micro-cluster, in the columns' units")

    @property
    def counts_rows(self) -> bool:
        return self.half_life is None

    @property
    def stage(self) -> float:
        return float(self.half_life or HALF_LIFE_ROWS)

    def absorb(self, micro: Micro, points: Floats, clock: Floats, scaled: Bools) -> Micro:
        slots = min(self.micro_clusters, len(micro.ids) + len(points) + 1)
        limit = math.nextafter(self.eps * self.eps, math.inf)
        return online(micro, points, clock, slots, 0, _feed, np.array(scaled), limit, self.stage)

    def weights(self, micro: Micro) -> Floats:
        return micro.weights * np.exp2((micro.seen - micro.seen.max()) / self.stage)

    def group(self, micro: Micro, scaled: Bools) -> Labels:
        centres, core = micro.placed(micro.means, scaled), self._is_core(micro)
        labels = np.full(len(core), -1, np.int32)
        if core.any():
            labels[core] = dbscan(centres[core], _REACH * self.eps, min_points=1).labels
            labels[~core] = self.anchors(micro, labels, scaled).assign(centres[~core])
        return labels

    def anchors(self, micro: Micro, labels: Ints, scaled: Bools) -> Anchors:
        core = self._is_core(micro)
        return Anchors(micro.placed(micro.means[core], scaled), labels[core], _REACH * self.eps)

    def _is_core(self, micro: Micro) -> Bools:
        """Weights are rounded, since `min_points` rows have always faded a little."""
        return self.weights(micro) >= self.min_points - 0.5


def denstream(stream: Stream, *, start: Labels | None = None, **settings: float) -> Labelled:
    """`settings` are those of `DenStream`. `start` is not needed: one pass costs the same from any labels."""
    return label(DenStream(**settings), stream)  # type: ignore[arg-type]


@lean_kernel
def _feed(
    micro: Micro, index: Index, points: Floats, clock: Floats, scaled: Bools, limit: float, half_life: float
) -> None:
    """Potential micro-clusters have the first slots."""
    counts, before = micro.counts, 0.0
    for slot in range(counts[COUNT]):
        before = max(before, micro.seen[slot])
    for row in range(len(points)):
        now = clock[row]
        if np.floor(now * _PRUNINGS / half_life) > np.floor(before * _PRUNINGS / half_life):
            _prune(micro, index, now, half_life)
        before = now
        observe(micro, index, points, row, scaled)
        slot = nearest_slot(index, 0, counts[POTENTIAL], limit)[0]
        if slot < 0:
            slot = nearest_slot(index, counts[POTENTIAL], counts[COUNT], limit)[0]
        if slot < 0:
            if counts[COUNT] == len(micro.ids):
                _drop(micro, index, _most_expendable(micro, now, half_life))
            slot = add_slot(micro)
            micro.seen[slot] = now
        add_row(micro, index, slot, points, row, now, _fading(micro, slot, now, half_life))
        if slot >= counts[POTENTIAL] and micro.weights[slot] > _POTENTIAL_WEIGHT:
            swap(micro, index, slot, counts[POTENTIAL])
            counts[POTENTIAL] += 1


@lean_step
def _fading(micro: Micro, slot: int, now: float, half_life: float) -> float:
    return math.exp((micro.seen[slot] - now) / half_life * math.log(2))


@lean_step
def _prune(micro: Micro, index: Index, now: float, half_life: float) -> None:
    for slot in range(micro.counts[COUNT] - 1, -1, -1):
        if micro.weights[slot] * _fading(micro, slot, now, half_life) < _FADED_WEIGHT:
            _drop(micro, index, slot)


@lean_step
def _most_expendable(micro: Micro, now: float, half_life: float) -> int:
    """The outlier that has waited longest. But outliers keep a quarter of the room, or no new cluster could form."""
    count, potential = micro.counts[COUNT], micro.counts[POTENTIAL]
    found, least = 0, math.inf
    if 4 * (count - potential) >= count:
        for slot in range(potential, count):
            if micro.seen[slot] < least:
                found, least = slot, micro.seen[slot]
        return found
    for slot in range(potential):
        weight = micro.weights[slot] * _fading(micro, slot, now, half_life)
        if weight < least:
            found, least = slot, weight
    return found


@lean_step
def _drop(micro: Micro, index: Index, slot: int) -> None:
    if slot < micro.counts[POTENTIAL]:
        micro.counts[POTENTIAL] -= 1
        swap(micro, index, slot, micro.counts[POTENTIAL])
        slot = micro.counts[POTENTIAL]
    remove(micro, index, slot)
