"""Tells rows that were fed before from rows that are new or late, without keeping the rows.

A tally is a number of rows and the sum of their hashes. Tallies of all rows so far are kept for the ends of the latest
batches, so the difference of two is the tally of a batch, or of a run of batches.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Ints

MOST_BATCHES = 256
_MOST_HASHES = 10_000


def _tally(hashes: Ints) -> Ints:
    return np.array([len(hashes), hashes.sum()])


@dataclass(frozen=True)
class Receipts:
    batches: Ints  # (tallies, 2), of which the first is always that of no rows
    tally: Ints  # of the rows at the watermark
    hashes: Ints  # of those rows, sorted; none if they are too many

    @classmethod
    def none(cls) -> "Receipts":
        return cls(np.zeros((1, 2), np.int64), np.zeros(2, np.int64), np.empty(0, np.int64))

    def after(self, hashes: Ints, at_watermark: Bools, advanced: bool) -> "Receipts":
        """With a batch of new rows, which has `advanced` the watermark or not."""
        batches = np.vstack([self.batches[0], self.batches[1:][-MOST_BATCHES:], self.batches[-1] + _tally(hashes)])
        earlier = Receipts.none() if advanced else self
        tally = earlier.tally + _tally(hashes[at_watermark])
        tied = np.sort(np.append(earlier.hashes, hashes[at_watermark])) if tally[0] <= _MOST_HASHES else hashes[:0]
        return Receipts(batches, tally, tied)

    def replayed(self, hashes: Ints, times: np.ndarray, watermark: float) -> Bools:
        """Which rows of a batch were fed before: all of them, or those of a batch that overlaps whole earlier ones."""
        before, tied = times < watermark, times == watermark
        known = np.zeros(len(hashes), np.bool_)
        known[tied] = self._among_tied(hashes[tied])
        if before.any() or tied.all():
            for rows in (before | tied, before | known, before):
                if rows.any() and self._is_run(hashes[rows]):
                    return rows | known
        # A batch that is cut by `time >= watermark` repeats all of the rows there. Where equal rows are common, that is
        # no evidence.
        if tied.any() and not (_has_copies(self.hashes) or _has_copies(hashes[: _MOST_HASHES + tied.sum()])):
            for rows in (tied, known):
                if (_tally(hashes[rows]) == self.tally).all():
                    return rows
        return np.zeros(len(hashes), np.bool_)

    def _is_run(self, hashes: Ints) -> bool:
        ends = set(map(tuple, self.batches.tolist()))
        return not ends.isdisjoint(map(tuple, (self.batches + _tally(hashes)).tolist()))

    def _among_tied(self, hashes: Ints) -> Bools:
        """Each of the rows at the watermark accounts for one of `hashes`."""
        order = np.argsort(hashes, kind="stable")
        ordered, found = hashes[order], np.empty(len(hashes), np.bool_)
        copies = np.searchsorted(self.hashes, ordered, "right") - np.searchsorted(self.hashes, ordered)
        found[order] = np.arange(len(ordered)) - np.searchsorted(ordered, ordered) < copies
        return found


def _has_copies(hashes: Ints) -> bool:
    return len(np.unique(hashes)) < len(hashes)
