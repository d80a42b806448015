"""Medoids, fuzzy centroids and mixtures."""

from functools import partial

import numpy as np

from benchmarks.case import Case, load, measured, store
from benchmarks.cases.groups import each_group
from benchmarks.cases.vectors import embeddings, matrix, points


def labels(con):
    return con.sql("SELECT cluster FROM result ORDER BY id").fetchnumpy()["cluster"]


def members(con):
    values, found = matrix(con)[1], labels(con)
    return [values[found == cluster] for cluster in np.unique(found)]


def memberships(con):
    table = con.sql("SELECT cluster_memberships FROM result ORDER BY id").to_arrow_table()
    return table[0].combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def soft(ids, shares):
    import pyarrow as pa

    lists = pa.FixedSizeListArray.from_arrays(shares.ravel(), shares.shape[1])
    return {"id": ids, "cluster": shares.argmax(axis=1), "cluster_memberships": lists}


def log_likelihood(con):
    """Per row, of the Gaussians that the memberships give."""
    from scipy.special import logsumexp
    from scipy.stats import multivariate_normal

    values = matrix(con)[1]
    logs = [
        np.log(share.mean())
        + multivariate_normal(np.average(values, 0, share), np.cov(values.T, aweights=share, ddof=0)).logpdf(values)
        for share in memberships(con).T
        if share.sum() > 2 * values.shape[1]
    ]
    return f"log-likelihood {logsumexp(logs, axis=0).mean():.5f}, {len(np.unique(labels(con)))} clusters"


