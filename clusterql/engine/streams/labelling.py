"""A cluster for each row of a stream.

Micro-clusters forget, so the last ones say nothing of early rows. The stream is therefore cut into stages short enough
to be remembered, each is labelled by the clusters at its end, and those pass their ids on by their micro-clusters.
"""

from dataclasses import dataclass

import numpy as np

from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.change.transitions import Rules
from clusterql.engine.labels import dense, relabel
from clusterql.engine.streams.micro import Algorithm, Micro
from clusterql.engine.streams.stream import Stream, elapsed
from clusterql.errors import InputError

MOST_STAGES = 50_000


@dataclass(frozen=True)
class Labelled:
    labels: Labels


def clock_of(algorithm: Algorithm, micro: Micro, times: np.ndarray, origin: float) -> Floats:
    """For rows that follow those in `micro`, in a stream whose first time is `origin`."""
    return micro.rows + np.arange(len(times), dtype=np.float64) if algorithm.counts_rows else elapsed(times, origin)


def label(algorithm: Algorithm, stream: Stream) -> Labelled:
    """Rows that are out of the order of time, as those that smoothing borrows are, are fed in their place."""
    order = np.argsort(stream.times, kind="stable") if (stream.times[1:] < stream.times[:-1]).any() else slice(None)
    stream, ids = stream[order], np.empty(len(stream), np.int32)
    ids[order] = follow(algorithm, Micro.empty(stream.scaled), stream, stream.times[0], None)
    distinct, codes = dense(ids)
    return Labelled(codes - np.int32(distinct[0] < 0))


def follow(algorithm: Algorithm, micro: Micro, stream: Stream, origin: float, tracker: Tracker | None) -> Labels:
    """The ids of rows that follow those in `micro`, whose clusters are the tracker's version 0 if it has any."""
    clock, scaled = clock_of(algorithm, micro, stream.times, origin), stream.scaled
    stops = [len(stream)]
    if (spanned := (clock[-1] - clock[0]) / algorithm.stage) >= 2:
        # Stages are counted from the end, so that the last is whole. The first has least to go by, and takes the rest.
        stages = np.floor(np.minimum((clock[-1] - clock) / algorithm.stage, spanned - 1))
        stops, tracker = [*(np.flatnonzero(np.diff(stages)) + 1), *stops], tracker or Tracker(Rules())
    if len(stops) > MOST_STAGES:
        raise InputError(
            f"the stream is forgotten {len(stops):,} times over, and would have to be clustered as often. "
            "Give a longer horizon or half_life, or label fewer rows at a time"
        )
    ids = np.empty(len(stream), np.int32)
    for version, rows in enumerate(map(slice, [0, *stops], stops), 1):
        micro = algorithm.absorb(micro, stream.points[rows], clock[rows], scaled)
        labels = algorithm.group(micro, scaled)
        labels = carried(tracker, version, labels, micro) if tracker else labels
        ids[rows] = algorithm.anchors(micro, labels, scaled).assign(micro.placed(stream.points[rows], scaled))
    return ids


def carried(tracker: Tracker, version: int, labels: Ints, micro: Micro) -> Labels:
    """The micro-clusters' labels as the ids that they inherit."""
    snapshot = Snapshot.of(labels, micro.ids)
    tracker.remember(version, tracker.carry(snapshot))
    return relabel(snapshot.find(labels), tracker.latest.ids).astype(np.int32)
