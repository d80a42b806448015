"""Texts as Arrow holds them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Utf8:
    data: Bytes  # may be read-only, and may hold more than the texts
    offsets: NDArray[np.int64]  # (texts + 1,); the first need not be 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Utf8":
        encoded = [text.encode(errors="replace") for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)], dtype=np.int64))

    def part(self, start: int, stop: int) -> "Utf8":
        """A writable copy of some of the texts, with offsets from 0."""
        offsets = self.offsets[start : stop + 1].astype(np.int64)
        return Utf8(self.data[offsets[0] : offsets[-1]].copy(), offsets - offsets[0])
