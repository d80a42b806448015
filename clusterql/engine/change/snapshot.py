"""One version of a clustering, in the form in which versions are compared."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Bools, Ints, Labels
from clusterql.engine.change.places import Places
from clusterql.engine.labels import argsort, by_size, positions, relabel
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

if TYPE_CHECKING:
    from clusterql.engine.features import Features


@dataclass(frozen=True)
class Snapshot:
    """Clusters are counted from 0 by size and then by first key, whatever their ids, so ties break the same way
    before and after the ids are carried over."""

    ids: Ints  # of each cluster
    sizes: Ints
    keys: Ints  # sorted; none where rows have no key
    members: Labels  # the cluster of each key, or -1 for noise
    places: Places | None  # none where rows have no features
    terms: Corpus | None = None  # of a model of documents: a row for each cluster

    @classmethod
    def of(cls, labels: Ints, keys: Ints | None = None, features: "Features | None" = None) -> "Snapshot":
        """`labels` and `keys` are by row, and `features.rows` points into them."""
        if keys is None:
            ids, clusters = by_size(labels)
            keys, members = np.empty(0, np.int64), clusters[:0]
        elif (keys[1:] > keys[:-1]).all():
            ids, members = by_size(labels)
            clusters = members
        else:
            order = argsort(keys)
            keys = keys[order]
            if (keys[1:] == keys[:-1]).any():
                raise InputError("a key stands on more than one row of a version. Name all its columns with key :=")
            ids, members = by_size(labels[order])
            clusters = np.empty_like(members)
            clusters[order] = members
        places = None if features is None else Places.of(features, clusters[features.rows], len(ids))
        return cls(ids, np.bincount(clusters + 1, minlength=1)[1:], keys, members, places)

    @classmethod
    def of_terms(cls, ids: Ints, sizes: Ints, terms: Corpus) -> "Snapshot":
        order = np.lexsort((ids, -sizes))
        return replace(cls.empty(), ids=ids[order], sizes=sizes[order], terms=terms.take(order))

    @classmethod
    def empty(cls) -> "Snapshot":
        return cls.of(np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def only(self, kept: Bools) -> "Snapshot":
        """Without noise and the clusters not kept."""
        members = relabel(self.members, np.where(kept, np.cumsum(kept) - 1, -1)).astype(np.int32)
        places = self.places and self.places.only(kept)
        terms = self.terms and self.terms.take(np.flatnonzero(kept))
        placed = members >= 0
        return Snapshot(self.ids[kept], self.sizes[kept], self.keys[placed], members[placed], places, terms)

    def in_common(self, other: "Snapshot") -> tuple[Labels, Labels]:
        """For each key that both hold, its cluster here and its cluster there."""
        if np.array_equal(self.keys, other.keys):
            return self.members, other.members
        there = positions(other.keys, self.keys)
        return self.members[there >= 0], other.members[there[there >= 0]]
