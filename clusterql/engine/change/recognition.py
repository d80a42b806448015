"""Recognizes new clusters as ones that the latest version has lost."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.change.overlap import overlap, supports
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import Rules, marked
from clusterql.engine.labels import relabel

# A cluster that has shrunk to under this share of itself is a remnant, and what it was before may still come back.
REMNANT = 0.75


class Likenesses(NamedTuple):
    """Of clusters as they once were, and new ones."""

    id: Ints
    size: Ints
    new: Ints
    shared: Floats  # members
    share: Floats  # of the earlier cluster
    score: Floats  # shared over all members of either; and one more for standing in the same place
    matches: Bools

    def take(self, rows: Ints | Bools) -> "Likenesses":
        return Likenesses._make(column[rows] for column in self)


NONE = Likenesses(*(np.empty(0, type) for type in "qqqddd?"))


def likeness(shared: Floats, sizes: Ints, other_sizes: Ints) -> Floats:
    return shared / np.maximum(sizes + other_sizes - shared, shared)


def likenesses(earlier: Iterable[Snapshot], latest: Snapshot, new: Snapshot, rules: Rules) -> Likenesses:
    """Best first. Each appearance of a lost cluster counts, since its last one often looks little like it."""
    parts = []
    for snapshot in earlier:
        now = relabel(latest.find(snapshot.ids), latest.sizes)
        if (lost := now < (0 if snapshot.terms else REMNANT) * snapshot.sizes).any():
            parts.append(_compare(snapshot.only(lost), new, rules))
    if not parts:
        return NONE
    found = Likenesses(*map(np.concatenate, zip(*parts, strict=True)))
    return found.take(np.argsort(-found.score, kind="stable"))


def _compare(lost: Snapshot, new: Snapshot, rules: Rules) -> Likenesses:
    # Only some of that version's rows are at hand, so its own scaling is not known. The new version's serves.
    before = lost.places and new.places and lost.places.recoded(new.places.coding)
    table = overlap(lost, new, (before, new.places) if before and new.places else None)
    matches = (table.share > rules.threshold) & supports(table.shared, lost.sizes[table.old])
    matches &= supports(table.shared, new.sizes[table.new])
    worth = matches | (lost.ids[table.old] == new.ids[table.new])
    xs, ys, same = table.old[worth], table.new[worth], table.same_place
    by_place_alone = ((same >= 0) & ~marked(len(lost), xs[same[xs] == ys])[:-1]).nonzero()[0]
    xs, ys = np.append(xs, by_place_alone), np.append(ys, same[by_place_alone])
    shared, sizes, in_place = table.shared_by(xs, ys), lost.sizes[xs], same[xs] == ys
    score = in_place + likeness(shared, sizes, new.sizes[ys])
    matches = in_place | np.append(matches[worth], by_place_alone >= 0)
    return Likenesses(lost.ids[xs], sizes, ys, table.members(shared), table.share_of(xs, shared), score, matches)


def returns(earlier: list[Snapshot], latest: Snapshot, new: Snapshot, rules: Rules) -> Likenesses:
    """The clusters whose ids were retired, each with the appearance that it is most like. `earlier` runs backward."""
    if not earlier or not len(absent := (latest.find(new.ids) < 0).nonzero()[0]):
        return NONE
    sizes = np.full(len(absent), -1)
    for snapshot in earlier:
        sizes = np.where(sizes < 0, relabel(snapshot.find(new.ids[absent]), snapshot.sizes), sizes)
    if not len(ys := absent[sizes >= 0]):
        return NONE
    alike, zeros = likenesses(earlier, latest, new, rules), np.zeros(len(ys))
    alike = alike.take(marked(len(new), ys)[alike.new] & (alike.id == new.ids[alike.new]))
    unlike = Likenesses(new.ids[ys], sizes[sizes >= 0], ys, zeros, zeros, zeros, zeros > 0)
    found = Likenesses._make(map(np.append, alike, unlike))
    return found.take(np.unique(found.new, return_index=True)[1])
