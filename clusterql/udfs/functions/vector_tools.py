"""Judging, describing and drawing clusters of vectors."""

from clusterql.sql import profile
from clusterql.sql.text import listed
from clusterql.udfs import cluster_profile, pca, silhouette
from clusterql.udfs.arguments import COLUMNS, KEY, PER, Argument, source, whole
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.inputs import labelled

_LABELLED = source(
    "labelled",
    "Rows with a column `cluster`, of any type; or a versioned table, for its latest version "
    "(for each one, where `per` names the period or `version`).",
)
_INHERITED = (
    "For a versioned table or a query over a clustering function, settings that are left out are those it used; "
    "but give them again if it had a text column, or 'cosine' with `scale` or `transform`."
)

declare(
    TableFunction(
        name="silhouette",
        family="Vectors",
        description="How much nearer each row is to its own cluster than to the next, from -1 to 1. A row alone in "
        "its cluster gets 0. Noise (-1) and rows without a cluster or a feature get NULL, as do all if there are fewer "
        "than two clusters. Above 100,000 rows it is an estimate, from a fixed sample of each cluster: 10,000 rows "
        f"shared among them, and at least 100 from each. {_INHERITED}",
        arguments=[_LABELLED, *labelled.ARGUMENTS, PER],
        returns="the input's columns, cluster_silhouette",
        example="FROM silhouette($$FROM kmeans('customers', 3)$$)",
        plan=silhouette.plan,
    )
)

declare(
    TableFunction(
        name="pca",
        family="Vectors",
        description="Each row's place along the n directions in which the features vary most. Each direction points "
        "the way of the feature that weighs most in it. A row with a NULL feature gets NULL, as does a component "
        "beyond the number of dimensions. Input columns named pc1, pc2, ... are not taken for features, and the first "
        f"n are replaced. {_INHERITED}",
        arguments=[
            source("t", "The rows to project."),
            Argument("n", whole(1, 500), "The number of components.", 2),
            *labelled.ARGUMENTS,
            PER,
        ],
        returns="the input's columns, pc1, pc2, ...",
        example="FROM pca('customers', 2)",
        plan=pca.plan,
    )
)

declare(
    TableFunction(
        name="cluster_profile",
        family="Vectors",
        description="What sets each cluster apart: its mean of each column beside that of all rows, in the columns' "
        "own units. `effect` is the difference in standard deviations of all rows, and the largest comes first. "
        "NULL and NaN are passed over, column by column. Noise (-1) is described as a cluster is.",
        arguments=[
            _LABELLED,
            COLUMNS.but(
                help="The columns to describe. Left out, the numeric and boolean ones, other than keys and labels, "
                "or else the vectors. A vector gives a row for each dimension. A text column gives a row for each of "
                "its values, with shares for means."
            ),
            KEY,
            PER,
        ],
        returns=listed(profile.COLUMNS),
        example="FROM cluster_profile($$FROM kmeans('customers', 3)$$)",
        plan=cluster_profile.plan,
    )
)
