"""Follows clusters from version to version. Stable ids and the reported changes both come from here."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.change.overlap import Overlap, overlap, supports
from clusterql.engine.change.places import Places
from clusterql.engine.change.recognition import Likeness, likeness, likenesses
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import Link, Rules, given_heirs, transitions
from clusterql.errors import InputError


@dataclass(frozen=True)
class Comparison:
    old: Snapshot
    new: Snapshot
    places: tuple[Places, Places] | None  # of both, in the old version's units
    table: Overlap
    links: list[Link]
    returns: dict[int, Likeness]  # by new cluster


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
        self.highest_id = max(self.highest_id, int(snapshot.ids.max(initial=-1)))

    def reach(self, version: int) -> None:
        """Say that `version` is the latest. If this group had no rows in it, all of its clusters are retired."""
        if version != self._version:
            self.remember(version, Snapshot.empty())

    def carry(self, new: Snapshot, *, trusted: bool = False) -> Snapshot:
        """`new` with the ids that its clusters inherit, and ids never given before for the rest.

        `trusted` says that its own ids were carried over already. They stand where there is nothing else to go by.
        """
        found = self._by_rules(new)
        ids = self._inherited(found)
        if trusted and not found.places and not found.table.old_common.any():
            ids = np.where((ids < 0) & np.isin(new.ids, self.latest.ids) & ~np.isin(new.ids, ids), new.ids, ids)
        fresh = np.flatnonzero(ids < 0)
        if self.highest_id + len(fresh) >= 2**31:
            raise InputError("the cluster ids have reached the largest INTEGER. Rebuild the history with smaller ones")
        ids[fresh] = self.highest_id + 1 + np.arange(len(fresh))
        return replace(new, ids=ids)

    def compare(self, new: Snapshot, *, stable: bool = False, distant: bool = False) -> Comparison:
        """What changed, in agreement with the ids that `carry` gives or, if `stable`, has given.

        `distant` says that other versions lie between, over which a cluster may have changed beyond recognition.
        """
        found = self._by_rules(new)
        old, links = found.old, found.links
        ids = new.ids if stable else self._inherited(found)
        _, before, after = np.intersect1d(old.ids, ids, return_indices=True)
        heirs = set(zip(before.tolist(), after.tolist(), strict=True))
        survivors = {(link.old, link.new) for link in links if link.change == "survived"}
        if (stable and distant) or not survivors <= heirs <= {(link.old, link.new) for link in links}:
            links = given_heirs(old, new, found.table, dict(sorted(heirs)), self.rules)
        return replace(found, links=links, returns=self._returns(replace(new, ids=ids)))

    def _by_rules(self, new: Snapshot) -> Comparison:
        old = self.latest
        after = old.places and new.places and new.places.recoded(old.places.coding)
        places = (old.places, after) if old.places and after else None
        table = overlap(old, new, places)
        return Comparison(old, new, places, table, transitions(old, new, table, self.rules), {})

    def _inherited(self, found: Comparison) -> Ints:
        """The id of each new cluster, or -1. Claims are granted in the order of their strength."""
        old, new, table = found.old, found.new, found.table
        ids = np.full(len(new), -1, np.int64)
        given = set()

        def grant(id: int, y: int) -> None:
            if ids[y] < 0 and id not in given:
                ids[y] = id
                given.add(id)

        def by_place(link: Link) -> bool:
            return link.new in (table.same_place.get(link.old), table.near_place.get(link.old))

        # A survivor comes first; then the largest contributor to a merge, and the largest part of a split.
        brought: Counter[int] = Counter()
        for link in found.links:
            brought[link.new] += round(link.shared) * (link.change == "merged")
        # A few who join a crowd do not name it.
        links = [
            link
            for link in found.links
            if link.new >= 0 and (link.change != "merged" or supports(brought[link.new], new.sizes[link.new]))
        ]
        links.sort(
            key=lambda k: (k.change != "survived", table.same_place.get(k.old) != k.new, -k.shared, k.old, k.new)
        )
        for link in links:
            close = likeness(link.shared, old.sizes[link.old], new.sizes[link.new]) > self.rules.threshold
            if link.change != "split" and (close or (link.change == "survived" and by_place(link))):
                grant(old.ids[link.old], link.new)
        lost = [] if (ids >= 0).all() else [match for match in self._likenesses(new) if match.matches]
        for match in lost:
            if match.score > self.rules.threshold:
                grant(match.id, match.new)
        for link in links:
            grant(old.ids[link.old], link.new)
        explained = {link.new for link in links}
        for match in lost:
            if match.new not in explained:
                grant(match.id, match.new)
        return ids

    def _likenesses(self, new: Snapshot) -> list[Likeness]:
        return likenesses((snapshot for _, snapshot in self._earlier), self.latest, new, self.rules)

    def _returns(self, new: Snapshot) -> dict[int, Likeness]:
        """The clusters whose ids were retired, each with the appearance that it is most like."""
        returns = {}
        absent = ~np.isin(new.ids, self.latest.ids)
        for _, earlier in reversed(self._earlier):
            _, xs, ys = np.intersect1d(earlier.ids, np.where(absent, new.ids, -1), return_indices=True)
            for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
                returns[y] = Likeness(int(new.ids[y]), int(earlier.sizes[x]), y, 0, 0, 0, False)
        best = reversed(self._likenesses(new)) if returns else ()
        return returns | {match.new: match for match in best if match.new in returns and match.id == new.ids[match.new]}
