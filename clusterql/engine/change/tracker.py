"""Follows clusters from version to version. Stable ids and the reported changes both come from here."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Ints
from clusterql.engine.change.overlap import Overlap, overlap, supports
from clusterql.engine.change.places import Places
from clusterql.engine.change.recognition import Likenesses, likeness, likenesses, returns
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import MERGED, SPLIT, SURVIVED, Links, Rules, Transitions, marked
from clusterql.errors import InputError


@dataclass(frozen=True)
class Comparison:
    old: Snapshot
    new: Snapshot
    places: tuple[Places, Places] | None  # of both, in the old version's units
    table: Overlap
    links: Links
    returns: Likenesses


class Tracker:
    """Holds the latest version of one `per` group, and those before it as far as its memory goes."""

    def __init__(self, rules: Rules, highest_id: int = -1) -> None:
        self.rules = rules
        self.highest_id = highest_id
        self.latest = Snapshot.empty()
        self._version = 0
        self._earlier: list[tuple[int, Snapshot]] = []

    def remember(self, version: int, snapshot: Snapshot) -> None:
        """Take a later version, with its final ids. Of all but the latest, the clusters since lost are enough."""
        earlier = [(self._version, self.latest), *self._earlier]
        self._earlier = [(seen, old) for seen, old in earlier if len(old) and seen >= version - self.rules.memory]
        self._version, self.latest = version, snapshot
        self.highest_id = max(self.highest_id, *snapshot.ids.tolist(), -1)

    def reach(self, version: int) -> None:
        """Say that `version` is the latest. If this group had no rows in it, all of its clusters are retired."""
        if version != self._version:
            self.remember(version, Snapshot.empty())

    def carry(self, new: Snapshot, *, trusted: bool = False) -> Snapshot:
        """`new` with the ids that its clusters inherit, and ids never given before for the rest.

        `trusted` says that its own ids were carried over already. They stand where there is nothing else to go by.
        """
        ids = np.full(len(new), -1)
        if len(self.latest) or self._earlier:
            places, table = self._overlap(new)
            ids = self._inherited(new, table, Transitions(self.latest, new, table, self.rules).links())
            if trusted and not places and not table.old_common.any():
                ids = np.where((ids < 0) & np.isin(new.ids, self.latest.ids) & ~np.isin(new.ids, ids), new.ids, ids)
        fresh = (ids < 0).nonzero()[0]
        if self.highest_id + len(fresh) >= 2**31:
            raise InputError("the cluster ids have reached the largest INTEGER. Rebuild the history with smaller ones")
        ids[fresh] = self.highest_id + 1 + np.arange(len(fresh))
        return new.named(ids)

    def compare(self, new: Snapshot, *, stable: bool = False, distant: bool = False) -> Comparison:
        """What changed, in agreement with the ids that `carry` gives or, if `stable`, has given.

        `distant` says that other versions lie between, over which a cluster may have changed beyond recognition.
        """
        old, (places, table) = self.latest, self._overlap(new)
        transitions = Transitions(old, new, table, self.rules)
        links = transitions.links()
        named = new if stable else new.named(self._inherited(new, table, links))
        heirs = named.find(old.ids)
        kept = (heirs[links.old] == links.new) & (links.new >= 0)
        agree = np.count_nonzero(kept) == np.count_nonzero(heirs >= 0) and kept[links.change == SURVIVED].all()
        if (stable and distant) or not agree:
            links = transitions.given_heirs(heirs)
        return Comparison(old, new, places, table, links, returns(self._recalled(), old, named, self.rules))

    def _recalled(self) -> list[Snapshot]:
        return [snapshot for _, snapshot in self._earlier]

    def _overlap(self, new: Snapshot) -> tuple[tuple[Places, Places] | None, Overlap]:
        old = self.latest
        after = old.places and new.places and new.places.recoded(old.places.coding)
        places = (old.places, after) if old.places and after else None
        return places, overlap(old, new, places)

    def _inherited(self, new: Snapshot, table: Overlap, links: Links) -> Ints:
        """The id of each new cluster, or -1. Claims are granted in the order of their strength."""
        old, ids, given = self.latest, [-1] * len(new), set()

        def grant(claimants: Ints, clusters: Ints, chosen: Bools | slice = slice(None)) -> None:
            for id, y in zip(claimants[chosen].tolist(), clusters[chosen].tolist(), strict=True):
                if ids[y] < 0 and id not in given:
                    ids[y] = id
                    given.add(id)

        change, xs, ys, shared = _claims(links, new, table)
        by_place = (table.same_place[xs] == ys) | (table.near_place[xs] == ys)
        close = likeness(shared, old.sizes[xs], new.sizes[ys]) > self.rules.threshold
        grant(old.ids[xs], ys, (change != SPLIT) & (close | ((change == SURVIVED) & by_place)))
        if len(given) < len(ids):
            lost = likenesses(self._recalled(), old, new, self.rules)
            grant(lost.id, lost.new, lost.matches & (lost.score > self.rules.threshold))
            grant(old.ids[xs], ys)
            grant(lost.id, lost.new, lost.matches & ~marked(len(new), ys)[lost.new])
        return np.array(ids, np.int64)


def _claims(links: Links, new: Snapshot, table: Overlap) -> Links:
    """A survivor comes first; then the largest contributor to a merge, and the largest part of a split."""
    change, xs, ys, shared = links
    valid = ys >= 0
    if len(merged := (change == MERGED).nonzero()[0]):  # a few who join a crowd do not name it
        goals = ys[merged]
        valid[merged] = supports(np.bincount(goals, np.rint(shared[merged]))[goals], new.sizes[goals])
    order = np.lexsort((ys, xs, -shared, table.same_place[xs] != ys, change != SURVIVED))
    order = order[valid[order]]
    return Links(change[order], xs[order], ys[order], shared[order])
