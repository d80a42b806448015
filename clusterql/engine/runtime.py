"""Threads, workers, progress and cancellation for whatever fit is running in this context."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol, TypeAlias, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Held: TypeAlias = Any  # stands for a value that stays on a worker for as long as this is referred to


class Workers(Protocol):
    """Other processes. A task is copied there, and runs again if its worker is lost, so it must change nothing."""

    def spread(self, task: Callable[[Item], Result], items: Sequence[Item], seconds: float) -> Iterator[Result]: ...

    def start(self, tasks: Sequence[Callable[..., Any]], inputs: Sequence[Sequence[Held]]) -> list[Held]:
        """Have each task called on its inputs' values."""

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        """Wait for the values. This raises what their tasks raised."""


@dataclass(frozen=True)
class Runtime:
    threads: int = os.cpu_count() or 1
    # Hears of each checkpoint, from any thread, and raises to stop the fit.
    watcher: Callable[[str], None] = lambda step: None
    workers: Workers | None = None


_current: ContextVar[Runtime] = ContextVar("runtime", default=Runtime())  # noqa: B039 (it is frozen)


@contextmanager
def using(runtime: Runtime) -> Iterator[None]:
    token = _current.set(runtime)
    try:
        yield
    finally:
        _current.reset(token)


def threads() -> int:
    return _current.get().threads


def workers() -> Workers | None:
    return _current.get().workers


def checkpoint(step: str = "") -> None:
    """Call between kernels, at least twice a second: this is where progress shows and Ctrl-C lands."""
    _current.get().watcher(step)


def blocks(length: int, size: int) -> list[tuple[int, int]]:
    """Cut a range into (start, stop) pairs. They do not depend on the thread count, so neither do sums over them."""
    if 0 < length <= size:
        return [(0, length)]
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[task(item) for item in items]` on all threads, with a checkpoint before each item.

    A single item runs on the calling thread, and so does any `parallel` inside a task.
    """
    work = list(items)
    runtime = _current.get()
    helpers = min(runtime.threads, len(work)) - 1
    if helpers < 1:
        found = []
        for item in work:
            runtime.watcher("")
            found.append(task(item))
        return found
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    tickets = count()

    def drain() -> None:
        with using(replace(runtime, threads=1, workers=None)):
            while not failures and (index := next(tickets)) < len(work):
                try:
                    checkpoint()
                    results[index] = task(work[index])
                except BaseException as failure:
                    failures[index] = failure

    # A pool that outlived the call would hang in a forked child.
    with ThreadPoolExecutor(helpers) as pool:
        for _ in range(helpers):
            pool.submit(drain)
        drain()
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(work))]


def spread(
    task: Callable[[Item], Result], items: Iterable[Item], seconds: float = 0.0, *, threaded: bool = False
) -> Iterator[Result]:
    """`map(task, items)`, or if `threaded`, `parallel`. Where there are workers, they take over what is worth the trip.

    `seconds` is a low guess at the time for all the items, so that large ones need not be tried here first.
    The task and all that it refers to are sent once. The caller may stop early, and later items then raise nothing.
    """
    if found := workers():
        return found.spread(task, list(items), seconds)
    return iter(parallel(task, items)) if threaded else map(task, items)
