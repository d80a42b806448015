"""The hidden Markov model, TICC, and dynamic time warping."""

from contextlib import redirect_stdout
from functools import partial

import numpy as np

from benchmarks.case import Case, load, measured, store
from benchmarks.cases.groups import each_group

STEPS_AMI = measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (t)")
SERIES_AMI = measured("AMI", "SELECT ami(label, cluster) FROM series JOIN result USING (series_id) WHERE t = 0")


def states(con, steps=200_000, seed=1, k=5):
    """Sticky states in three dimensions, which overlap."""
    random = np.random.default_rng(seed)
    label = np.repeat(random.integers(k, size=steps), random.geometric(0.05, steps))[:steps]
    values = 1.5 * random.normal(size=(k, 3))[label] + random.normal(size=(steps, 3))
    store(con, "series", {"t": np.arange(steps), **dict(zip("xyz", values.T, strict=True)), "label": label})


def hmmlearn(con, covariance, k):
    from hmmlearn.hmm import GaussianHMM

    columns = con.sql("SELECT t, x, y, z FROM series ORDER BY t").fetchnumpy()
    values = np.column_stack([columns[name] for name in "xyz"])
    model = GaussianHMM(k, covariance, n_iter=20, random_state=0, implementation="scaling").fit(values)
    return {"t": columns["t"], "cluster": model.predict(values)}


def hmm(covariance, steps=200_000, k=5, large=False):
    return Case(
        f"hmm_segment, {steps:,} x 3, {k} states, {covariance}",
        partial(states, steps=steps, k=k),
        f"SELECT t, cluster FROM hmm_segment('series', {k}, '{covariance}')",
        {"hmmlearn scaling, 20 rounds": partial(hmmlearn, covariance=covariance[:4], k=k)},
        STEPS_AMI,
        "3x",
        large,
    )


def short_series(con):
    states(con, 30_000)
    con.execute("CREATE TABLE input AS SELECT *, t // 30 AS g_id FROM series")


def hmmlearn_loop(con):
    from hmmlearn.hmm import GaussianHMM

    table, groups = each_group(con, "t, x, y, z")
    model = partial(GaussianHMM, 2, "diag", random_state=0, implementation="scaling")
    groups = [rows[rows[:, 0].argsort()] for rows in groups]
    found = [model().fit(rows[:, 1:]).predict(rows[:, 1:]) for rows in groups]
    return {"t": np.concatenate(groups)[:, 0].astype(table["t"].dtype), "cluster": np.concatenate(found)}


def fast_ticc(con, k):
    """With its default penalties, on standardized columns. The ends that it leaves out take the nearest label."""
    from fast_ticc import ticc_labels

    columns = con.sql("SELECT * EXCLUDE (label) FROM series ORDER BY t").fetchnumpy()
    times, values = columns.pop("t"), np.column_stack(list(columns.values()))
    np.random.seed(0)
    with redirect_stdout(None):
        found = ticc_labels((values - values.mean(axis=0)) / values.std(axis=0), window_size=5, num_clusters=k)
    return {"t": times, "cluster": np.pad(found.point_labels[2:-2], 2, mode="edge")}


def ticc(name, k, large=False):
    return Case(
        f"ticc_segment, {name}, k={k}",
        partial(load, table="series", name=name),
        f"SELECT t, cluster FROM ticc_segment('series', {k})",
        {"fast-ticc": partial(fast_ticc, k=k)},
        STEPS_AMI,
        "5x",
        large,
    )


def hmmlearn_sample(con, steps):
    from hmmlearn.hmm import GaussianHMM

    query = "SELECT initial, transitions, [centroid.x, centroid.y, centroid.z], covariance FROM model ORDER BY cluster"
    model = GaussianHMM(5, "full", random_state=0)
    parts = map(np.array, zip(*con.sql(query).fetchall(), strict=True))
    model.startprob_, model.transmat_, model.means_, model.covars_ = parts
    values, labels = model.sample(steps)
    return {"t": np.arange(steps), **dict(zip("xyz", values.T, strict=True)), "cluster": labels}


