"""Hartigan's single moves (Hartigan 1975, "Clustering Algorithms").

A point moves whenever that lowers the objective once both means have followed it. This leaves many of the local
optima in which Lloyd's iteration stops on small inputs.
"""

from clusterql.engine.arrays import Floats, Labels
from clusterql.engine.jit import lean_kernel
from clusterql.engine.vectors.lloyd import Lloyd
from clusterql.engine.vectors.nearest import squared_distance

_SWEEPS = 20


def polish(run: Lloyd) -> None:
    """Improve a small run in place. All sweeps are one kernel call."""
    means = run.tally.means.copy()
    if _sweep(run.points, run.labels.copy(), means, run.tally.sizes.copy()):
        run.move_to(means)


@lean_kernel
def _sweep(points: Floats, labels: Labels, means: Floats, sizes: Floats) -> int:
    moves = 0
    for _ in range(_SWEEPS):
        before = moves
        for row in range(len(points)):
            home = best = int(labels[row])
            if sizes[home] < 2:
                continue
            least = squared_distance(points, row, means, home) * sizes[home] / (sizes[home] - 1) * (1 - 1e-9)
            for cluster in range(len(means)):
                cost = squared_distance(points, row, means, cluster) * sizes[cluster]
                if cost < least * (sizes[cluster] + 1) and cluster != home:
                    best, least = cluster, cost / (sizes[cluster] + 1)
            if best != home:
                sizes[home] -= 1
                sizes[best] += 1
                for column in range(points.shape[1]):
                    means[home, column] -= (points[row, column] - means[home, column]) / sizes[home]
                    means[best, column] += (points[row, column] - means[best, column]) / sizes[best]
                labels[row] = best
                moves += 1
        if moves == before:
            break
    return moves
