"""What a job keeps between batches, and how a batch changes it.

Rows of one time are fed in an order of their own, and the next batch may bring more of them. So those at the watermark
stay open: they are kept as they are, and fed for good once a later row has come.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.streams.labelling import clock_of
from clusterql.engine.streams.micro import Algorithm, Micro
from clusterql.engine.streams.receipts import Receipts
from clusterql.engine.streams.stream import Stream, digests, feeding_order

MOST_OPEN_VALUES = 100_000  # rows x dimensions. More at one time are fed at once, so that the state stays bounded


class LateRows(Exception):
    """Its arguments are their number, the earliest of their times, and the watermark."""


@dataclass(frozen=True)
class State:
    algorithm: Algorithm
    scaled: Bools
    closed: Micro  # without the open rows
    open_rows: Floats
    origin: float  # the first time, an int where times are
    watermark: float  # the last
    late_rows: int
    receipts: Receipts

    @classmethod
    def before(cls, algorithm: Algorithm, batch: Stream) -> "State":
        first = batch.times[0].item()
        return cls(
            algorithm, batch.scaled, Micro.empty(batch.scaled), batch.points[:0], first, first, 0, Receipts.none()
        )

    @cached_property
    def micro(self) -> Micro:
        """After all rows so far."""
        return self._absorbed(np.full(len(self.open_rows), self.watermark), self.open_rows)

    def _absorbed(self, times: np.ndarray, points: Floats) -> Micro:
        if not len(times):
            return self.closed
        clock = clock_of(self.algorithm, self.closed, times, self.origin)
        return self.algorithm.absorb(self.closed, points, clock, self.scaled)

    def fed(self, batch: Stream, keys: Ints | None = None, late: str = "error") -> "State":
        """The state after `batch`. `keys` tell equal rows apart. `late` is 'error', 'absorb' or 'skip'."""
        hashes = digests(batch.times, batch.points, *([] if keys is None else [keys]))
        new = ~self.receipts.replayed(hashes, batch.times, self.watermark)
        if not new.any():
            return self
        if not new.all():
            batch, hashes = batch[new], hashes[new]
        overdue = int(np.searchsorted(batch.times, self.watermark))
        if overdue and late == "error":
            raise LateRows(overdue, batch.times[0].item(), self.watermark)
        watermark = max(self.watermark, batch.times[-1].item())
        taken = batch[overdue if late == "skip" else 0 :]
        times, points = self._after_open_rows(taken)
        cut = int(np.searchsorted(times, watermark))
        if points[cut:].size > MOST_OPEN_VALUES:
            cut = len(times)
        return replace(
            self,
            closed=self._absorbed(times[:cut], points[:cut]),
            open_rows=points[cut:] + 0.0,
            watermark=watermark,
            late_rows=self.late_rows + overdue,
            receipts=self.receipts.after(hashes, batch.times == watermark, watermark > self.watermark),
        )

    def _after_open_rows(self, batch: Stream) -> tuple[np.ndarray, Floats]:
        """The open rows and the batch's, in feeding order. Late rows count as rows at the watermark."""
        tied = int(np.searchsorted(batch.times, self.watermark, "right"))
        if not len(self.open_rows) and not (tied and batch.times[0] < self.watermark):
            return batch.times, batch.points
        points = np.concatenate([self.open_rows, batch.points[:tied]])
        times = np.full(len(points), self.watermark)
        points = points[feeding_order(times, points)]
        return np.concatenate([times, batch.times[tied:]]), np.concatenate([points, batch.points[tied:]])
