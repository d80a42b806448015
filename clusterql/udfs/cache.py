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
from clusterql.engine.labels import argsort
from clusterql.sql.pipeline import ROW
from clusterql.sql.text import PREFIX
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
        renumbered = _in_row_order(request, given)
        key, orders = _key(request, given | renumbered)

        def fit() -> Frame:
            result = step(request["options"], given)
            if not frames.length(result):
                return {}
            # Taking copies, so that no view keeps the input alive.
            result = frames.take(
                {name: result[name] for name, _ in request["outputs"]}, np.arange(frames.length(result))
            )
            return result | ({ROW: _inverse(orders["rows"])[result[ROW]]} if renumbered else {})

        kept = self._once(key, fit)
        if not (renumbered and kept):
            return kept
        numbers = orders["rows"][kept[ROW]]
        return frames.take(kept | {ROW: numbers}, argsort(numbers))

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


def _in_row_order(request: dict[str, Any], given: dict[str, Frame]) -> dict[str, Frame]:
    """The rows without their numbers, if the answer is for each row and can follow it to another number.

    A GROUP BY numbers the same rows anew each time. So the numbers stay out of the key, and a kept answer names its
    rows by their places in the key's order. An answer that might name rows in another column too is left as it is.
    """
    rows = given.get("rows", {})
    naming = [name for name, type in request["outputs"] if name.startswith(PREFIX) and type.startswith("BIGINT")]
    if naming != [ROW] or "row" not in rows or len(rows) == 1 or not frames.length(rows):
        return {}
    counting = np.arange(frames.length(rows))
    if not np.array_equal(rows["row"], counting):
        rows = frames.take(rows, argsort(rows["row"]))
        if not np.array_equal(rows["row"], counting):
            return {}
    return {"rows": {name: column for name, column in rows.items() if name != "row"}}


def _inverse(order: Ints) -> Ints:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _key(request: dict[str, Any], given: dict[str, Frame]) -> tuple[bytes, dict[str, Ints]]:
    """The same for the same rows in any order. Also the order in which it took each frame's rows."""
    digest = hashlib.sha256(json.dumps(request).encode())
    orders: dict[str, Ints] = {}
    for name, frame in given.items():
        digest.update(json.dumps([name, *frame]).encode())
        plain = [_without_text(column, digest) for column in frame.values()]
        by_position = request["options"].get("scalar") or not plain
        orders[name] = np.arange(frames.length(frame)) if by_position else np.argsort(_row_hashes(plain))
        for column in plain:
            runtime.checkpoint()
            _feed(digest, column[orders[name]])
    return digest.digest(), orders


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
