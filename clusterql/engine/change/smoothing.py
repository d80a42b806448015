"""What the kinds of input share in pulling one period toward the last (Chi et al. 2007, evolutionary clustering).

An item that both periods have is blended with its past self, which is smoothed already. Where most items are new, past
ones are borrowed: they follow the period's own in the data, shape the clusters, and are left out of the result.

A weight of None is estimated as in AFFECT (Xu, Kliger and Hero 2014): the past counts as far as the difference from it
looks like noise. AFFECT has one weight for a period. Here it also drops for an item or community that clearly changed.
Where next to nothing of the past holds, the answer is None, and the period is clustered afresh.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.labels import positions

MOST_WEIGHT = 0.75  # of an estimate; a change that passes for noise still outweighs the past in its third period
UPHEAVAL = 0.1  # a `persistence` below this
_FREELY_BORROWED = 4096

Data = TypeVar("Data")


@dataclass(frozen=True)
class Past(Generic[Data]):
    """The period before, as it was fitted."""

    data: Data
    labels: Labels  # of all of `data`, borrowed items included
    keys: Ints | None  # of its own items, which come first

    def shared(self, keys: Ints | None) -> tuple[Ints, Ints]:
        """The positions, now and then, of the items that both periods have."""
        if keys is None or self.keys is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        order = np.argsort(self.keys)
        found = positions(self.keys[order], keys)
        now = np.flatnonzero(found >= 0)
        return now, order[found[now]]


def ramp(value: Floats | float, zero: float, one: float) -> Floats:
    """From 0 to 1 as the value goes from `zero` to `one`, and level beyond them."""
    return np.clip((np.asarray(value) - zero) / (one - zero), 0, 1)


def persistence(now: float, then: float) -> float:
    """From 0 to 1: how well the past clusters still hold, given how far they beat chance in each period."""
    # Clusters flatter the data that they were fitted to, so some loss is no sign of change.
    return float(ramp(now / then, 0.15, 0.85)) if then > 1e-12 * abs(now) else 1.0


def steadiness(deviations: Floats) -> Floats:
    """From 1 for a change that is within the noise to 0 for one well outside it, given in standard deviations."""
    return ramp(deviations, 4.0, 2.5)


def ordinariness(squares: Floats) -> Floats:
    """The `steadiness` of items that moved by these squared distances, where most are taken to move by noise alone."""
    moves = np.sqrt(squares)
    excess = moves - np.median(moves)
    deviation = 1.4826 * np.median(np.abs(excess))
    return steadiness(excess / deviation) if deviation > 0 else (excess <= 0).astype(np.float64)


def to_borrow(weight: float, new: int) -> int:
    """How many past items have this weight beside the new ones. A large input at most doubles."""
    return min(round(new * weight / (1 - weight)), max(new, _FREELY_BORROWED))


def evenly(among: Ints, count: int) -> Ints:
    """At most `count` of them, spread evenly."""
    count = min(count, len(among))
    return among[(2 * np.arange(count) + 1) * len(among) // max(2 * count, 1)]


def named(names: Ints, count: int) -> Ints:
    """Names for `count` items: a borrowed one has -1."""
    return np.pad(names.astype(np.int64), (0, count - len(names)), constant_values=-1)
