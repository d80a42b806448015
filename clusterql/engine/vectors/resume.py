"""A k-means run that starts from earlier labels, and keeps them where they still describe the points."""

import numpy as np

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.swaps import merge
from clusterql.engine.vectors.tally import Tally
from clusterql.errors import InputError

_NUDGE_ROUNDS = 100
_CALM_SHARE = 0.05  # of the points, that may leave their cluster in the first round of a run that had ended


def resume(points: Floats, k: int, start: Labels, rounds: int, tolerance: float) -> Lloyd:
    """A finished run with at most k clusters."""
    start = np.array(start, np.int32)
    if start.shape != (len(points),) or start.min() < -1 or not 0 <= start.max() < len(points):
        raise InputError("The earlier labels do not fit these rows. Give one for each row, and -1 for a new row.")
    earlier = Tally(points, start, np.zeros((start.max() + 1, points.shape[1])))
    new, means = len(points) - int(earlier.sizes.sum()), merge(earlier.means, earlier.sizes, k)
    kept, frozen = len(means) == len(earlier.means), earlier.totals()
    run = Lloyd(points, means, earlier if kept else None)
    if kept and tolerance and run.is_large:
        moved = np.count_nonzero(run.labels != start) - new
        # Points that move may only show that the earlier run stopped at its tolerance, short of the means.
        if 0 < moved < _CALM_SHARE * len(points):
            if run.suits_grid:
                run.move_to(run.on_grid(frozen))
                if run.pull() <= tolerance:
                    run.settle(rounds)
                    return run
            elif not new and _nudge(run, start, tolerance):
                return run
    run.finish(rounds, tolerance)
    return run


def _nudge(run: Lloyd, wanted: Labels, tolerance: float) -> bool:
    """Look for centroids, within the tolerance of the means, whose nearest points are those of `wanted`.

    This is the relaxation method for linear inequalities (Motzkin and Schoenberg 1954). It is quick in many
    dimensions, where reflecting one point across a boundary hardly disturbs the others.
    """
    limit = run.trace[-1] * (1 + 2 * tolerance)
    for _ in range(_NUDGE_ROUNDS):
        rows = np.flatnonzero(run.labels != wanted)
        if not len(rows) or run.trace[-1] > limit:
            break
        target = run.centroids.copy()
        strays, homes, hosts = run.points[rows], wanted[rows], run.labels[rows]
        from_home, from_host = strays - target[homes], strays - target[hosts]
        home_squares, host_squares = (from_home**2).sum(axis=1), (from_host**2).sum(axis=1)
        gaps = (home_squares - host_squares) / np.maximum(home_squares + host_squares, np.finfo(float).tiny)
        steps = (0.75 * gaps + 0.5 * np.median(gaps))[:, None]
        np.add.at(target, homes, steps * from_home)
        np.add.at(target, hosts, -steps * from_host)
        run.move_to(target)
    return np.array_equal(run.labels, wanted) and run.trace[-1] <= limit
