"""One version of a clustering, in the form in which versions are compared."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints, Labels
from clusterql.engine.change.places import Places
from clusterql.engine.labels import by_size, dense, positions, relabel
from clusterql.engine.topics.corpus import Corpus
from clusterql.errors import InputError

if TYPE_CHECKING:
    from clusterql.engine.features import Features

_FEW = 1000  # ids, up to which a search costs less than a table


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
    weights: Floats | None = None  # of each key, where keys are a stream's micro-clusters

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
            keys, ranks = dense(keys)
            if len(keys) < len(ranks):
                raise InputError("a key stands on more than one row of a version. Name all its columns with key :=")
            ordered = np.empty_like(labels)
            ordered[ranks] = labels
            ids, members = by_size(ordered)
            clusters = members if features is None else members.take(ranks)
        places = None if features is None else Places.of(features, clusters.take(features.rows), len(ids))
        return cls(ids, np.bincount(clusters + 1, minlength=1)[1:], keys, members, places)

    @classmethod
    def of_terms(cls, ids: Ints, sizes: Ints, terms: Corpus) -> "Snapshot":
        order = np.lexsort((ids, -sizes))
        return replace(cls.empty(), ids=ids[order], sizes=sizes[order], terms=terms.take(order))

    @classmethod
    @cache
    def empty(cls) -> "Snapshot":
        return cls.of(np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def named(self, ids: Ints) -> "Snapshot":
        return Snapshot(ids, self.sizes, self.keys, self.members, self.places, self.terms, self.weights)

    def find(self, ids: Ints) -> Ints:
        """The cluster that has each of these ids, or -1."""
        if not len(self.ids):
            return np.full(len(ids), -1)
        order = self.ids.argsort()
        if len(ids) > _FEW:
            return relabel(positions(self.ids[order], ids), order)
        found = order[self.ids[order[:-1]].searchsorted(ids)]
        return np.where(self.ids[found] == ids, found, -1)

    def only(self, kept: Bools) -> "Snapshot":
        """Without noise and the clusters not kept."""
        members = relabel(self.members, np.where(kept, np.cumsum(kept) - 1, -1)).astype(np.int32)
        places = self.places and self.places.only(kept)
        terms = self.terms and self.terms.take(np.flatnonzero(kept))
        placed = members >= 0
        return Snapshot(self.ids[kept], self.sizes[kept], self.keys[placed], members[placed], places, terms)

    def in_common(self, other: "Snapshot") -> tuple[Labels, Labels]:
        """For each key that both hold, its cluster here and its cluster there."""
        if len(self.keys) == len(other.keys) and (self.keys == other.keys).all():
            return self.members, other.members
        there = positions(other.keys, self.keys)
        both = there >= 0
        return self.members[both], other.members[there[both]]
