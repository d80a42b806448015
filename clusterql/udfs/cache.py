"""The answers of steps, kept by the content of what they were given. Only the server turns this on.

A step's answer depends on its request and its rows alone. The key is a SHA-256 of both, so an answer is never stale
and nothing is ever invalidated: other rows are another key.
"""

import hashlib
import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.sql.pipeline import ROW
from clusterql.udfs import frames
from clusterql.udfs.frames import Blobs, Frame, Lists, Texts

_ENTRY_BYTES = 2048  # Python's own objects, so that many empty answers count too
WAITING = "waiting for the same fit"
_WAIT_SECONDS = 0.05
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Cache:
    """Drops the answers used least lately. Steps in `but_for` have an effect, and always run."""

    def __init__(self, most_bytes: int, but_for: Collection[Callable[..., Frame]] = ()) -> None:
        self._most_bytes = most_bytes
        self._but_for = but_for
        self._kept: OrderedDict[bytes, tuple[Frame, int]] = OrderedDict()
        self._running: dict[bytes, _Flight] = {}
        self._lock = threading.Lock()
        self._hits = self._misses = self._bytes = 0

    def status(self) -> dict[str, int]:
        return {"cache_hits": self._hits, "cache_misses": self._misses, "cache_bytes": self._bytes}

    def answer(self, step: Callable[..., Frame], request: dict[str, Any], given: dict[str, Frame]) -> Frame:
        if step in self._but_for or not self._most_bytes:
            return step(request["options"], given)
        outputs = [name for name, _ in request["outputs"]]
        key, numbers = _key(request, given, by_row=ROW in outputs and "row" in given.get("rows", {}))

        def fit() -> Frame:
            result = step(request["options"], given)
            rows = np.arange(frames.length(result)) if numbers is None else numbers
            # Taking copies, so that no view keeps the input alive.
            return frames.take({name: result[name] for name in outputs}, rows) if frames.length(result) else {}

        kept = self._once(key, fit)
        return kept if numbers is None or not kept else frames.by_row(kept | {ROW: numbers}, ROW)

    def _once(self, key: bytes, fit: Callable[[], Frame]) -> Frame:
        """Of those who ask at the same time, one fits. If it fails or is cancelled, the next takes its place."""
        while True:
            with self._lock:
                if key in self._kept:
                    self._hits += 1
                    self._kept.move_to_end(key)
                    return self._kept[key][0]
                if (other := self._running.get(key)) is None:
                    self._misses += 1
                    own = self._running[key] = _Flight()
                    break
            while not other.wait(_WAIT_SECONDS):
                runtime.checkpoint(WAITING)
            if other.result is not None:  # it may be too large to have been kept
                with self._lock:
                    self._hits += 1
                return other.result
        try:
            own.result = fit()
            self._keep(key, own.result)
            return own.result
        finally:
            with self._lock:
                del self._running[key]
            own.set()

    def _keep(self, key: bytes, result: Frame) -> None:
        size = _ENTRY_BYTES + sum(map(_size, result.values()))
        if size <= self._most_bytes:
            with self._lock:
                while self._bytes + size > self._most_bytes:
                    self._bytes -= self._kept.popitem(last=False)[1][1]
                self._kept[key] = result, size
                self._bytes += size


class _Flight(threading.Event):
    result: Frame | None = None


active = Cache(0)


def _key(request: dict[str, Any], given: dict[str, Frame], *, by_row: bool) -> tuple[bytes, Ints | None]:
    """The same for the same rows in any order.

    Where the answer has a row for each row, their numbers are no part of the key, since a GROUP BY numbers them anew
    each time. They are returned instead, in the order in which the key took the rows.
    """
    digest, numbers = hashlib.sha256(json.dumps(request).encode()), None
    for name, frame in given.items():
        if numbered := by_row and name == "rows":
            # Equal rows then fall in the same order each time, and keep the answers that they had.
            if (np.diff(frame["row"]) < 0).any():
                frame = frames.by_row(frame, "row")
            frame = {column: values for column, values in frame.items() if column != "row"}
        digest.update(json.dumps([name, *frame]).encode())
        plain = [_without_text(column, digest) for column in frame.values()]
        order = np.arange(frames.length(given[name]))
        if plain and not request["options"].get("scalar"):  # whose answers go by position
            order = np.argsort(_row_hashes(plain))
        for column in plain:
            runtime.checkpoint()
            _feed(digest, column[order])
        _feed(digest, np.array([len(order)]))
        numbers = order if numbered else numbers
    return digest.digest(), numbers


def _without_text(column: Any, digest: Any) -> Any:
    """Each text as its rank among the column's distinct texts, which go into the digest."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(column, Lists):
        return Lists(_without_text(column.values, digest), column.offsets)
    if isinstance(column, Blobs):
        coded = column.array.dictionary_encode()
        codes, distinct = coded.indices.fill_null(-1).to_numpy(), coded.dictionary
    elif isinstance(column, Texts):
        codes, distinct = column.codes, pa.array(column.words, pa.large_string())
    else:
        return column
    order = pc.sort_indices(distinct)
    data, starts = Blobs(distinct.take(order)).buffers()
    digest.update(b"text")
    _feed(digest, Lists(data[starts[0] : starts[-1]], starts))
    ranks = np.full(len(distinct) + 1, -1)  # the last is NULL's
    ranks[order.to_numpy()] = np.arange(len(distinct))
    return ranks[codes]


def _row_hashes(columns: list[Any]) -> Any:
    """These only put the rows in order. A collision could cost a hit, but never give a wrong one."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        runtime.checkpoint()
        if isinstance(column, Lists):
            places = np.arange(column.offsets[-1]) - np.repeat(column.offsets[:-1], column.lengths)
            sums = np.append(np.uint64(0), _row_hashes([places, column.values]).cumsum())
            hashes += sums[column.offsets[1:]] - sums[column.offsets[:-1]]
        else:
            hashes += column.view(f"u{column.itemsize}")
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _ODD
    return hashes


def _feed(digest: Any, column: Any) -> None:
    """With its type and length, so that no two columns give the same bytes."""
    if isinstance(column, Lists):
        digest.update(b"lists")
        _feed(digest, column.lengths)
        _feed(digest, column.values)
    else:
        digest.update(f"{column.dtype.str} {len(column)} ".encode())
        digest.update(np.ascontiguousarray(column))


def _size(column: Any) -> int:
    if isinstance(column, Lists):
        return column.offsets.nbytes + _size(column.values)
    if isinstance(column, Texts):
        return column.codes.nbytes + sum(word.__sizeof__() + 8 for word in column.words)
    return column.nbytes + np.ma.getmask(column).nbytes
