"""Where on one map the density of two sets of rows differs.

After ReDSOM (Denny, Williams and Christen 2008), which compares the densities at each unit. Here a density is a share
of the rows, so that an exact test can tell a change from sampling error. Each unit is tested alone, and those that show
nothing are then pooled with their neighbours, in wider and wider windows. Rows beyond their unit's reach are counted
apart, or a new cluster off the map would pass for a few more rows at its edge.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.vectors.som_model import Map, predict

CHANGES = ("no change", "grew", "thinned", "emerged", "vanished")
_SWEEPING = 8.0  # the factor from which a region has emerged or vanished
_OFF_MAP_SHARE = 0.25  # of the risk of a false alarm


@dataclass(frozen=True)
class Changes:
    """By unit."""

    density_ratio: Floats  # NaN where a set has no rows at all
    change: Ints  # a position in CHANGES
    rows: Ints  # (2, units): before and after
    far_rows: Ints  # those of `rows` that lie beyond the unit's reach


def som_changes(model: Map, before: Floats, after: Floats, min_ratio: float = 1.5, alpha: float = 0.05) -> Changes:
    """`alpha` bounds the chance that two samples of one distribution show a change anywhere."""
    near, far = np.stack([_count(model, before), _count(model, after)], axis=1)
    rows, totals = near + far, np.array([[len(before)], [len(after)]])
    if not totals.all():
        return Changes(np.full(rows.shape[1], np.nan), np.select(rows > 0, [4, 3]), rows, far)
    ratio, change = _ratio(rows, totals), np.zeros(rows.shape[1], np.int64)
    whole = int(model.positions.max())
    for counts, spans, share in ((near, (0, 1, 2), 1 - _OFF_MAP_SHARE), (far, (0, 1, whole), _OFF_MAP_SHARE)):
        unexplained = counts
        for span in spans:
            pooled = _pool(model, unexplained, span)
            pooled_ratio = _ratio(pooled, totals)
            rose = pooled_ratio > 1
            factor = np.where(rose, pooled_ratio, 1 / pooled_ratio)
            # A unit shares in its window's change only if its own rows lean the same way.
            own = _ratio(unexplained, totals)
            found = (factor >= min_ratio) & np.where(rose, own > 1, own < 1)
            found &= _significant(pooled, totals, unexplained.any(axis=0), alpha * share / len(spans))
            kind = np.where(rose, 1, 2) + 2 * ((factor >= _SWEEPING) | ~pooled.all(axis=0))
            ratio[found], change[found] = pooled_ratio[found], kind[found]
            unexplained = unexplained * ~found
    return Changes(ratio, change, rows, far)


def _count(model: Map, points: Floats) -> Ints:
    """(2, units): the rows within each unit's reach, and those beyond."""
    units = len(model.reach)
    if not len(points):
        return np.zeros((2, units), np.int64)
    placed = predict(model, points)
    beyond = placed.distance > model.reach[placed.labels]
    return np.bincount(placed.labels + units * beyond, minlength=2 * units).reshape(2, units)


def _ratio(counts: Ints, totals: Ints) -> Floats:
    """One more row, shared out between the two sets, keeps it finite."""
    before, after = counts / totals + 1 / totals.sum()
    return after / before


def _pool(model: Map, counts: Ints, span: int) -> Ints:
    """The sums over the units within `span` steps along both sides of the grid."""
    x, y = model.places(np.arange(counts.shape[1]))
    table = np.zeros((2, x.max() + 2, y.max() + 2), np.int64)
    table[:, x + 1, y + 1] = counts
    table = table.cumsum(axis=1).cumsum(axis=2)
    (left, right), (top, bottom) = (np.clip([a - span, a + span + 1], 0, a.max() + 1) for a in (x, y))
    return table[:, right, bottom] - table[:, left, bottom] - table[:, right, top] + table[:, left, top]


def _significant(counts: Ints, totals: Ints, tested: Bools, alpha: float) -> Bools:
    """Two-sided binomial tests of which set the rows are from, under Benjamini and Hochberg's (1995) rule."""
    from scipy.special import bdtr

    tails = bdtr(counts, counts.sum(axis=0), totals / totals.sum())
    chance = np.where(tested, 2 * tails.min(axis=0), np.inf)
    ordered = np.sort(chance[tested])
    passed = ordered[ordered * len(ordered) <= alpha * np.arange(1, len(ordered) + 1)]
    return chance <= passed.max(initial=-1.0)
