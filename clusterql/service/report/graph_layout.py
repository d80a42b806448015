"""Places a few hundred nodes by forces (Fruchterman and Reingold 1991), with each community held together."""

import numpy as np

from clusterql.engine.arrays import Floats, Ints

_ROUNDS = 120
_GOLDEN_ANGLE = 2.39996
_ACROSS = 0.08  # the pull of an edge between communities, beside one within


def place(communities: Ints, edges: Ints) -> Floats:
    """(nodes, 2), from 0 to 1 and widest along x. `communities` count from 0, and `edges` is (edges, 2)."""
    count, sizes = len(communities), np.bincount(communities)
    homes = np.sqrt(np.cumsum(sizes) - sizes[0]) * np.exp(1j * _GOLDEN_ANGLE * np.arange(len(sizes)))
    spots = (homes[communities] + np.random.default_rng(0).normal(size=(count, 2)) @ [1, 1j]).astype(np.complex64)
    one, other = edges.T
    degrees = np.bincount(edges.ravel(), minlength=count)
    # An edge of a hub pulls less, or a dense community would shrink to a dot.
    pulls = np.where(communities[one] == communities[other], 1, _ACROSS) / np.sqrt(degrees[one] * degrees[other])
    for stride in np.geomspace(0.3 * np.sqrt(count), 0.02, _ROUNDS):
        across, up = (part[:, None] - part for part in (spots.real, spots.imag))
        push = 1 / (across * across + up * up + np.float32(0.01))
        force = np.einsum("ij,ij->i", across, push) + 1j * np.einsum("ij,ij->i", up, push)
        pull = 6 * pulls * (spots[other] - spots[one])
        force += _sums(one, pull, count) - _sums(other, pull, count)
        centres = _sums(communities, spots, len(sizes)) / sizes
        force += 1.2 * (centres[communities] - spots) - 0.4 * spots.real - 0.75j * spots.imag
        spots += (force * np.minimum(0.15, stride / (np.abs(force) + 1e-9))).astype(np.complex64)
    points = np.column_stack([spots.real, spots.imag]).astype(np.float64)
    spans = np.ptp(points, axis=0)
    return np.round(0.5 + (points - points.min(axis=0) - spans / 2) / np.maximum(spans, max(spans.max() / 3, 1e-9)), 4)


def _sums(slots: Ints, values: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(slots, values.real, count) + 1j * np.bincount(slots, values.imag, count)
