"""Clustering of graphs by greedy merging, by the spectrum and by shared neighbours."""

from clusterql.udfs.arguments import FRACTION, SEED, Argument, K, whole
from clusterql.udfs.clustering import clustering
from clusterql.udfs.inputs.graph import Edges
from clusterql.udfs.method import Adds

clustering(
    "greedy_modularity",
    kind=Edges(),
    engine="graph.greedy_modularity:greedy_modularity",
    family="Graphs",
    description="Communities by Clauset, Newman and Moore's greedy merging. `leiden` is faster and finds better ones.",
    arguments=[
        K.but(
            required=False,
            help="The number of communities. Left out, merging stops at the highest modularity. Only linked "
            "communities merge, so a graph with more than k components gives one community for each.",
        )
    ],
    batched=lambda options: options["k"] is None,
    example="FROM greedy_modularity('edges')",
)

clustering(
    "spectral",
    kind=Edges(),
    engine="graph.spectral:spectral",
    family="Graphs",
    description="Clusters with a low normalized cut, by k-means on the graph's eigenvectors. Isolated nodes and tiny "
    "components are noise, unless the graph has exactly k components or the rest has no good cut left.",
    arguments=[
        K.but(
            required=False,
            help="The number of clusters. Left out, the eigengap picks up to 26, or one for each component if there "
            "are more. Of more than k sizeable components, the smallest share one cluster.",
        ),
        SEED,
    ],
    example="FROM spectral('edges', 3)",
)

clustering(
    "scan",
    kind=Edges(),
    engine="graph.scan:scan",
    family="Graphs",
    description="SCAN: clusters of nodes that share neighbours, whatever the edges weigh. `cluster_role` is core, "
    "border, hub or outlier; the last two are in cluster -1. A border joins its most similar core, the first on a tie.",
    arguments=[
        Argument(
            "eps",
            FRACTION,
            "The least similarity of two neighbours: the overlap of their neighbourhoods, themselves included, over "
            "the geometric mean of the sizes.",
            0.5,
        ),
        Argument("mu", whole(1), "The similar nodes that make a node a core, itself included.", 3),
    ],
    adds={"cluster_role": Adds("role", "VARCHAR")},
    batched=lambda options: True,
    example="FROM scan('edges', eps := 0.5, mu := 3)",
)
