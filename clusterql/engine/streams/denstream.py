"""DenStream (Cao, Ester, Qian and Zhou 2006, "Density-based clustering over an evolving data stream with noise").

Weights halve with each half-life. A row joins the nearest potential micro-cluster within `eps`, or else the nearest
outlier micro-cluster, or else founds one of those. Outliers that gain weight become potential, and whatever has faded
is pruned. Chains of heavy micro-clusters are the clusters.

In the paper `eps` bounds a micro-cluster's root mean square radius, which lets a heavy one take in rows from any
distance. Here it bounds each row's distance from the centre, and with that the radius. And the paper links two
micro-clusters whose radii overlap, which those along a dense line never do. Here each reaches as far as its spread
along its longest axis, which is most of the radius on a line, and little of it in many dimensions.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.jit import lean_kernel, lean_step
from clusterql.engine.labels import dense
from clusterql.engine.lanes import LANES
from clusterql.engine.streams.labelling import Labelled, label
from clusterql.engine.streams.micro import (
    COUNT,
    FACTOR,
    POTENTIAL,
    Anchors,
    Index,
    Micro,
    add_row,
    add_slot,
    measure,
    nearest_slot,
    observe,
    online,
    remove,
    scans,
    seek,
    swap,
)
from clusterql.engine.streams.stream import Stream
from clusterql.engine.vectors.kd_tree import root
from clusterql.errors import InputError

HALF_LIFE_ROWS = 4_000  # the paper's: a decay of 0.25, at 1,000 rows in a unit of time
_POTENTIAL_WEIGHT = 2.0
_FADED_WEIGHT = 0.5
_PRUNINGS = 4  # in a half-life
# A micro-cluster extends this many standard deviations along its longest axis, and up to one more the thinner it is.
_EXTENT = 1.5
# In units of eps. Two are linked if their extents come within the gap, and always if their centres come within 1.
# Along a dense line centres settle 2 apart, give or take.
_GAP = 0.25
_LONGEST_LINK = 2.5
_REACH = 2.0  # of a dense micro-cluster over rows, and over lighter ones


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
        micro = micro._replace(axes=micro.axes.reshape(micro.means.shape))
        limit = math.nextafter(self.eps * self.eps, math.inf)
        return online(micro, points, clock, slots, 0, _feed, np.array(scaled), limit, self.stage)

    def weights(self, micro: Micro) -> Floats:
        return micro.weights * np.exp2((micro.seen - micro.seen.max()) / self.stage)

    def group(self, micro: Micro, scaled: Bools) -> Labels:
        core, labels = self._is_core(micro), np.full(len(micro.ids), -1, np.int32)
        if core.any():
            labels[core] = self._chains(micro.only(core, scaled))
            labels[~core] = self.anchors(micro, labels, scaled).assign(micro.placed(micro.means[~core], scaled))
        return labels

    def _chains(self, cores: Micro) -> Labels:
        squares = cores.columns[FACTOR] ** 2
        along, total = cores.axes**2 @ squares, cores.scatters @ squares
        extents = (_EXTENT + along / np.maximum(total, 1e-300)) * np.sqrt(along / cores.weights)
        reaches = np.maximum(extents + _GAP / 2 * self.eps, self.eps / 2)
        index, parents = Index.of(cores), np.arange(len(reaches))
        for start, stop in scans(len(parents), cores):
            runtime.checkpoint()
            _link(index, reaches, _LONGEST_LINK * self.eps, parents, start, stop)
        while (parents[parents] != parents).any():
            parents = parents[parents]
        return dense(parents)[1]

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
                _drop(micro, index, _most_expendable(micro))
            slot = add_slot(micro)
            micro.seen[slot] = now
        fading = _fading(micro, slot, now, half_life)
        _turn_axis(micro, slot, points, row, fading)
        add_row(micro, index, slot, points, row, now, fading)
        if slot >= counts[POTENTIAL] and micro.weights[slot] > _POTENTIAL_WEIGHT:
            swap(micro, index, slot, counts[POTENTIAL])
            counts[POTENTIAL] += 1


@lean_step
def _fading(micro: Micro, slot: int, now: float, half_life: float) -> float:
    return math.exp((micro.seen[slot] - now) / half_life * math.log(2))


@lean_step
def _turn_axis(micro: Micro, slot: int, points: Floats, row: int, fading: float) -> None:
    """For a row that is about to join: the first singular vector of the faded axis and of the scatter that it adds."""
    kept, added = math.sqrt(fading), math.sqrt(1 - 1 / (micro.weights[slot] * fading + 1))
    old = new = both = 0.0
    for column in range(points.shape[1]):
        axis = micro.axes[slot, column] * kept * micro.columns[FACTOR, column]
        gap = (points[row, column] - micro.means[slot, column]) * added * micro.columns[FACTOR, column]
        old, new, both = old + axis * axis, new + gap * gap, both + axis * gap
    half, both = (old - new) / (old + new) / 2, both / (old + new)
    lead = abs(half) + math.sqrt(half * half + both * both)
    length = math.sqrt(lead * lead + both * both)
    if length > 0:  # else there is nothing to turn, and it may be NaN
        kept *= (lead if half >= 0 else both) / length
        added *= (both if half >= 0 else lead) / length
    else:
        added = 0.0
    for column in range(points.shape[1]):  # adding 0.0 does away with -0.0, which storage may not keep
        gap = points[row, column] - micro.means[slot, column]
        micro.axes[slot, column] = micro.axes[slot, column] * kept + gap * added + 0.0


@lean_step
def _prune(micro: Micro, index: Index, now: float, half_life: float) -> None:
    for slot in range(micro.counts[COUNT] - 1, -1, -1):
        if micro.weights[slot] * _fading(micro, slot, now, half_life) < _FADED_WEIGHT:
            _drop(micro, index, slot)


@lean_step
def _most_expendable(micro: Micro) -> int:
    """The outlier that has waited longest. But outliers keep a quarter of the room, or no new cluster could form."""
    count, potential = micro.counts[COUNT], micro.counts[POTENTIAL]
    found, stop = (potential, count) if 4 * (count - potential) >= count else (0, potential)
    for slot in range(found, stop):
        if micro.seen[slot] < micro.seen[found]:
            found = slot
    return found


@lean_step
def _drop(micro: Micro, index: Index, slot: int) -> None:
    if slot < micro.counts[POTENTIAL]:
        micro.counts[POTENTIAL] -= 1
        swap(micro, index, slot, micro.counts[POTENTIAL])
        slot = micro.counts[POTENTIAL]
    remove(micro, index, slot)


@lean_kernel
def _link(index: Index, reaches: Floats, longest: float, parents: Ints, start: int, stop: int) -> None:
    """Join each of these slots to the earlier ones that it reaches."""
    for slot in range(start, stop):
        seek(index, slot)
        for tile in range((slot + LANES - 1) // LANES):
            if measure(index, tile, longest * longest):
                for other in range(tile * LANES, min(slot, tile * LANES + LANES)):
                    if index.squares[other % LANES] <= min(reaches[slot] + reaches[other], longest) ** 2:
                        parents[root(parents, slot)] = root(parents, other)
