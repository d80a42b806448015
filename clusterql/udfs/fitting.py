"""Runs a clustering function: one fit for each group and period, with clusters numbered or their ids carried over."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Ints
from clusterql.engine.change.snapshot import Snapshot
from clusterql.engine.change.start import start_from
from clusterql.engine.change.terms import COMPARED
from clusterql.engine.change.tracker import Tracker
from clusterql.engine.labels import by_size, relabel
from clusterql.engine.topics.named import NamedTopics
from clusterql.errors import InputError
from clusterql.udfs import frames
from clusterql.udfs.frames import Frame
from clusterql.udfs.history import recall
from clusterql.udfs.inputs import features
from clusterql.udfs.inputs.encoding import refuse_unsteady
from clusterql.udfs.inputs.kind import Items, Kind
from clusterql.udfs.method import Method
from clusterql.udfs.models import terms
from clusterql.udfs.steps import Options

SECONDS_PER_ROW = 1e-6  # about the least that a fit takes


@dataclass(frozen=True)
class Fit:
    """Of one group and period."""

    group: int
    period: int
    items: Items
    result: Any  # the engine's; None where no item could be placed. Items borrowed by smoothing follow `items`
    ids: Ints  # the id that the user sees, for each of the engine's labels
    highest_id: int = -1

    @property
    def sizes(self) -> Ints:
        """By label. A result whose labels stayed on the workers has counted them."""
        if not len(self.items.names):
            return self.result.sizes
        return np.bincount(self.result.labels[: len(self.items.names)] + 1, minlength=len(self.ids) + 1)[1:]


def groups(options: Options, given: dict[str, Frame]) -> Iterator[tuple[int, Frame]]:
    """The source's rows by `per` group."""
    if frames.length(given["rows"]):
        refuse_unsteady(given["rows"])
        features.refuse_empty(given["rows"], options.get("inputs", []))
    for group, rows in frames.split(given["rows"], "group"):
        runtime.checkpoint()
        yield group, rows


def loaded(kind: Kind, options: Options, given: dict[str, Frame]) -> Iterator[tuple[int, Frame, Items]]:
    """Each group's rows, and its items."""
    found = ((group, rows, kind.load(rows, options)) for group, rows in groups(options, given))
    return _unless_all_fail((items.fault, (group, rows, items)) for group, rows, items in found)


def _unless_all_fail(found: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    """The values of pairs of an `Items.fault` and a value."""
    faults = []
    for fault, value in found:
        faults.append(fault)
        yield value
    if faults and all(faults):
        raise InputError(faults[0])


def tabulated(
    kind: Kind,
    options: Options,
    given: dict[str, Frame],
    rows_of: Callable[[Items], Iterable[Sequence[float]]],
    columns: list[str],
) -> Frame:
    """The rows of numbers that each group with items gives, after the group's token."""

    def tabulate(job: tuple[int, Frame]) -> tuple[str, list[Sequence[float]]]:
        items = kind.load(job[1], options)
        return items.fault, [(job[0], *row) for row in rows_of(items)] if len(items.names) else []

    found = runtime.spread(tabulate, groups(options, given), frames.length(given["rows"]) * SECONDS_PER_ROW)
    table = np.array(list(chain.from_iterable(_unless_all_fail(found))), np.float64).reshape(-1, 1 + len(columns))
    return dict(zip([recall.GROUP, *columns], table.T, strict=True))


def fits(
    method: Method, options: Options, given: dict[str, Frame], finish: Callable[[Fit], Any] = lambda one: one
) -> Iterator[Any]:
    """What `finish` makes of each fit. It runs where the fit does, so that a worker need not send the items back."""
    if "stored_as" in options:
        from clusterql.udfs.distributed.parquet_fit import fit_files

        yield from map(finish, fit_files(method, options, given["rows"]))
        return
    if method.kind.of_terms and recall.shares_no_key(given):
        raise InputError(recall.NEW_DOCUMENTS)
    trackers = recall.trackers(given, options)
    earlier = terms.load(given["model"]) if frames.length(given.get("model", {})) else {}
    jobs = (
        (
            group,
            rows,
            trackers[group] if options["tracked"] else None,
            earlier[group].model if group in earlier else None,
        )
        for group, rows in groups(options, given)
    )
    at_once = runtime.workers() is not None  # or else only one period's items are held at a time

    def fit_group(job: tuple[int, Frame, Tracker | None, NamedTopics | None]) -> Iterable[tuple[str, Any]]:
        found = ((one.items.fault, finish(one)) for one in _fit_group(method, options, *job))
        return list(found) if at_once else found

    by_group = runtime.spread(fit_group, jobs, frames.length(given["rows"]) * SECONDS_PER_ROW)
    yield from _unless_all_fail(chain.from_iterable(by_group))


def _fit_group(
    method: Method, options: Options, group: int, rows: Frame, tracker: Tracker | None, topics: NamedTopics | None
) -> Iterator[Fit]:
    """`topics` are those of `previous`, if it is a model of documents."""
    past = None
    before: Fit | None = None
    for period, frame in frames.split(rows, "period"):
        runtime.checkpoint()
        items = pulled = method.kind.load(frame, options)
        if not len(items.names):
            yield Fit(group, period, items, None, np.empty(0, np.int64))
            continue
        placed = items.features if options["features"] else None
        start: Any = None
        if tracker:
            tracker.reach(max(period - 1, 0))
            start = topics.start_for(items.data) if topics else start_from(tracker.latest, items.keys, placed)
            predict = method.model_function("predict", options)
            if start is None and before and predict and not (placed or topics):
                # With no key or place in common, the period before is known by the labels that its model gives.
                guessed = predict(before.result.model, items.data).labels
                guessed = relabel(np.where(guessed < len(before.ids), guessed, -1), before.ids)  # a map's empty units
                tracker.remember(period - 1, Snapshot.of(guessed, items.keys))
                start = start_from(tracker.latest, items.keys, None)
        if past and options["smooth"]:
            pulled = method.kind.smooth(items, *past, None if options["smooth"] == "auto" else options["smooth"])
            # The old labels are no guide after an upheaval, and say nothing of borrowed items.
            if pulled is items or (len(pulled.names) > len(items.names) and not topics):
                start = None
        result = method.run(pulled.data, options, start)
        past, topics = (pulled, result.labels), method.kind.topics(items, result)
        labels, ids = result.labels[: len(items.names)], np.full(result.labels.max() + 1, -1)
        if tracker:
            snapshot = Snapshot.of(labels, items.keys, placed)
            snapshot = replace(snapshot, terms=topics.select(snapshot.ids).heaviest(COMPARED)) if topics else snapshot
            tracker.remember(period, tracker.carry(snapshot))
            ids[snapshot.ids] = tracker.latest.ids
        else:
            own = by_size(labels)[0]
            ids[own] = np.arange(len(own))
        yield (before := Fit(group, period, items, result, ids, tracker.highest_id if tracker else -1))
