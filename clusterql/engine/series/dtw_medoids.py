"""k-medoids on a table of DTW costs, by the swaps of FasterPAM (Schubert and Rousseeuw 2021).

DTW has no coordinates and breaks the triangle inequality, on both of which `vectors.kmedoids` relies. The sets are
`checked` ones.
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dtw_pairs import dtw_pairs
from clusterql.engine.series.dtw_search import losses

RESTARTS, RESTARTS_OF_FEW, FEW = 5, 10, 256  # among few series, starts are cheap and local optima common
CANDIDATES_AT_ONCE = 64
ROUNDING = 1e-9  # of the SSE, so that no swap is made for an error in the last place


def medoid(series: SeriesSet, band: int | None) -> Floats:
    """The series whose costs to the others sum to the least."""
    return series[int(_costs(series, band).sum(axis=1).argmin())]


def medoids(
    series: SeriesSet,
    k: int,
    band: int | None,
    seed: int,
    restarts: int | None,
    rounds: int,
    tolerance: float,
    start: Ints | None,
) -> tuple[SeriesSet, list[float]]:
    """At most k medoids, and the SSE after each round. A swap must save `tolerance` of an average cluster's SSE."""
    costs, random = _costs(series, band), np.random.default_rng(int(seed) % 2**64)
    starts: list[Ints]
    if start is None:
        restarts = restarts or (RESTARTS_OF_FEW if len(series) <= FEW else RESTARTS)
        starts = [random.permutation(len(series))[:k] for _ in range(restarts)]
    else:
        starts = [_of_labels(costs, start)]
    fits = (_settle(costs, chosen, k, rounds, max(tolerance / k, ROUNDING)) for chosen in starts)
    chosen, trace = min(fits, key=lambda fit: fit[1][-1])
    return series.take(chosen), trace


def _costs(series: SeriesSet, band: int | None) -> Floats:
    pairs, costs = dtw_pairs(series, band=band), np.zeros((len(series), len(series)))
    costs[pairs.a, pairs.b] = costs[pairs.b, pairs.a] = pairs.distance**2
    return costs


def _of_labels(costs: Floats, labels: Ints) -> Ints:
    """Each cluster's medoid, in the order of the series, so that the clusters' numbers have no effect."""
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    return np.sort([group[costs[np.ix_(group, group)].sum(axis=1).argmin()] for group in groups])


def _settle(costs: Floats, chosen: Ints, k: int, rounds: int, least_share: float) -> tuple[Ints, list[float]]:
    """Swap and recentre until the medoids are those of their own clusters, which is where a warm start begins."""
    trace = []
    for number in range(rounds):
        runtime.checkpoint(f"round {number + 1}")
        swapped = _swapped(costs, _resized(costs, chosen, k), least_share)
        earlier, chosen = chosen, _of_labels(costs, costs[swapped].argmin(axis=0))
        trace.append(float(costs[chosen].min(axis=0).sum()))
        if np.array_equal(chosen, earlier):
            break
    return chosen, trace


def _resized(costs: Floats, chosen: Ints, k: int) -> Ints:
    while len(chosen) > k:
        runtime.checkpoint()
        chosen = np.delete(chosen, losses(costs[chosen]).argmin())
    while len(chosen) < k and (least := costs[chosen].min(axis=0)).any():
        runtime.checkpoint()
        chosen = np.append(chosen, np.minimum(costs, least).sum(axis=1).argmin())
    return chosen


def _swapped(costs: Floats, chosen: Ints, least_share: float) -> Ints:
    """One pass over all series, in which each few make their best swap with a medoid if it saves enough."""
    if len(chosen) < 2:
        return chosen
    chosen = chosen.copy()
    for start, stop in runtime.blocks(len(costs), CANDIDATES_AT_ONCE):
        runtime.checkpoint()
        least, second = np.partition(costs[chosen], 1, axis=0)[:2]
        joined = np.minimum(costs[start:stop], least)
        # With the candidate added, dropping a medoid sends its members to the candidate or to their second nearest.
        slots = np.arange(stop - start)[:, None] * len(chosen) + costs[chosen].argmin(axis=0)
        dropping = (np.minimum(costs[start:stop], second) - joined).ravel()
        totals = np.bincount(slots.ravel(), dropping, (stop - start) * len(chosen)).reshape(stop - start, -1)
        totals = totals + joined.sum(axis=1, keepdims=True)
        candidate, leaving = np.unravel_index(totals.argmin(), totals.shape)
        if totals[candidate, leaving] < (1 - least_share) * least.sum():
            chosen[leaving] = start + candidate
    return chosen
