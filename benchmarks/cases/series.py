"""The hidden Markov model, and dynamic time warping."""

from functools import partial

import numpy as np

from benchmarks.case import Case, load, measured, store


def states(con, steps=200_000, seed=1):
    """Five sticky states in three dimensions, which overlap."""
    random = np.random.default_rng(seed)
    label = np.repeat(random.integers(5, size=steps), random.geometric(0.05, steps))[:steps]
    values = 1.5 * random.normal(size=(5, 3))[label] + random.normal(size=(steps, 3))
    store(con, "series", {"t": np.arange(steps), **dict(zip("xyz", values.T, strict=True)), "label": label})


def hmmlearn(con, covariance):
    from hmmlearn.hmm import GaussianHMM

    columns = con.sql("SELECT t, x, y, z FROM series ORDER BY t").fetchnumpy()
    values = np.column_stack([columns[name] for name in "xyz"])
    model = GaussianHMM(5, covariance, n_iter=20, random_state=0, implementation="scaling").fit(values)
    return {"t": columns["t"], "cluster": model.predict(values)}


def hmm(covariance, steps=200_000, large=False):
    return Case(
        f"hmm_segment, {steps:,} x 3, 5 states, {covariance}",
        partial(states, steps=steps),
        f"SELECT t, cluster FROM hmm_segment('series', 5, '{covariance}')",
        {"hmmlearn scaling, 20 rounds": partial(hmmlearn, covariance=covariance[:4])},
        measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (t)"),
        "3x",
        large,
    )


def walks(con, count=1000, length=128, seed=1):
    values = np.random.default_rng(seed).normal(size=(count, length)).cumsum(axis=1)
    store(
        con,
        "series",
        {"series_id": np.arange(count).repeat(length), "t": np.tile(np.arange(length), count), "value": values.ravel()},
    )


def normalized(con):
    columns = con.sql("SELECT series_id, value FROM series ORDER BY series_id, t").fetchnumpy()
    ids = np.unique(columns["series_id"])
    values = columns["value"].reshape(len(ids), -1)
    return ids, (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)


def aeon_pairs(con, band):
    from aeon.distances import dtw_pairwise_distance

    ids, values = normalized(con)
    window = None if band is None else (band + 0.5) / values.shape[1]
    a, b = np.triu_indices(len(ids), 1)
    return {
        "a": ids[a],
        "b": ids[b],
        "distance": np.sqrt(dtw_pairwise_distance(values, window=window, n_jobs=-1)[a, b]),
    }


def dtaidistance_pairs(con, band):
    from dtaidistance import dtw

    ids, values = normalized(con)
    distances = dtw.distance_matrix_fast(values, window=band and band + 1, compact=True, use_pruning=False)
    a, b = np.triu_indices(len(ids), 1)
    return {"a": ids[a], "b": ids[b], "distance": np.asarray(distances)}


def pairs(band, target):
    return Case(
        f"dtw_pairs, 1,000 x 128{f', band {band}' if band else ''}",
        walks,
        f"FROM dtw_pairs('series', band := {band or 'NULL'})",
        {"aeon": partial(aeon_pairs, band=band), "dtaidistance": partial(dtaidistance_pairs, band=band)},
        measured("mean", "SELECT avg(distance) FROM result", 6),
        target,
    )


def dtaidistance_clusters(con, k, rounds):
    from dtaidistance.clustering.kmeans import KMeans

    ids, values = normalized(con)
    np.random.seed(0)
    model = KMeans(k, max_it=rounds, dists_options={"use_c": True}, show_progress=False)
    labels = np.empty(len(ids), np.int64)
    for cluster, members in model.fit(values, use_parallel=False)[0].items():
        labels[list(members)] = cluster
    return {"series_id": ids, "cluster": labels}


def tslearn_clusters(con, k):
    from tslearn.clustering import TimeSeriesKMeans

    ids, values = normalized(con)
    return {
        "series_id": ids,
        "cluster": TimeSeriesKMeans(k, metric="dtw", random_state=0).fit_predict(values[..., None]),
    }


def aeon_clusters(con, k):
    from aeon.clustering import TimeSeriesKMeans

    ids, values = normalized(con)
    model = TimeSeriesKMeans(k, distance="dtw", n_init=1, max_iter=10, averaging_method="ba", random_state=0, n_jobs=-1)
    return {"series_id": ids, "cluster": model.fit_predict(values)}


CASES = [
    hmm("diagonal"),
    hmm("full"),
    hmm("diagonal", 2_000_000, large=True),
    pairs(None, "20x"),
    pairs(12, "10x"),
    Case(
        "dtw_cluster, 500 x 128 of cbf, k=3",
        lambda con: load(con, "series", "cbf", "series_id < 500"),
        "SELECT series_id, cluster FROM dtw_cluster('series', 3)",
        {
            "dtaidistance, 3 rounds": partial(dtaidistance_clusters, k=3, rounds=3),
            "aeon, 10 rounds": partial(aeon_clusters, k=3),
            "tslearn": partial(tslearn_clusters, k=3),
        },
        measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (series_id) WHERE t = 0"),
        "5x",
    ),
]
