"""The declarations, a file for each family."""

from clusterql.udfs.declaration import FUNCTIONS
from clusterql.udfs.functions import catalog, graphs, scores, series, vectors, versions

__all__ = ["FUNCTIONS", "catalog", "graphs", "scores", "series", "vectors", "versions"]
