"""The rows of a stream, and the order in which they are fed."""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Bools, Floats, Ints
from clusterql.engine.jit import lean_kernel, lean_step, unsigned
from clusterql.engine.labels import argsort

_NEGATIVE_ZERO = np.uint64(1 << 63)


@dataclass(frozen=True)
class Stream:
    times: np.ndarray  # int64 or float64, in order
    points: Floats  # (rows, dimensions) float64, transformed but neither centred nor scaled
    scaled: Bools  # which dimensions to standardize

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Ints | Bools) -> "Stream":
        return Stream(self.times[rows], self.points[rows], self.scaled)


def elapsed(times: np.ndarray, origin: float) -> Floats:
    """Integers are subtracted first, since a double cannot tell all of them apart."""
    if times.dtype.kind == "f":
        return times - origin
    return (times - origin).view(np.uint64).astype(np.float64)


def feeding_order(times: np.ndarray, points: Floats) -> Ints:
    """By time. Rows of one time are shuffled by a hash of their values, since sorted ones would look like drift."""
    order = _by_time(times)
    ordered = times[order]
    if (ordered[1:] > ordered[:-1]).all():
        return order
    hashes = digests(points)
    order = _by_time_and_hash(times, hashes)
    repeats = np.append(False, (np.diff(hashes[order]) == 0) & (ordered[1:] == ordered[:-1]))
    if not repeats.any():
        return order
    # Copies of one row would come in a run, so each hashes its number among them too.
    places = np.arange(len(order))
    copies = places - np.maximum.accumulate(np.where(repeats, 0, places))
    hashes = hashes[order]
    return order[_by_time_and_hash(ordered, np.where(repeats, digests(hashes, copies), hashes))]


def _by_time(times: np.ndarray) -> Ints:
    if (times[1:] >= times[:-1]).all():
        return np.arange(len(times))
    return np.argsort(times, kind="stable") if times.dtype.kind == "f" else argsort(times)


def _by_time_and_hash(times: np.ndarray, hashes: Ints) -> Ints:
    order = np.argsort(hashes)
    return order[_by_time(times[order])]


def digests(*columns: np.ndarray) -> Ints:
    """A hash of each row of int64 or float64 arrays. Stored states hold sums of them, so it must never change."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns if len(hashes) else ():
        words = np.ascontiguousarray(column).view(np.uint64).reshape(len(hashes), -1)
        words.flags.writeable = False
        _stir(hashes, words)
    return hashes.view(np.int64)


@lean_kernel
def _stir(hashes: Ints, words: Ints) -> None:
    for row in range(words.shape[0]):
        for column in range(words.shape[1]):
            word = words[row, column]
            hashes[row] = _splitmix(hashes[row] ^ (unsigned(0) if word == _NEGATIVE_ZERO else word))


@lean_step
def _splitmix(word: int) -> int:
    word += unsigned(0x9E3779B97F4A7C15)
    word = (word ^ word >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    word = (word ^ word >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return word ^ word >> unsigned(31)
