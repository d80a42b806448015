"""Labels rows of many groups at once. A batch may have as many groups as rows, and a call for each would take long."""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.coding import Coding
from clusterql.engine.vectors import centroids
from clusterql.engine.vectors.nearest import as_points, squared_distances
from clusterql.udfs.method import Method
from clusterql.udfs.models.state import State


@dataclass(frozen=True)
class Pool:
    """The models of all groups, end to end."""

    like: State  # any one of them, for how rows are read
    codings: Floats  # (3, groups, dimensions): center, scale and least
    centroids: Floats
    ids: Ints
    starts: Ints  # of each group's centroids, by token - 1
    counts: Ints

    @classmethod
    def of(cls, method: Method, states: dict[int, State]) -> "Pool | None":
        """Only of models that choose the nearest centroid, and that read rows alike."""
        predict = method.model_function("predict", {})
        if len(states) < 2 or getattr(predict, "func", None) is not centroids.predict:
            return None
        each = [states[token] for token in sorted(states)]
        if len({(one.coding.names, one.coding.transforms, one.coding.unit) for one in each}) > 1:
            return None
        whole = all(getattr(one.model.centroids, "shape", ()) == (len(one.ids), len(one.coding.names)) for one in each)
        if not whole or max(states) != len(states):  # the kernel checks no bounds
            return None
        counts = np.array([len(one.ids) for one in each])
        centres = np.concatenate([one.model.centroids for one in each])
        # As in `nearest`, a tie goes to the centroid whose coordinates sort first.
        order = np.lexsort([*centres.T[::-1], np.repeat(np.arange(len(each)), counts)])
        codings = np.array([[getattr(one.coding, name) for one in each] for name in ("center", "scale", "least")])
        ids = np.concatenate([one.ids for one in each])
        return cls(each[0], codings, centres[order], ids[order], counts.cumsum() - counts, counts)

    def pays(self, groups: Ints) -> bool:
        """A pass over the batch for each cluster costs less than a call for each group."""
        return bool(np.count_nonzero(np.bincount(groups)) > self.counts[groups - 1].max(initial=1))

    def coding(self, groups: Ints) -> Coding:
        """With a row for each of `groups`."""
        center, scale, least = self.codings.take(groups - 1, axis=1)
        return replace(self.like.coding, center=center, scale=scale, least=least)

    def nearest(self, points: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """Each point's cluster in its own group's model, and the distance to it."""
        points, starts, counts = as_points(points), self.starts[groups - 1], self.counts[groups - 1]
        tried = (starts + np.minimum(np.arange(counts.max())[:, None], counts - 1)).astype(np.int32)
        squares = np.array([squared_distances(points, self.centroids, labels) for labels in tried])
        return self.ids[starts + squares.argmin(axis=0)], np.sqrt(squares.min(axis=0))
