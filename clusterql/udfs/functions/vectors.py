"""Clustering of rows by their features."""

from clusterql.udfs.arguments import ITERATIVE, K
from clusterql.udfs.clustering import clustering
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import Adds, Modelled

clustering(
    "kmeans",
    kind=Vectors(),
    engine="vectors.kmeans:kmeans",
    family="Vectors",
    description="k-means: round clusters of like size. `cluster_distance` is to the centroid, in scaled units.",
    arguments=[K, *ITERATIVE],
    adds={"cluster_distance": Adds("distance")},
    example="FROM kmeans('customers', 3)",
    model=Modelled("kmeans_model", "vectors.centroids:Centroids"),
)