def medoid_loss(con):
    """With each cluster's medoid sought among the 2,000 members nearest to its mean."""
    from scipy.spatial.distance import cdist

    def loss(rows):
        central = rows[np.argsort(((rows - rows.mean(axis=0)) ** 2).sum(axis=1))[:2000]]
        return sum(cdist(central, part).sum(axis=1) for part in np.array_split(rows, 1 + len(rows) // 2000)).min()

    return f"loss {sum(map(loss, members(con))):,.1f}"


def fuzzy_objective(con):
    values, weights = matrix(con)[1], memberships(con).T ** 2
    total = sum(weight @ ((values - np.average(values, 0, weight)) ** 2).sum(axis=1) for weight in weights)
    return f"objective {total:,.1f}"


def agreement(con):
    from sklearn.metrics import adjusted_mutual_info_score

    truth, found = con.sql("SELECT label FROM labelled ORDER BY id").fetchnumpy()["label"], labels(con)
    return f"AMI {adjusted_mutual_info_score(truth, found):.3f}, {len(np.unique(found))} clusters"


def public(con, name):
    load(con, "labelled", name)
    con.execute("CREATE TABLE points AS SELECT id, CAST(x AS DOUBLE) AS x, CAST(y AS DOUBLE) AS y FROM labelled")


def gaussian_mixture(con, k):
    from sklearn.mixture import GaussianMixture

    ids, values = matrix(con)
    return soft(ids, GaussianMixture(k, random_state=0).fit(values).predict_proba(values))


def small_groups(con):
    """Two clusters in each."""
    random = np.random.default_rng(1)
    label, group = random.integers(2, size=40_000), np.arange(40_000) // 20
    values = 1.5 * random.normal(size=(2000, 2, 8))[group, label] + random.normal(size=(40_000, 8))
    columns = {f"x{index}": column for index, column in enumerate(values.T)}
    store(con, "input", {"id": np.arange(40_000), "g_id": group, "label": label} | columns)


def mixture_loop(con):
    from sklearn.mixture import GaussianMixture

    table, groups = each_group(con, "id, COLUMNS('x\\d')")
    found = [GaussianMixture(2, random_state=0).fit_predict(rows[:, 1:]) for rows in groups]
    return {"id": table["id"], "cluster": np.concatenate(found)}


def bayesian_mixture(con, k_max):
    from sklearn.mixture import BayesianGaussianMixture

    ids, values = matrix(con)
    return soft(ids, BayesianGaussianMixture(n_components=k_max, random_state=0).fit(values).predict_proba(values))


def faster_pam(con, k):
    import kmedoids
    from sklearn.metrics import euclidean_distances

    ids, values = matrix(con)
    distances = euclidean_distances(values.astype(np.float32))
    return {"id": ids, "cluster": kmedoids.fasterpam(distances, k, random_state=0).labels}


def scikit_fuzzy(con, k):
    from skfuzzy.cluster import cmeans

    ids, values = matrix(con)
    return soft(ids, cmeans(values.T, k, 2, error=0.005, maxiter=1000, seed=0)[1].T)


def pyclustering(con, k_max):
    import warnings

    from pyclustering.cluster.xmeans import xmeans

    np.warnings = warnings  # it still uses this alias, which NumPy has removed
    ids, values = matrix(con)
    found = np.empty(len(ids), np.int32)
    for cluster, rows in enumerate(xmeans(values, kmax=k_max, random_state=0).process().get_clusters()):
        found[rows] = cluster
    return {"id": ids, "cluster": found}


def exemplar_em(con, sigma):
    """No library has this method, so the peer is 100 rounds of the paper's iteration in NumPy."""
    from scipy.spatial.distance import cdist

    ids, values = matrix(con)
    kernel, weights = np.exp(cdist(values, values, "sqeuclidean") / (-2 * sigma**2)), np.ones(len(ids))
    for _ in range(100):
        weights *= (1 / (kernel @ weights)) @ kernel / len(ids)
    return {"id": ids, "cluster": (kernel * weights).argmax(axis=1)}


def query(name, settings, more=""):
    return f"SELECT id, cluster{more} FROM {name}('points', {settings}, scale := false)"


def blobs(rows, dimensions, centres):
    return partial(points, rows=rows, dimensions=dimensions, centres=centres)


SHARES = ", cluster_memberships"


def mixture(name, prepare, k, target):
    peers = {"scikit-learn": partial(gaussian_mixture, k=k)}
    return Case(f"gmm, {name}, full covariance, k={k}", prepare, query("gmm", k, SHARES), peers, log_likelihood, target)


CASES = [
    mixture("200k x 8", blobs(200_000, 8, 8), 8, "3x"),
    mixture("5k x 384", partial(embeddings, rows=5000, dimensions=384, centres=4), 4, "2x"),
    mixture("10k x 8", blobs(10_000, 8, 100), 100, "2x"),
    Case(
        "gmm, 2,000 groups of 20 rows",
        small_groups,
        "SELECT id, cluster FROM gmm('input', 2, per := 'g_id', scale := false)",
        {"scikit-learn": mixture_loop},
        measured(
            "mean AMI",
            "SELECT avg(a) FROM (SELECT ami(label, cluster) a FROM input JOIN result USING (id) GROUP BY g_id)",
        ),
        "2x",
    ),
    Case(
        "dp_gmm, 20k x 8, k_max=20",
        blobs(20_000, 8, 8),
        query("dp_gmm", "k_max := 20", SHARES),
        {"scikit-learn": partial(bayesian_mixture, k_max=20)},
        log_likelihood,
        "2x",
    ),
    Case(
        "kmedoids, 10k x 16, k=10",
        blobs(10_000, 16, 10),
        query("kmedoids", "10"),
        {"kmedoids, FasterPAM": partial(faster_pam, k=10)},
        medoid_loss,
        "2x",
    ),
    Case(
        "fuzzy_cmeans, 100k x 8, k=8",
        blobs(100_000, 8, 8),
        query("fuzzy_cmeans", "8", SHARES),
        {"scikit-fuzzy": partial(scikit_fuzzy, k=8)},
        fuzzy_objective,
        "2x",
    ),
    Case(
        "xmeans, a3",
        partial(public, name="a3"),
        query("xmeans", "k_max := 100"),
        {"pyclustering": partial(pyclustering, k_max=100)},
        agreement,
        "2x",
    ),
    Case(
        "convex_clustering, s1",
        partial(public, name="s1"),
        query("convex_clustering", "sigma := 50000"),
        {"NumPy, 100 rounds": partial(exemplar_em, sigma=50_000)},
        agreement,
        "2x",
    ),
    Case("kmedoids, 1M x 16, k=10", blobs(1_000_000, 16, 10), query("kmedoids", "10"), {}, medoid_loss, large=True),
]
