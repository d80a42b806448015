"""The nearest few clusters of each item, for `cluster_predict(..., top := n)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterql.engine.arrays import Floats, Ints
from clusterql.udfs.method import Adds, Method
from clusterql.udfs.models.state import State, select

RANK = "cluster_rank"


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
    predict = predictor(method, state)
    best = predict(state.model, data)
    integers: list[Ints] = []
    if hasattr(best, "memberships"):
        values, costs = best.memberships, -best.memberships
    else:
        wanted = ["distance", *integer_columns(method).values()]
        alone = (predict(select(state.model, np.array([cluster])), data) for cluster in range(len(state.ids)))
        found = [[getattr(placed, attribute) for attribute in wanted] for placed in alone]
        values, *integers = map(np.column_stack, zip(*found, strict=True))
        costs = values.copy()
    costs[np.arange(len(costs)), best.labels] = -np.inf  # so that a tie for first goes as it does without top
    order = np.argsort(costs, axis=1, kind="stable")[:, :top]
    items, rank = np.divmod(np.arange(order.size), order.shape[1])
    chosen = items, order.ravel()
    return Ranked(*chosen, rank + 1, values[chosen], [column[chosen] for column in integers])
