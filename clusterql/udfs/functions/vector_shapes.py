"""Clustering of rows by density and by hierarchy."""

from clusterql.sql.text import listed
from clusterql.udfs import dendrogram
from clusterql.udfs.arguments import NOT_NEGATIVE, PER, POSITIVE, Argument, K, one_of, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import Modelled

_UNITS = "It is in the columns' units. Under metric := 'cosine' it is a chord: sqrt(2 - 2 * cosine similarity)."
MIN_POINTS = Argument("min_points", whole(1), "How many rows within `eps`, itself included, make a row dense.", 5)
LINKAGE = Argument(
    "linkage",
    one_of("ward", "single", "complete", "average"),
    "The distance of two clusters: by the sum of squares that merging them adds, or that of their nearest, farthest or "
    "average pair. 'complete' and 'average' take at most 100,000 distinct rows.",
    "ward",
)

clustering(
    "dbscan",
    kind=Vectors(standardize=False),
    engine="vectors.dbscan:dbscan",
    family="Vectors",
    description="DBSCAN: clusters of any shape, as chains of dense rows. A row that is not dense joins the nearest "
    "dense row within `eps`, or else is noise, -1. Columns are not standardized unless `scale := true`.",
    arguments=[
        Argument("eps", POSITIVE, f"The radius of a row's neighbourhood. {_UNITS} Left out, it is estimated."),
        MIN_POINTS,
    ],
    example="FROM dbscan('customers', 40)",
)

clustering(
    "hdbscan",
    kind=Vectors(),
    engine="vectors.hdbscan:hdbscan",
    family="Vectors",
    description="HDBSCAN: clusters of any shape and of unlike density, with no radius to choose. Rows in no cluster "
    "are noise, -1, and so are all rows where they do not part into two clusters or more.",
    arguments=[
        Argument(
            "min_cluster_size",
            whole(2),
            "The fewest rows in a cluster. Left out, half the square root of the number of rows, and at least 5.",
        ),
        MIN_POINTS.but(
            help="How many nearest rows, itself included, measure a row's density. More give more noise. Left out, "
            "it is `min_cluster_size`, or 5 where that is left out too.",
            default=None,
        ),
    ],
    example="FROM hdbscan('customers', 10)",
)

clustering(
    "mean_shift",
    kind=Vectors(standardize=False),
    engine="vectors.mean_shift:mean_shift",
    family="Vectors",
    description="Mean shift: a cluster for each peak of density, and each row in that of its nearest peak. Columns "
    "are not standardized unless `scale := true`.",
    arguments=[
        Argument("bandwidth", POSITIVE, f"The radius of the window that climbs. {_UNITS} Left out, it is estimated.")
    ],
    example="FROM mean_shift('customers', 100)",
    model=Modelled("mean_shift_model", "vectors.centroids:Centroids"),
)

clustering(
    "agglomerative",
    kind=Vectors(),
    engine="vectors.agglomerative:agglomerative",
    family="Vectors",
    description="Hierarchical clustering: merges the two nearest clusters until `k` are left, or until they are more "
    "than `distance` apart. With neither, it stops before the steepest rise in distance.",
    arguments=[
        K.but(required=False),
        LINKAGE,
        Argument("distance", NOT_NEGATIVE, f"In place of `k`, the greatest distance at which to merge. {_UNITS}"),
    ],
    example="FROM agglomerative('customers', 3)",
)

declare(
    TableFunction(
        name="dendrogram",
        family="Vectors",
        description="The merges of `agglomerative`, nearest first. As in SciPy, n rows are the nodes 0 to n - 1, here "
        "in the order of their keys, and step 1 makes node n. `left_key` and `right_key` name a side that is one row, "
        "by its features where there is no key. Rows with a NULL feature are left out. `distance` is in scaled units: "
        "use `scale := false` to choose a `distance` for `agglomerative`.",
        arguments=[Vectors.source, LINKAGE, *Vectors.arguments, PER],
        returns=listed(dendrogram.COLUMNS),
        example="FROM dendrogram('customers')",
        plan=dendrogram.plan,
    )
)
