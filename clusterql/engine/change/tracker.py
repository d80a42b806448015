"""Follows clusters from version to version. Stable ids and the reported changes both come from here."""

from dataclasses import dataclass, replace

import numpy as np

from clusterql.engine.arrays import Ints
from clusterql.engine.change.overlap import Overlap, overlap, supports
from clusterql.engine.change.places import Places
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import Link, Rules, transitions
from clusterql.errors import InputError


@dataclass(frozen=True)
class Return:
    """A retired cluster that a new one matches."""

    id: int
    size: int
    shared: float
    share: float
    likeness: float


@dataclass(frozen=True)
class Comparison:
    old: Snapshot
    new: Snapshot
    places: tuple[Places, Places] | None  # of both, in the old version's units
    table: Overlap
    links: list[Link]
    returns: dict[int, Return]  # by new cluster


class Tracker:
    """Holds the latest version of one `per` group, and the last appearance of each cluster retired before it."""

    def __init__(self, rules: Rules, highest_id: int = -1) -> None:
        self.rules = rules
        self.highest_id = highest_id
        self.latest = Snapshot.empty()
        self._version = 0
        self._retired: list[tuple[int, Snapshot]] = []

    def remember(self, version: int, snapshot: Snapshot) -> None:
        """Take a later version, with its final ids."""
        earlier = [*self._retired, (self._version, self.latest)]
        gone = [(v, old, ~np.isin(old.ids, snapshot.ids)) for v, old in earlier if v >= version - self.rules.memory]
        self._retired = [(v, old.only(kept)) for v, old, kept in gone if kept.any()]
        self._version, self.latest = version, snapshot
        self.highest_id = max(self.highest_id, int(snapshot.ids.max(initial=-1)))

    def reach(self, version: int) -> None:
        """Say that `version` is the latest. If this group had no rows in it, all of its clusters are retired."""
        if version != self._version:
            self.remember(version, Snapshot.empty())

    def carry(self, new: Snapshot) -> Snapshot:
        """`new` with the ids that its clusters inherit, and ids never given before for the rest."""
        comparison = self.compare(new)
        ids = np.full(len(new), -1, np.int64)
        for y, match in comparison.returns.items():
            ids[y] = match.id
        passed_on = set()
        same_place = comparison.table.same_place
        # A survivor comes first; then the largest contributor to a merge, and the largest part of a split.
        for link in sorted(
            comparison.links,
            key=lambda k: (k.change != "survived", same_place.get(k.old) != k.new, -k.shared, k.old, k.new),
        ):
            if link.new >= 0 and link.old not in passed_on and ids[link.new] < 0:
                ids[link.new] = self.latest.ids[link.old]
                passed_on.add(link.old)
        fresh = np.flatnonzero(ids < 0)
        if self.highest_id + len(fresh) >= 2**31:
            raise InputError("the cluster ids have reached the largest INTEGER. Rebuild the history with smaller ones")
        ids[fresh] = self.highest_id + 1 + np.arange(len(fresh))
        return replace(new, ids=ids)

    def compare(self, new: Snapshot, *, stable: bool = False) -> Comparison:
        """`stable` says that the ids of `new` were carried over, so the result must not contradict them."""
        old = self.latest
        after = old.places and new.places and new.places.recoded(old.places.coding)
        places = (old.places, after) if old.places and after else None
        table = overlap(old, new, places)
        links = transitions(old, new, table, table.same_place, self.rules)
        if stable:
            links = self._heed_ids(new, table, links)
        return Comparison(old, new, places, table, links, self._returns(new, links, stable))

    def _heed_ids(self, new: Snapshot, table: Overlap, links: list[Link]) -> list[Link]:
        """Over many versions a cluster may change beyond recognition, a step at a time. Its id still tells."""
        _, before, after = np.intersect1d(self.latest.ids, new.ids, assume_unique=True, return_indices=True)
        linked = {(link.old, link.new) for link in links}
        missed = {x: y for x, y in zip(before.tolist(), after.tolist(), strict=True) if (x, y) not in linked}
        same = {x: y for x, y in table.same_place.items() if self.latest.ids[x] == new.ids[y]}
        if not missed and same == table.same_place:
            return links
        return transitions(self.latest, new, table, same | missed, self.rules)

    def _returns(self, new: Snapshot, links: list[Link], stable: bool) -> dict[int, Return]:
        """New clusters that are retired ones come back: those that nothing leads to, and the parts of a split."""
        open_to: Ints = np.ones(len(new) + 1, np.int8)  # 0: has an heir already; 1: free; 2: a part
        open_to[[link.new for link in links if link.change == "split"]] = 2
        open_to[[link.new for link in links if link.change != "split"]] = 0
        candidates = []
        for _, retired in reversed(self._retired if stable or open_to[:-1].any() else []):
            candidates += _matches(retired, new, open_to, self.rules, stable)
        returns: dict[int, Return] = {}
        used = set()
        for y, match in sorted(candidates, key=lambda candidate: -candidate[1].likeness):
            if y not in returns and match.id not in used:
                returns[y] = match
                used.add(match.id)
        return returns


def _matches(retired: Snapshot, new: Snapshot, open_to: Ints, rules: Rules, stable: bool) -> list[tuple[int, Return]]:
    # Only a few of that version's rows are at hand, so its own scaling is not known. The new version's serves.
    before = retired.places and new.places and retired.places.recoded(new.places.coding)
    table = overlap(retired, new, (before, new.places) if before and new.places else None)
    cells = dict(zip(zip(table.old.tolist(), table.new.tolist(), strict=True), table.shared.tolist(), strict=True))
    if stable:
        _, xs, ys = np.intersect1d(retired.ids, new.ids, assume_unique=True, return_indices=True)
        pairs = list(zip(xs.tolist(), ys.tolist(), strict=True))
    else:
        sizes = new.sizes[table.new]
        match = (table.share > rules.threshold) & supports(table.shared, retired.sizes[table.old])
        # A part has another origin as well, so most of it must be the retired cluster.
        match &= np.where(
            open_to[table.new] == 2, table.shared > rules.threshold * sizes, supports(table.shared, sizes)
        )
        pairs = [*table.same_place.items(), *zip(table.old[match].tolist(), table.new[match].tolist(), strict=True)]
        pairs = [(x, y) for x, y in pairs if open_to[y]]
    found = []
    for x, y in pairs:
        shared, size = cells.get((x, y), 0.0), int(retired.sizes[x])
        likeness = (table.same_place.get(x) == y) + shared / max(size + new.sizes[y] - shared, shared)
        share = shared / table.old_common[x] if shared else 0.0
        found.append((y, Return(int(retired.ids[x]), size, 0 if table.by_place else shared, share, likeness)))
    return found
