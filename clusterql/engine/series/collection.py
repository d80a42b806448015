"""Many series of unequal length in one flat array."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class SeriesSet:
    values: Floats  # (steps of all series, channels), float64, C order, finite
    offsets: Ints  # (series + 1,), int64; series i is values[offsets[i] : offsets[i + 1]] and is never empty

    @classmethod
    def of(cls, series: list[Floats]) -> "SeriesSet":
        """Pack arrays shaped (steps,) or (steps, channels)."""
        values = np.concatenate([np.reshape(one, (len(one), -1)) for one in series], dtype=np.float64)
        return cls(np.ascontiguousarray(values), np.cumsum([0, *map(len, series)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Floats:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Floats]:
        return map(self.__getitem__, range(len(self)))

    def take(self, positions: Ints) -> "SeriesSet":
        return self._cut(self.offsets[positions], self.offsets[positions + 1] - self.offsets[positions])

    def stretches(self, steps: int, longest: int) -> "SeriesSet":
        """About `steps` of the steps, as evenly spread pieces of at most `longest`. All, if there are no more."""
        if len(self.values) <= steps:
            return self
        edges = np.union1d(self.offsets, np.arange(0, len(self.values), longest))
        every = -(-len(self.values) // steps)
        return self._cut(edges[:-1][::every], np.diff(edges)[::every])

    def _cut(self, starts: Ints, lengths: Ints) -> "SeriesSet":
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return SeriesSet(self.values[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)], offsets)

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]
