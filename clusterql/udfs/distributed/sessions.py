"""Which connections have a scheduler."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from clusterql.engine.runtime import Workers

if TYPE_CHECKING:
    from clusterql.udfs.distributed.workers import Scheduler

_schedulers: dict[str, "Scheduler"] = {}


def reach(scheduler: Any) -> "Scheduler | None":
    """From what the user gave: an address, a Dask client, or None."""
    if scheduler is None:
        return None
    if not find_spec("distributed"):
        raise ImportError('scheduler needs Dask. Install it with: pip install ".[distributed]"')
    from clusterql.udfs.distributed.workers import Scheduler

    return Scheduler(scheduler)


def attach(con: object, session: str, scheduler: "Scheduler | None") -> None:
    """For as long as `con` lives: a later connection may get the same session name."""
    if scheduler:
        _schedulers[session] = scheduler
        weakref.finalize(con, _schedulers.pop, session, None)


def scheduler_of(session: str) -> "Scheduler | None":
    return _schedulers.get(session)


def with_scheduler() -> list[str]:
    return list(_schedulers.copy())


@contextmanager
def workers_for(session: str) -> Iterator[Workers | None]:
    """For one step. Its tasks end with it."""
    if scheduler := scheduler_of(session):
        with scheduler.workers() as found:
            yield found
    else:
        yield None
