"""The labels that a warm start begins from."""

from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Ints, Labels
from clusterql.engine.change.overlap import supports
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.labels import dense, positions, relabel

if TYPE_CHECKING:
    from clusterql.engine.features import Features


def start_from(earlier: Snapshot, keys: Ints | None, features: "Features | None") -> Labels | None:
    """Each item's earlier cluster, from 0 without gaps, or -1. None if there is nothing to start from.

    Where hardly any keys carry over, items go to the earlier cluster in whose region they lie.
    """
    found = np.empty(0, np.int64) if keys is None else positions(earlier.keys, keys)
    start = relabel(found, earlier.members)
    if earlier.places and features and not supports((found >= 0).sum(), min(len(earlier.keys), len(found))):
        places = earlier.places.recoded(features.coding)
        start = places.assign(features.points) if places else start
    if start.max(initial=-1) < 0:
        return None
    labels, codes = dense(start)
    return codes - np.int32(labels[0] < 0)
