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
    moved_most: Ints  # a dimension


def size_change(old: Ints, new: Ints, shared: Floats) -> Ints:
    """-1 shrank, 0, or 1 grew. Chance lies in who came and who went, so that sets the error (McNemar 1947)."""
    gain = new - old
    beyond_chance = np.abs(gain) > _STANDARD_ERRORS * np.sqrt(np.abs(old + new - 2 * shared))
    return np.sign(gain) * ((np.abs(gain) > _NOTABLE * old) & beyond_chance)


def movement(old: Places, new: Places, before: Ints, after: Ints) -> Movement:
    """For the clusters `before` in `old`, which are `after` in `new`. Ratios to a radius of zero are NaN."""
    radius, later = old.radii[before], new.radii[after]
    counts, later_counts = old.counts[before], new.counts[after]
    offsets = np.abs(new.centres[after] - old.centres[before])
    distance = np.sqrt((offsets**2).sum(axis=1))
    freedom = old.freedom[before]
    with np.errstate(all="ignore"):
        spread_error = np.sqrt((1 / counts + 1 / later_counts) / (2 * freedom))
        respread = np.abs(later - radius) > _NOTABLE * radius + old.rounding
        respread &= np.abs(np.log(later / radius)) > _STANDARD_ERRORS * spread_error
        # By chance, the squared distance between two sample means is chi-squared about this value.
        chance = radius**2 / counts + later**2 / later_counts
        shifted = distance > _SHIFT_RADII * radius + old.rounding
        shifted &= distance**2 > chance * (1 + _STANDARD_ERRORS * np.sqrt(2 / freedom))
        unit = np.where((radius > old.rounding) & (later_counts > 0), radius, np.nan)
    change = np.sign(later - radius).astype(np.int64) * respread
    return Movement(later / unit, change, distance / unit, shifted.astype(np.int64), offsets.argmax(axis=1))
