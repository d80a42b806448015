"""Communities in graphs, and their scores."""

from clusterql.udfs.arguments import FLAG, NOT_NEGATIVE, SEED, Argument
from clusterql.udfs.clustering import clustering
from clusterql.udfs.graph_scores import graph_score
from clusterql.udfs.inputs.graph import DIRECTED, Edges
from clusterql.udfs.method import Adds

RESOLUTION = Argument("resolution", NOT_NEGATIVE, "A higher one gives more and smaller communities.", 1)
LEVELS = Argument("levels", FLAG, "Adds `cluster_levels`: the node's community at each level, finest first.", False)
HIERARCHY = {"cluster_levels": Adds("levels", "INTEGER[]", nested=True, on_request=LEVELS)}

clustering(
    "louvain",
    kind=Edges(),
    engine="graph.louvain:louvain",
    family="Graphs",
    description="Communities of high modularity, by the Louvain method.",
    arguments=[RESOLUTION, SEED, DIRECTED, LEVELS],
    adds=HIERARCHY,
    batched=lambda options: not options["levels"],
    example="FROM louvain('edges')",
)

clustering(
    "leiden",
    kind=Edges(),
    engine="graph.leiden:leiden",
    family="Graphs",
    description="Communities of high modularity, by the Leiden method. Each is connected.",
    arguments=[RESOLUTION, SEED, DIRECTED, LEVELS],
    adds=HIERARCHY,
    batched=lambda options: not options["levels"],
    example="FROM leiden('edges', resolution := 1.5)",
)

graph_score(
    "modularity",
    engine="metrics.modularity:modularity",
    description="The modularity of a labelling, or NULL for a graph without weight.",
    arguments=[RESOLUTION, DIRECTED],
    example="FROM modularity('edges', $$FROM leiden('edges')$$)",
)
