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

    @property
    def probability(self) -> Floats:
        return self.distance


def with_rank(method: Method) -> Method:
    adds = {name: adds for name, adds in method.adds.items() if not adds.by_cluster}
    return replace(method, adds=adds | {RANK: Adds("rank", "INTEGER")})


def predictor(method: Method, state: State) -> Callable[..., Any]:
    predict = method.model_function("predict", state.settings)
    assert predict
    return predict


def nearest_clusters(method: Method, state: State, data: Any, top: int) -> Ranked:
    predict = predictor(method, state)
    best = predict(state.model, data)
    if hasattr(best, "memberships"):
        values, costs = best.memberships, -best.memberships
    else:
        alone = (select(state.model, np.array([cluster])) for cluster in range(len(state.ids)))
        values = np.column_stack([predict(model, data).distance for model in alone])
        costs = values.copy()
    costs[np.arange(len(costs)), best.labels] = -np.inf  # so that a tie for first goes as it does without top
    order = np.argsort(costs, axis=1, kind="stable")[:, :top]
    items, rank = np.divmod(np.arange(order.size), order.shape[1])
    return Ranked(items, order.ravel(), rank + 1, values[items, order.ravel()])
