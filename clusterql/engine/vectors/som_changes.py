"""Where on one map the density of two sets of rows differs.

After ReDSOM (Denny, Williams and Christen 2008), which compares the densities at each unit. Here a density is a share
of the rows, so that an exact test can tell a change from sampling error. Each unit is tested alone, and those that show
nothing are then pooled with their neighbours, in wider and wider windows. Rows beyond their unit's reach are counted
apart, or a new cluster off the map would pass for a few more rows at its edge.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.blas import one_blas_thread
from clusterql.engine.vectors.centroids import Nearest
from clusterql.engine.vectors.som_model import Map, predict

CHANGES = ("no change", "grew", "thinned", "emerged", "vanished")
_SAME, _GREW, _THINNED, _EMERGED, _VANISHED = range(len(CHANGES))
_SWEEPING = 8.0  # the factor from which a region has emerged or vanished
_FAR_RISK = 0.25  # the share of the risk of a false alarm that goes to the rows off the map
_CROWDED = 512  # rows for each unit, beyond which one row's pull on it is too small to matter
_WEIGHTLESS = 1e-9
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Changes:
    """By unit."""

    density_ratio: Floats  # NaN where a set has no rows at all
    change: Ints  # a position in CHANGES
    rows: Ints  # (2, units): before and after
    far_rows: Ints  # those of `rows` that lie beyond the unit's reach


def som_changes(model: Map, before: Floats, after: Floats, min_ratio: float = 1.5, alpha: float = 0.05) -> Changes:
    """`alpha` bounds the chance that two samples of one distribution show a change anywhere."""
    sets = before, after
    counts = np.stack([_count(model, predict(model, points)) for points in sets], axis=1)
    rows, far = counts.sum(axis=0), counts[1]
    if not (len(before) and len(after)):
        return Changes(np.full(rows.shape[1], np.nan), np.select(rows > 0, [_VANISHED, _EMERGED]), rows, far)
    ratio, change = _compare(model, counts, min_ratio, alpha)
    fitted = [side for side in range(2) if np.array_equal(rows[side], model.sizes)]
    if change.any() and len(fitted) == 1 and model.sizes.mean() <= _CROWDED:
        # The rows of the fit drew their units toward them, so they spread more evenly than any others would.
        fair = counts.copy()
        fair[:, fitted[0]] = _count(model, _held_out(model, sets[fitted[0]]))
        change[_compare(model, fair, min_ratio, alpha)[1] == _SAME] = _SAME
    return Changes(np.where(change == _SAME, _ratio(rows, rows.sum(axis=1, keepdims=True)), ratio), change, rows, far)


def _count(model: Map, placed: Nearest) -> Ints:
    """(2, units): the rows within each unit's reach, and those beyond."""
    units = len(model.reach)
    beyond = placed.distance > model.reach[placed.labels]
    return np.bincount(placed.labels + units * beyond, minlength=2 * units).reshape(2, units)


def _held_out(model: Map, points: Floats) -> Nearest:
    """Where each row of the fit would land without its own pull on the units.

    A unit is a weighted mean. Taking a weight h out of its total W moves it W / (W - h) times as far from the row.
    """
    across, down = (np.exp(-0.5 * ((side - side[:, None]) / model.radius) ** 2) for side in model.positions.T)
    pull = across * down
    weights = np.einsum("uv,v->u", pull, model.sizes)
    stretch = (np.maximum(weights, _WEIGHTLESS) / np.maximum(weights - pull, _WEIGHTLESS)) ** 2
    origin = model.centroids.mean(axis=0)
    units = model.centroids - origin

    def land(block: tuple[int, int]) -> tuple[Ints, Floats]:
        rows = points[slice(*block)] - origin
        squares = (rows**2).sum(axis=1)[:, None] - 2 * rows @ units.T + (units**2).sum(axis=1)
        squares *= stretch[squares.argmin(axis=1)]
        return squares.argmin(axis=1), np.sqrt(np.maximum(squares.min(axis=1), 0))

    with one_blas_thread():
        parts = runtime.parallel(land, runtime.blocks(len(points), _BLOCK_CELLS // len(units)))
    return Nearest(*map(np.concatenate, zip(*parts, strict=True)))


def _compare(model: Map, counts: Ints, min_ratio: float, alpha: float) -> tuple[Floats, Ints]:
    """Each unit's change, and the ratio in the window that showed it. `counts` is (near or far, set, unit)."""
    totals = counts.sum(axis=(0, 2))[:, None]
    ratio, change = np.ones(counts.shape[2]), np.full(counts.shape[2], _SAME)
    near_spans, far_spans = (0, 1, 2), (1, int(model.positions.max()))
    for unexplained, spans, risk in ((counts[0], near_spans, 1 - _FAR_RISK), (counts[1], far_spans, _FAR_RISK)):
        for span in spans:
            pooled = _pool(model, unexplained, span)
            own, shared = _ratio(unexplained, totals), _ratio(pooled, totals)
            rose, factor = shared > 1, np.maximum(shared, 1 / shared)
            # A unit shares in its window's change only if its own rows lean the same way.
            found = (factor >= min_ratio) & np.where(rose, own > 1, own < 1)
            found &= _significant(pooled, totals, unexplained.any(axis=0), alpha * risk / len(spans))
            sweeping = (factor >= _SWEEPING) | ~pooled.all(axis=0)
            kind = np.where(sweeping, np.where(rose, _EMERGED, _VANISHED), np.where(rose, _GREW, _THINNED))
            ratio[found], change[found] = shared[found], kind[found]
            unexplained = unexplained * ~found
    return ratio, change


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
