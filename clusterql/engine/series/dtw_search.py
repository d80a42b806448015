"""The moves of k-means under DTW: seeding, Lloyd's rounds, and adding, dropping or swapping a centre.

The sets are `checked` ones in random order, so the first few of any selection are a sample of it. A table of costs is
shaped (centres, series).
"""

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.lanes import LANES
from clusterql.engine.series.collection import SeriesSet
from clusterql.engine.series.dba import TRIAL_MEMBERS, improve, joined, memberships
from clusterql.engine.series.dtw import pair_costs

SPLIT_CANDIDATES = 3  # of the costliest clusters


def cost_table(centres: SeriesSet, series: SeriesSet, band: int | None, among: Ints | None = None) -> Floats:
    among = np.arange(len(series)) if among is None else among
    # Each centre in turn meets the series that are in the lanes. The remainder comes last, to keep batches aligned.
    whole, count = len(among) // LANES * LANES, len(centres)
    order = np.arange(count * len(among))
    if whole:
        slots = order.reshape(count, -1)
        order = np.concatenate([slots[:, :whole].reshape(count, -1, LANES).swapaxes(0, 1), slots[:, whole:]], axis=None)
    centre, column = np.divmod(order, len(among))
    costs = np.empty(len(order))
    costs[order] = pair_costs(centres, series, centre, among[column], band)
    return costs.reshape(count, len(among))


def seed_centres(series: SeriesSet, k: int, runs: int, band: int | None, random: np.random.Generator) -> SeriesSet:
    """k centres for each run, one run after another, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    chosen, run = np.empty((runs, k), np.int64), np.arange(runs)
    least = np.full((runs, 1, len(series)), np.inf)
    for centre in range(k):
        if centre:
            mass = least.cumsum(axis=2)
            draws = random.random((runs, 2 + int(np.log(k)), 1)) * mass[:, :, -1:]
            candidates = (mass < draws).sum(axis=2)
        else:
            candidates = random.integers(len(series), size=(runs, 1))
        costs = cost_table(series.take(candidates.ravel()), series, band).reshape(runs, -1, len(series))
        costs = np.minimum(costs, least)
        best = costs.sum(axis=2).argmin(axis=1)
        chosen[:, centre], least = candidates[run, best], costs[run, best][:, None]
    return series.take(chosen.ravel())


def lloyd(
    centres: SeriesSet, series: SeriesSet, band: int | None, rounds: int, tolerance: float, runs: int = 1
) -> tuple[SeriesSet, Floats]:
    """Improve several runs' centres side by side, and return the best run's, with their table of costs."""
    k, earlier = len(centres) // runs, np.full(runs, np.inf)
    for number in range(rounds + 1):
        runtime.checkpoint(f"searching, round {number + 1}")
        costs = cost_table(centres, series, band).reshape(runs, k, -1)
        sse = costs.min(axis=1).sum(axis=1)
        if number == rounds or np.all(sse >= earlier * (1 - tolerance)):
            break
        owner = (costs.argmin(axis=1) + k * np.arange(runs)[:, None]).ravel()
        order = np.argsort(owner, kind="stable")
        centres, earlier = improve(centres, series, owner[order], order % len(series), band, 1)[0], sse
    best = sse.argmin()
    return centres.take(best * k + np.arange(k)), costs[best]


def resized(centres: SeriesSet, costs: Floats, series: SeriesSet, k: int, band: int | None) -> tuple[SeriesSet, Floats]:
    """Exactly k centres, each the nearest of some series; fewer only if every series then equals its centre."""
    while True:
        runtime.checkpoint()
        used = np.flatnonzero(np.bincount(costs.argmin(axis=0)))
        if len(used) > k:
            used = np.delete(used, losses(costs[used]).argmin())
        if len(used) < len(centres):
            centres, costs = centres.take(used), costs[used]
        elif len(used) < k and costs.min(axis=0).any():
            # The farthest series is sure to keep itself, so this ends.
            farthest = series.take(costs.min(axis=0).argmax(keepdims=True))
            centres, costs = joined(centres, farthest), np.vstack([costs, cost_table(farthest, series, band)])
        else:
            return centres, costs


def swapped(centres: SeriesSet, costs: Floats, series: SeriesSet, band: int | None, worth: float) -> SeriesSet | None:
    """The centres with one moved to where it may save more than `worth`, if there seems to be such a place."""
    if len(centres) < 2 or not worth:
        return None
    candidates = _new_centres(costs, series, band)
    offers = cost_table(candidates, series, band)
    gains = np.maximum(costs.min(axis=0) - offers, 0).sum(axis=1)
    dropping = np.array([losses(np.vstack([costs, offer]))[:-1] for offer in offers])
    # Neither figure lets the other centres adapt, which would raise the gain and lower the loss.
    promise = gains[:, None] - dropping / 2
    new, old = np.unravel_index(promise.argmax(), promise.shape)
    if promise[new, old] <= worth:
        return None
    kept = np.arange(len(centres))
    kept[old] = len(centres) + new
    return joined(centres, candidates).take(kept)


def losses(costs: Floats) -> Floats:
    """What it would cost to drop each centre."""
    least, second = np.partition(costs, 1, axis=0)[:2]
    return np.bincount(costs.argmin(axis=0), second - least, len(costs)).astype(float)


def _new_centres(costs: Floats, series: SeriesSet, band: int | None) -> SeriesSet:
    """A centre around the worst-fitted series, and one for a part of each of the costliest clusters."""
    labels, least = costs.argmin(axis=0), costs.min(axis=0)
    totals = np.bincount(labels, least)
    worst_first = np.argsort(-least, kind="stable")
    pools, seeds = [worst_first[: 2 * LANES]], [worst_first[0]]
    for cluster in np.argsort(-totals, kind="stable")[: min(SPLIT_CANDIDATES, np.count_nonzero(totals))]:
        pool = np.flatnonzero(labels == cluster)[: 3 * TRIAL_MEMBERS]
        pools.append(pool)
        seeds.append(pool[np.argsort(least[pool], kind="stable")[len(pool) * 4 // 5]])  # far out, yet no outlier
    starts = series.take(np.array(seeds))
    start, member = memberships(pools)
    excess = pair_costs(starts, series, start, member, band) - least[member]
    parts = []
    for number, pool in enumerate(pools):
        own = excess[start == number]
        size = max(1, np.count_nonzero(own < 0), len(pool) // 3 if number else 0)
        parts.append(pool[np.argsort(own, kind="stable")[:size]])
    return improve(starts, series, *memberships(parts), band, 3)[0]
