"""Many series of unequal length in one flat array."""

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

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)
