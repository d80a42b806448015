"""A matrix that stays on the workers, in stretches of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clusterql.engine import runtime
from clusterql.engine.arrays import Floats, Ints, Labels
from clusterql.engine.runtime import Held

Task = Callable[..., Any]


def _workers() -> runtime.Workers:
    workers = runtime.workers()
    assert workers
    return workers


def derive(task: Task | Sequence[Task], *inputs: Sequence[Held]) -> list[Held]:
    """`map(task, *inputs)` on the workers, where the results stay. There may be a task for each."""
    tasks = [task] * len(inputs[0]) if callable(task) else task
    return _workers().start(tasks, list(zip(*inputs, strict=True)) if inputs else [()] * len(tasks))


def combine(tasks: Sequence[Task], inputs: Sequence[Sequence[Held]]) -> list[Held]:
    """As `derive`, where each task has its own list of inputs."""
    return _workers().start(tasks, inputs)


def collect(task: Task | Sequence[Task], *inputs: Sequence[Held]) -> list[Any]:
    """As `derive`, with the results brought here. They are in order, so no sum of them depends on who took which."""
    return _workers().fetch(derive(task, *inputs))


@dataclass(frozen=True)
class Parts:
    """It can be indexed as an array by ascending rows, which brings those here. No part is empty."""

    held: list[Held]
    edges: Ints  # part i is the rows from edges[i] up to edges[i + 1]
    width: int

    @classmethod
    def of(cls, held: Sequence[Held], width: int) -> "Parts":
        lengths = collect(len, held)
        kept = [part for part, length in zip(held, lengths, strict=True) if length]
        return cls(kept, np.cumsum([0, *filter(None, lengths)]), width)

    def __len__(self) -> int:
        return int(self.edges[-1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def longest(self) -> int:
        return int(np.diff(self.edges).max())

    def __getitem__(self, rows: Any) -> Floats:
        if isinstance(rows, slice):
            return self.take(np.arange(*rows.indices(len(self))))
        return self.take(rows) if np.ndim(rows) else self.take(np.array([rows]))[0]

    def take(self, rows: Ints, axis: int = 0) -> Floats:
        wanted = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        tasks = [partial(np.take, indices=some - at, axis=axis) for some, at in zip(wanted, self.edges, strict=False)]
        return np.concatenate(collect(tasks, self.held))

    def census(self, label: Callable[[Floats], Labels], k: int) -> tuple[Ints, Ints]:
        """The size of each of the k clusters that `label` puts rows in, and its first row."""
        sizes, firsts = map(np.array, zip(*collect(partial(_census, label, k), self.held), strict=True))
        return sizes.sum(axis=0), np.where(sizes > 0, firsts + self.edges[:-1, None], len(self)).min(axis=0)


@dataclass(frozen=True)
class PartsFit:
    """The labels are those that the model predicts. No cluster is empty."""

    model: Any
    trace: Floats
    sizes: Ints
    first_rows: Ints


def _census(label: Callable[[Floats], Labels], k: int, points: Floats) -> tuple[Ints, Ints]:
    labels, firsts = label(points), np.full(k, len(points))
    np.minimum.at(firsts, labels, np.arange(len(points)))
    return np.bincount(labels, minlength=k), firsts
