"""Recognizes new clusters as ones that the latest version has lost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from clusterql.engine.change.overlap import Overlap, overlap, supports
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.transitions import Rules
from clusterql.engine.labels import positions, relabel

# A cluster that has shrunk to under this share of itself is a remnant, and what it was before may still come back.
REMNANT = 0.75


@dataclass(frozen=True)
class Likeness:
    """Of a cluster as it once was, and a new one."""

    id: int
    size: int
    new: int
    shared: float  # members
    share: float  # of the earlier cluster
    score: float  # shared over all members of either; and one more for standing in the same place
    matches: bool


def likeness(shared: float, size: int, other_size: int) -> float:
    return shared / max(size + other_size - shared, shared)


def likenesses(earlier: Iterable[Snapshot], latest: Snapshot, new: Snapshot, rules: Rules) -> list[Likeness]:
    """Best first. Each appearance of a lost cluster counts, since its last one often looks little like it."""
    order = np.argsort(latest.ids)
    found: list[Likeness] = []
    for snapshot in earlier:
        now = relabel(positions(latest.ids[order], snapshot.ids), latest.sizes[order])
        if (lost := now < (0 if snapshot.terms else REMNANT) * snapshot.sizes).any():
            found += _compare(snapshot.only(lost), new, rules)
    return sorted(found, key=lambda found: -found.score)


def _compare(lost: Snapshot, new: Snapshot, rules: Rules) -> Iterator[Likeness]:
    # Only some of that version's rows are at hand, so its own scaling is not known. The new version's serves.
    before = lost.places and new.places and lost.places.recoded(new.places.coding)
    table: Overlap = overlap(lost, new, (before, new.places) if before and new.places else None)
    matches = (table.share > rules.threshold) & supports(table.shared, lost.sizes[table.old])
    matches &= supports(table.shared, new.sizes[table.new])
    worth = matches | (lost.ids[table.old] == new.ids[table.new])
    pairs = zip(table.old[worth].tolist(), table.new[worth].tolist(), strict=True)
    for (x, y), match in (
        dict(zip(pairs, matches[worth], strict=True)) | dict.fromkeys(table.same_place.items(), True)
    ).items():
        shared, size = table.shared_by(x, y), int(lost.sizes[x])
        score = (table.same_place.get(x) == y) + likeness(shared, size, new.sizes[y])
        share = shared and shared / table.old_common[x]
        yield Likeness(int(lost.ids[x]), size, y, shared * (not table.by_place), share, score, bool(match))
