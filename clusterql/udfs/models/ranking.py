"""The nearest few clusters of each item, for `cluster_predict(..., top := n)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints
from clusterql.errors import InputError
from clusterql.udfs.method import Adds, Method
from clusterql.udfs.models.state import State, select

RANK = "cluster_rank"
MOST_RANKS = 10_000  # a batch of rows then takes about 1 GB
_CLUSTERS_AT_ONCE = 1024


@dataclass(frozen=True)
class Ranked:
    """By item, then by rank."""

    items: Ints
    labels: Ints
    rank: Ints  # from 1
    distance: Floats  # or the probability, for a model that gives memberships
    integers: list[Ints]  # as `integer_columns` lists them

    @property
    def probability(self) -> Floats:
        return self.distance


def with_rank(method: Method) -> Method:
    adds = {name: adds for name, adds in method.adds.items() if not adds.by_cluster}
    return replace(method, adds=adds | {RANK: Adds("rank", "INTEGER")})


def integer_columns(method: Method) -> dict[str, str]:
    """The further columns of whole numbers, such as a unit's place on a map, and the attribute that holds each."""
    return {name: adds.attribute for name, adds in method.adds.items() if adds.type == "INTEGER" and name != RANK}


def predictor(method: Method, state: State) -> Callable[..., Any]:
    predict = method.model_function("predict", state.settings)
    assert predict
    return predict


def nearest_clusters(method: Method, state: State, data: Any, top: int) -> Ranked:
    if min(top, len(state.ids)) > MOST_RANKS:
        raise InputError(f"top can be at most {MOST_RANKS:,} with a model of {len(state.ids):,} clusters. Lower it")
    predict = predictor(method, state)
    best = predict(state.model, data)
    soft = hasattr(best, "memberships")
    wanted = ["distance", *integer_columns(method).values()]
    kept: list[Any] = []  # the labels, values and integers of the nearest so far, each as (items, ranks)
    for start, stop in runtime.blocks(len(state.ids), max(top, _CLUSTERS_AT_ONCE)):
        if soft:
            tables = [best.memberships[:, start:stop]]
        else:
            alone = (predict(select(state.model, np.array([cluster])), data) for cluster in range(start, stop))
            found = [[getattr(placed, attribute) for attribute in wanted] for placed in alone]
            tables = list(map(np.column_stack, zip(*found, strict=True)))
        tables.insert(0, np.broadcast_to(np.arange(start, stop), tables[0].shape))
        tables = [np.hstack(pair) for pair in zip(kept, tables, strict=True)] if kept else tables
        # A tie for first goes as it does without top.
        costs = np.where(tables[0] == best.labels[:, None], -np.inf, -tables[1] if soft else tables[1])
        order = np.argsort(costs, axis=1, kind="stable")[:, :top]
        kept = [np.take_along_axis(table, order, axis=1) for table in tables]
    items, rank = np.divmod(np.arange(order.size), order.shape[1])
    labels, values, *integers = (table.ravel() for table in kept)
    return Ranked(items, labels, rank + 1, values, integers)