def fitted_states(con):
    states(con, 20_000)
    con.execute("CREATE TABLE model AS FROM hmm_model('series', 5)")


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


def aeon_medoids(con, k):
    """aeon's distances and the kmedoids package's FasterPAM."""
    from aeon.distances import dtw_pairwise_distance
    from kmedoids import fasterpam

    ids, values = normalized(con)
    labels = fasterpam(dtw_pairwise_distance(values, n_jobs=-1), k, random_state=0).labels
    return {"series_id": ids, "cluster": labels}


def paired_walks(con):
    walks(con, 4000)
    con.execute("""CREATE TABLE pairs AS
        SELECT list(value ORDER BY t) FILTER (series_id % 2 = 0) AS a,
               list(value ORDER BY t) FILTER (series_id % 2 = 1) AS b FROM series GROUP BY series_id // 2""")


def dtaidistance_paths(con):
    from dtaidistance import dtw

    pairs = con.sql("FROM pairs").fetchnumpy()
    paths = [dtw.warping_path_fast(np.array(a), np.array(b)) for a, b in zip(pairs["a"], pairs["b"], strict=True)]
    return {"path": paths}


CASES = [
    hmm("diagonal"),
    hmm("full"),
    hmm("full", 20_000, k=32),
    Case(
        "hmm_segment, 1,000 groups of 30 steps",
        short_series,
        "SELECT t, cluster FROM hmm_segment('input', 2, 'diagonal', per := 'g_id')",
        {"hmmlearn scaling": hmmlearn_loop},
        measured(
            "mean AMI",
            "SELECT avg(a) FROM (SELECT ami(label, cluster) a FROM input JOIN result USING (t) GROUP BY g_id)",
        ),
        "2x",
    ),
    hmm("diagonal", 2_000_000, large=True),
    Case(
        "hmm_sample, 100,000 x 3",
        fitted_states,
        "FROM hmm_sample('model', 100_000)",
        {"hmmlearn": partial(hmmlearn_sample, steps=100_000)},
        measured("deviation", "SELECT stddev(x) FROM result", 1),
        "2x",
    ),
    ticc("mocap_a", 4),
    ticc("activity_subject1", 6, large=True),  # the peer takes minutes
    pairs(None, "20x"),
    pairs(12, "10x"),
    Case(
        "dtw_pairs, top 5 of 20,000 x 128, band 12",
        partial(walks, count=20_000),
        "FROM dtw_pairs('series', top := 5, band := 12)",
        quality=measured("mean", "SELECT avg(distance) FROM result", 6),
        large=True,
    ),
    Case(
        "dtw_path, 2,000 pairs of 128",
        paired_walks,
        "SELECT dtw_path(a, b) AS path FROM pairs",
        {"dtaidistance": dtaidistance_paths},
        measured("mean length", "SELECT avg(len(path)) FROM result"),
        "2x",
    ),
    Case(
        "dtw_cluster by medoids, 500 x 128 of cbf, k=3",
        lambda con: load(con, "series", "cbf", "series_id < 500"),
        "SELECT series_id, cluster FROM dtw_cluster('series', 3, centre := 'medoid')",
        {"aeon and kmedoids": partial(aeon_medoids, k=3)},
        SERIES_AMI,
        "2x",
    ),
    Case(
        "dtw_cluster, 500 x 128 of cbf, k=3",
        lambda con: load(con, "series", "cbf", "series_id < 500"),
        "SELECT series_id, cluster FROM dtw_cluster('series', 3)",
        {
            "dtaidistance, 3 rounds": partial(dtaidistance_clusters, k=3, rounds=3),
            "aeon, 10 rounds": partial(aeon_clusters, k=3),
            "tslearn": partial(tslearn_clusters, k=3),
        },
        SERIES_AMI,
        "5x",
    ),
]
