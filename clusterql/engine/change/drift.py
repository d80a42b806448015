"""Finds the episodes of drift in a history, and names their kinds as Ramirez-Gallego et al. (2017) do.

The versions trace a path. An episode is the way from one rest of that path to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.change.drift_members import ByMembers
from clusterql.engine.change.drift_places import ByPlace
from clusterql.engine.change.drift_trail import RETURNED, SIGNIFICANT, Trail, crossing, rests, stretches
from clusterql.engine.change.places import Places, as_copies
from clusterql.engine.change.snapshot import Snapshot
from clusterql.errors import InputError

MOST_VERSIONS = 3000  # every two are compared
_SLIGHT = 0.2  # of the largest change in the history
_SURE = 6  # times the usual evidence
_LEAP_SHARE, _LEAP_STEPS = 0.5, 6  # a leap is this share of its passage, and this many times any other step
_WEIGHED_ROWS = 2000  # that stand for a stream's state
_PIECES = 16
_FEWEST_ROWS = 5  # a version with fewer says too little, and is passed over


@dataclass(frozen=True)
class Episode:
    start: int  # positions in the history: the last version of the old structure, and the first of the new
    end: int
    kind: str
    magnitude: float


@dataclass(frozen=True)
class _Passage:
    before: range  # the versions that show the old structure
    after: range

    @property
    def length(self) -> int:
        """How many versions lie between."""
        return self.after.start - self.before.stop


def drift(snapshots: Sequence[Snapshot]) -> list[Episode] | None:
    """None if the versions have neither features nor keys in common.

    Each snapshot must have been made from rows in the order of their keys, if they have any.
    """
    if len(snapshots) > MOST_VERSIONS:
        raise InputError(
            f"drift is measured over at most {MOST_VERSIONS} versions, not {len(snapshots)}. "
            "Pass a query that keeps a range of them, or every tenth"
        )
    used, evidence = _evidence(snapshots)
    if evidence is None:
        return [] if len(used) < 2 else None
    trail = evidence.trail()
    passages = _passages(trail, evidence)
    episodes = []
    for number, passage in enumerate(passages):
        runtime.checkpoint("naming drift")
        if any(_returns(trail, passage, earlier.before) for earlier in reversed(passages[:number])):
            kind = "recurring"
        elif passage.length and not evidence.coexist(passage.before, passage.after):
            kind = "incremental"
        else:
            # A sudden change within a window leaves one version that holds both structures.
            kind = "gradual" if passage.length > 1 else "sudden"
        magnitude = min(trail.distance(passage.before, passage.after), 1.0)
        episodes.append(Episode(used[passage.before[-1]], used[passage.after[0]], kind, magnitude))
    return episodes


def _evidence(snapshots: Sequence[Snapshot]) -> tuple[list[int], ByPlace | ByMembers | None]:
    """The versions that can be compared, and the means to: their features if they have the same, else their keys."""
    keyed = [at for at, snapshot in enumerate(snapshots) if len(snapshot.keys) >= _FEWEST_ROWS and len(snapshot)]
    own = {at: s.places for at, s in enumerate(snapshots) if s.places and len(s.places.clusters) >= _FEWEST_ROWS}
    latest = own[max(own)].coding if own else None
    placed = {at: same for at, places in own.items() if latest and (same := places.recoded(latest))}
    if len(placed) > max(1, len(keyed) / 2):
        named = [_named(snapshots[at], places, at) for at, places in placed.items()]
        return list(placed), ByPlace(*zip(*named, strict=True))
    members = [snapshots[at] for at in keyed]
    return keyed, ByMembers(members) if any(len(a.in_common(b)[0]) for a, b in pairwise(members)) else None


def _named(snapshot: Snapshot, places: Places, at: int) -> tuple[Places, Ints]:
    """A version's rows, and a number for each that follows it through the history."""
    if not len(snapshot.keys):
        return places, np.arange(len(places.clusters)) + (at << 40)
    keys = snapshot.keys[places.features.rows]
    if snapshot.weights is None:
        return places, keys
    # A micro-cluster stands for as many rows as it weighs. They come and go together, so they share a number and count
    # as one piece of evidence; but a state that has a few heavy micro-clusters is still worth _PIECES.
    copies = as_copies(snapshot.weights[places.features.rows], _WEIGHED_ROWS)
    rows = np.repeat(np.arange(len(keys)), copies)
    pieces = (np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]) * _PIECES // len(rows)
    return places.repeated(rows), keys[rows] + (pieces << 40)


