"""A task's way to a worker, and its run there."""

import io
import pickle
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Reschedule, get_worker

from clusterql.engine import runtime
from clusterql.errors import InputError

VERSION = version("clusterql")


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Numba would send a kernel as its code, which each worker would compile again and never cache."""
        if type(value).__name__ == "CPUDispatcher":
            return _kernel, (value.py_func.__module__, value.py_func.__qualname__)
        return super().reducer_override(value)


def _kernel(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def entry() -> Callable[..., Any]:
    """What Dask calls. It is local so that it travels as code: the scheduler needs no clusterql, and a worker without
    the right one can say so.
    """
    wanted = VERSION

    def clusterql(task: Any, inputs: Any) -> Any:
        try:
            from clusterql.udfs.distributed import tasks

            if tasks.VERSION == wanted:  # noqa: SIM300
                return tasks.run(task, inputs)
            found = f"has clusterql {tasks.VERSION}"
        except ImportError as error:
            found = f"cannot import clusterql ({error})"
        from distributed import get_worker

        return ImportError(f"the worker {get_worker().address} {found}. Install clusterql {wanted} on every worker")

    return clusterql


def run(task: Sequence[bytes], inputs: Sequence[Any]) -> Any:
    """Errors that are meant for the user are passed on as values, since Dask would log each with its arguments."""
    if failures := [value for value in inputs if isinstance(value, Exception)]:
        return failures[0]
    worker = get_worker()
    own = worker.state.tasks.get(worker.get_current_task())

    def watcher(step: str) -> None:
        # Dask cannot stop a thread, and only notes that nobody waits for it.
        if own is None or own.state == "cancelled":
            raise Reschedule

    try:
        with runtime.using(runtime.Runtime(1, watcher)):  # a worker runs a task on each of its threads
            return pickle.loads(b"".join(task))(*inputs)
    except (InputError, MemoryError) as error:
        return error.with_traceback(None)


def run_batch(pieces: int, *shipped: bytes) -> bytes:
    """The first `pieces` are a task and the rest its items. Gives the results up to the first error, and that error."""
    task, items = pickle.loads(b"".join(shipped[:pieces])), pickle.loads(b"".join(shipped[pieces:]))
    results = []
    try:
        for item in items:
            runtime.checkpoint()
            results.append(task(item))
    except InputError as error:
        return dumps((results, error))
    return dumps((results, None))
