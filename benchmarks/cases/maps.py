"""Self-organizing maps."""

from functools import partial

import numpy as np

from benchmarks.case import Case, load
from benchmarks.cases.vectors import matrix, points

SIDE = 20


def letters(con):
    load(con, "points", "letters")
    con.execute("ALTER TABLE points DROP COLUMN label")


def minisom(con, sigma):
    """One pass over the rows from the principal plane, and then each row's unit."""
    from minisom import MiniSom
    from sklearn.metrics import pairwise_distances_argmin

    values = matrix(con)[1].astype(np.float64)
    mean = values.mean(axis=0)
    peer = MiniSom(SIDE, SIDE, values.shape[1], sigma=sigma, random_seed=0)
    peer.pca_weights_init(values - mean)
    peer.train(values - mean, len(values), random_order=True)
    units = peer.get_weights().reshape(SIDE**2, -1) + mean
    x, y = np.divmod(np.arange(SIDE**2), SIDE)
    sizes = np.bincount(pairwise_distances_argmin(values, units), minlength=SIDE**2)
    return {"x": x, "y": y, "size": sizes} | {f"column {index}": column for index, column in enumerate(units.T)}


def errors(con):
    """The mean distance to the nearest unit, and the share of rows whose two nearest do not touch."""
    from sklearn.neighbors import NearestNeighbors

    x, y, _, *units = con.sql("FROM result").fetchnumpy().values()
    distances, nearest = NearestNeighbors(n_neighbors=2).fit(np.column_stack(units)).kneighbors(matrix(con)[1])
    apart = np.maximum(np.ptp(x[nearest], axis=1), np.ptp(y[nearest], axis=1)) > 1
    return f"quantization error {distances[:, 0].mean():.3f}, topographic error {apart.mean():.3f}"


def som(name, prepare, radius, sigma):
    """Each tool trades one error for the other by its radius, so they are paired at like smoothness."""
    ours = f"SELECT x, y, size, centroid.* FROM som_model('points', {SIDE}, {SIDE}, {radius}, scale := false)"
    peers = {f"MiniSom, sigma {sigma}": partial(minisom, sigma=sigma)}
    return Case(f"som, {name}, {SIDE} x {SIDE}, radius {radius}", prepare, ours, peers, errors, "2x")


CASES = [
    som("letters", letters, 0.7, 2),
    som("letters", letters, 1, 3),
    som("100k x 16", partial(points, rows=100_000, dimensions=16, centres=64), 0.7, 2),
]
