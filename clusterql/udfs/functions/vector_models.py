"""Clustering of rows by medoids, fuzzy centroids and mixtures."""

from clusterql.udfs.arguments import (
    ITERATIVE,
    MAX_ITERATIONS,
    POSITIVE,
    RESTARTS,
    SEED,
    TOLERANCE,
    Argument,
    K,
    number,
    one_of,
    whole,
)
from clusterql.udfs.clustering import clustering
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import Adds, Modelled
from clusterql.udfs.models import shown

DISTANCE = {"cluster_distance": Adds("distance")}
MEMBERSHIPS = {
    "cluster_probability": Adds("probability"),
    "cluster_memberships": Adds("memberships", "DOUBLE[]", by_cluster=True),
}
ON_MEMBERSHIPS = (
    " `cluster_memberships` lists the row's share in each cluster, in the order of their ids, and "
    "`cluster_probability` is the largest. A cluster that is no row's first choice is dropped."
)
MIXTURE = ("vectors.gmm_model:Mixture", (shown.WEIGHT, shown.COVARIANCE))
K_MAX = Argument("k_max", whole(1, 2000), "The most clusters to allow.")

clustering(
    "kmedoids",
    kind=Vectors(),
    engine="vectors.kmedoids:kmedoids",
    family="Vectors",
    description="k-medoids: each cluster's centre is one of its rows, and outliers pull less than in k-means. "
    "`cluster_distance` is to that row, in scaled units, so it is 0 for the medoid.",
    arguments=[K, SEED, RESTARTS, MAX_ITERATIONS],
    adds=DISTANCE,
    example="FROM kmedoids('customers', 3)",
    model=Modelled("kmedoids_model", "vectors.centroids:Centroids"),
)

clustering(
    "xmeans",
    kind=Vectors(),
    engine="vectors.xmeans:xmeans",
    family="Vectors",
    description="X-means: k-means that chooses k by BIC. It suits round clusters of like spread, and cuts others "
    "into pieces. `cluster_distance` is to the centroid, in scaled units.",
    arguments=[K_MAX.but(default=100), SEED, MAX_ITERATIONS, TOLERANCE],
    adds=DISTANCE,
    example="FROM xmeans('customers')",
    model=Modelled("xmeans_model", "vectors.centroids:Centroids"),
)

clustering(
    "fuzzy_cmeans",
    kind=Vectors(),
    engine="vectors.fuzzy_cmeans:fuzzy_cmeans",
    family="Vectors",
    description="Fuzzy c-means: k-means in which a row belongs to every cluster by degree." + ON_MEMBERSHIPS,
    arguments=[
        K,
        Argument(
            "m",
            number("a number above 1 and up to 100", lambda value: 1 < value <= 100),
            "The fuzziness. Near 1, memberships are crisp. With many columns use 1.1 to 1.5, or the centres coincide.",
            2,
        ),
        *ITERATIVE,
    ],
    adds=MEMBERSHIPS,
    example="FROM fuzzy_cmeans('customers', 3)",
    model=Modelled("fuzzy_cmeans_model", "vectors.fuzzy_cmeans:FuzzyCentroids"),
)

clustering(
    "gmm",
    kind=Vectors(),
    engine="vectors.gmm:gmm",
    family="Vectors",
    description="A mixture of Gaussians: clusters may differ in size, spread and direction." + ON_MEMBERSHIPS,
    arguments=[
        K,
        Argument(
            "covariance",
            one_of("full", "diagonal", "tied", "spherical"),
            "The clusters' shapes: any ellipsoids, ellipsoids along the axes, one ellipsoid for all, or balls.",
            "full",
        ),
        *ITERATIVE,
    ],
    adds=MEMBERSHIPS,
    example="FROM gmm('customers', 3)",
    model=Modelled("gmm_model", *MIXTURE),
)

clustering(
    "dp_gmm",
    kind=Vectors(),
    engine="vectors.dp_gmm:dp_gmm",
    family="Vectors",
    description="A mixture of Gaussians that finds its own number of clusters, by variational Bayes with a Dirichlet "
    "process prior." + ON_MEMBERSHIPS,
    arguments=[
        K_MAX.but(default=30),
        Argument("concentration", POSITIVE, "How readily the prior admits another cluster.", 1),
        Argument("covariance", one_of("full", "diagonal"), "Whether a cluster's features may be correlated.", "full"),
        SEED,
        MAX_ITERATIONS,
        TOLERANCE,
    ],
    adds=MEMBERSHIPS,
    example="FROM dp_gmm('customers')",
    model=Modelled("dp_gmm_model", *MIXTURE),
)

clustering(
    "convex_clustering",
    kind=Vectors(standardize=False),
    engine="vectors.convex_clustering:convex_clustering",
    family="Vectors",
    description="Exemplar clustering with one optimum: a Gaussian of width `sigma` stands on each row, and the few "
    "that keep a weight are the clusters, at most 1,000." + ON_MEMBERSHIPS,
    arguments=[
        Argument("sigma", POSITIVE, "A cluster's width, in the columns' units. Left out, it is estimated by X-means."),
        SEED,
        MAX_ITERATIONS,
        TOLERANCE,
    ],
    adds=MEMBERSHIPS,
    example="FROM convex_clustering('customers', sigma := 60)",
    model=Modelled("convex_clustering_model", *MIXTURE),
)