def _passages(trail: Trail, evidence: ByPlace | ByMembers) -> list[_Passage]:
    parts = stretches(trail)
    stops = rests(trail, parts)
    spans: list[tuple[int, int]] = []
    for one, other in pairwise(stops):
        last, first = crossing(trail, *parts[one : one + 2])[0], crossing(trail, *parts[other - 1 : other + 1])[1]
        # Two ramps may both claim the rest between them.
        last = max(last, spans[-1][1]) if spans else last
        spans.append((last, max(first, last + 1)))
    starts = [0, *(first for _, first in spans)]
    ends = [*(last + 1 for last, _ in spans), len(trail.distances)]
    states = [range(start, end) for start, end in zip(starts, ends, strict=True) if start < end]
    passages: list[_Passage] = []
    for before, after in pairwise(states):
        passage = _Passage(before, after)
        if passages and _continues(trail, evidence, passages[-1], passage):
            passage = _Passage(passages.pop().before, after)
        passages.append(passage)
    largest = max((trail.distance(p.before, p.after) for p in passages), default=0)
    fitted: list[_Passage] = []
    for passage in passages:
        if _matters(trail, passage, largest):
            start = max(passage.before.start, fitted[-1].after.start if fitted else 0)
            passage = _Passage(range(min(start, passage.before[-1]), passage.before.stop), passage.after)
            fitted.append(_narrowed(trail, _widened(trail, evidence, passage)))
    return fitted


def _matters(trail: Trail, passage: _Passage, largest: float) -> bool:
    """Beside a large change, a slight one needs more evidence."""
    distance = trail.distance(passage.before, passage.after)
    sure = trail.evidence(passage.before, passage.after) > _SURE * SIGNIFICANT
    return distance > trail.least and (sure or distance > _SLIGHT * largest)


def _widened(trail: Trail, evidence: ByPlace | ByMembers, passage: _Passage) -> _Passage:
    """The faint ends of a ramp show best along its whole length, or by the small clusters that they hold."""
    if not passage.length:
        return passage
    before, after = passage.before, passage.after
    last, first = crossing(trail, before, after)
    if isinstance(evidence, ByMembers) and first - last == 2:
        last -= last > before.start and evidence.has_more_clusters(last, last - 1)
        first += first < after[-1] and evidence.has_more_clusters(first, first + 1)
    return _Passage(range(before.start, last + 1), range(first, after.stop))


def _narrowed(trail: Trail, passage: _Passage) -> _Passage:
    """A passage that is one leap and some creeping is that leap."""
    last, first = passage.before[-1], passage.after[0]
    steps = np.diagonal(trail.distances, 1)[last:first]
    if not passage.length or steps.max() < max(
        _LEAP_SHARE * trail.distance(passage.before, passage.after), _LEAP_STEPS * max(np.sort(steps)[-2], trail.least)
    ):
        return passage
    leap = last + int(steps.argmax()) + 1
    return _Passage(range(passage.before.start, leap), range(leap, passage.after.stop))


def _continues(trail: Trail, evidence: ByPlace | ByMembers, earlier: _Passage, later: _Passage) -> bool:
    """Whether the second passage goes on the way of the first, after a pause that is short or is a mixture."""
    pause = later.before
    farther = max(trail.distance(earlier.before, pause), trail.distance(pause, later.after))
    if trail.distance(earlier.before, later.after) <= (1 - RETURNED) * farther:
        return False
    if len(pause) <= (earlier.length + later.length) / 2:
        return True
    # By members, a mixture may be as far from each end as they are from one another.
    return isinstance(evidence, ByMembers) and len(pause) <= 2 and evidence.coexist(earlier.before, later.after)


def _returns(trail: Trail, passage: _Passage, earlier: range) -> bool:
    away = min(trail.distance(passage.before, passage.after), trail.distance(passage.before, earlier))
    doubt = min(SIGNIFICANT / 4 * trail.chance(passage.after, earlier), RETURNED * away)
    return trail.distance(passage.after, earlier) < RETURNED * away + doubt
