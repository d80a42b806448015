"""How a cluster that survived has changed. A change within sampling error is no change."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.engine.change.places import Places

_NOTABLE = 0.1  # of the size, or of the spread
_SHIFT_RADII = 0.5
_STANDARD_ERRORS = 1.96


@dataclass(frozen=True)
class Movement:
    spread_ratio: Floats
    spread_change: Ints  # -1 tightened, 0, 1 loosened
    shift: Floats  # in the old cluster's radii
    shifted: Ints
    moved_most: Ints  # a dimension, or -1


def size_change(old: Ints, new: Ints, shared: Floats) -> Ints:
    """-1 shrank, 0, or 1 grew. Chance lies in who came and who went, so that sets the error (McNemar 1947)."""
    gain = new - old
    beyond_chance = np.abs(gain) > _STANDARD_ERRORS * np.sqrt(np.abs(old + new - 2 * shared))
    return np.sign(gain) * ((np.abs(gain) > _NOTABLE * old) & beyond_chance)


def measured(old: Places, new: Places, before: Ints, after: Ints) -> Floats:
    """A row for each of the clusters `before` in `old`, which are `after` in `new`. `movement` judges any such rows."""
    offsets = np.abs(new.centres[after] - old.centres[before])
    columns = old.radii[before], new.radii[after], old.counts[before], new.counts[after], old.freedom[before]
    return np.array([*columns, (offsets**2).sum(axis=1), offsets.argmax(axis=1), np.full(len(before), old.rounding)]).T


def movement(measures: Floats) -> Movement:
    """Ratios to a radius of zero are NaN."""
    radius, later, counts, later_counts, freedom, square, widest, rounding = measures.T
    distance = np.sqrt(square)
    with np.errstate(all="ignore"):
        spread_error = np.sqrt((1 / counts + 1 / later_counts) / (2 * freedom))
        respread = np.abs(later - radius) > _NOTABLE * radius + rounding
        respread &= np.abs(np.log(later / radius)) > _STANDARD_ERRORS * spread_error
        # By chance, the squared distance between two sample means is chi-squared about this value.
        chance = radius**2 / counts + later**2 / later_counts
        shifted = distance > _SHIFT_RADII * radius + rounding
        shifted &= square > chance * (1 + _STANDARD_ERRORS * np.sqrt(2 / freedom))
        unit = np.where((radius > rounding) & (later_counts > 0), radius, np.nan)
    change = np.sign(later - radius).astype(np.int64) * respread
    most = np.where(distance > rounding, widest, -1).astype(np.int64)
    return Movement(later / unit, change, distance / unit, shifted.astype(np.int64), most)
