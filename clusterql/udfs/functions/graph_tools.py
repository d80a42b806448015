"""Making graphs, and scoring their clusters one by one."""

from typing import Any

from clusterql.sql.text import listed
from clusterql.udfs import knn_graph, sbm
from clusterql.udfs.arguments import FLAG, PER, SEED, Argument, Domain, source, whole
from clusterql.udfs.declaration import TableFunction, declare
from clusterql.udfs.graph_scores import graph_score


def _is_matrix(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(row, list) and all(type(entry) in (int, float) for entry in row) for row in value
    )


_SIZES = Domain(
    "a list of whole numbers, 0 or more, such as [50, 80]",
    lambda value: isinstance(value, list) and bool(value) and all(map(whole(0).admits, value)),
    lambda value: [int(size) for size in value],
)
_MATRIX = Domain("a list of lists of numbers, such as [[0.3, 0.01], [0.01, 0.2]]", _is_matrix)

graph_score(
    "conductance",
    engine="metrics.conductance:conductance",
    description="For each cluster, the weight that leaves it over the smaller of its volume and the rest's: "
    "0 for one that is cut off, and NULL where either has no volume.",
    example="FROM conductance('edges', $$FROM leiden('edges')$$)",
    each=True,
)

declare(
    TableFunction(
        name="sbm",
        family="Graphs",
        description="A random graph from the stochastic block model, of up to 50 million edges. "
        "Nodes and blocks count from 0, and each edge comes once, with source < target.",
        arguments=[
            Argument("sizes", _SIZES, "The number of nodes in each block.", required=True),
            Argument(
                "probabilities",
                _MATRIX,
                "A symmetric matrix: the chance of an edge between two nodes, by their blocks.",
                required=True,
            ),
            SEED.but(help="The same arguments and seed give the same graph."),
        ],
        returns=listed(sbm.COLUMNS),
        example="FROM sbm([30, 50], [[0.4, 0.02], [0.02, 0.3]])",
        plan=sbm.plan,
    )
)

declare(
    TableFunction(
        name="knn_graph",
        family="Graphs",
        description="Ties each row to its k nearest, so that graph methods work on vectors. Nodes are the rows' keys, "
        "each edge comes once, and a closer pair weighs more. A row with a NULL feature has no edge.",
        arguments=[
            source("vectors", "The rows to connect. They need a key."),
            Argument("k", whole(1, 1000), "The neighbours of each row. Equal rows count as one.", 10),
            *knn_graph.VECTORS.arguments,
            Argument(
                "exact",
                FLAG,
                "Whether to find the true neighbours of a large input of over 6 features too, in quadratic time.",
                False,
            ),
            SEED,
            PER,
        ],
        returns="source, target, weight",
        example="FROM knn_graph('customers', 10)",
        plan=knn_graph.plan,
    )
)
