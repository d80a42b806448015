import numpy as np

from clusterql.engine.streams.state import State
from clusterql.engine.streams.stream import Stream, feeding_order


def stream(points, times=None, scaled=False):
    times = np.arange(len(points)) if times is None else times
    order = feeding_order(times, points)
    return Stream(times[order], points[order], np.full(points.shape[1], scaled))


def fed(algorithm, *batches, **options):
    state = State.before(algorithm, batches[0])
    for batch in batches:
        state = state.fed(batch, **options)
    return state


def blobs(rows, centres, spread=0.3, seed=0):
    """Points in random order, and the centre of each."""
    random = np.random.default_rng(seed)
    centres = np.array(centres, float)
    truth = random.integers(len(centres), size=rows)
    return centres[truth] + spread * random.normal(size=(rows, centres.shape[1])), truth


def same_partition(a, b):
    return len(set(zip(a.tolist(), b.tolist(), strict=True))) == len(set(a.tolist())) == len(set(b.tolist()))
