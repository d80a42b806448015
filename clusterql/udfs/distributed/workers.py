"""The engine's `Workers`, on a Dask cluster."""

import asyncio
import pickle
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, Future, KilledWorker

from clusterql.engine import runtime
from clusterql.engine.runtime import Held, Item, Result
from clusterql.errors import InputError
from clusterql.udfs.distributed.tasks import dumps, entry, run_batch

WORTH_SECONDS = 0.25  # less work than this stays here
TIMEOUT_SECONDS = 30  # without an answer, or without a worker. Dask's setting clusterql.timeout overrides it
_CONNECT_SECONDS = 10
_BATCHES_PER_THREAD = 8
_PIECE_BYTES = 8_000_000  # Dask warns of a larger message
_INLINE_BYTES = 100_000
_POLL_SECONDS, _ASK_SECONDS = 0.05, 0.5
_GONE = "the Dask scheduler has gone or dropped the work, or its client is closed. Connect again"


def _timeout() -> float:
    return float(dask.config.get("clusterql.timeout", TIMEOUT_SECONDS))


class Scheduler:
    """A client that was made from an address is closed with the last connection that uses it."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Client) and not given.asynchronous:
            self._client = given
        elif isinstance(given, str) and given.strip():
            try:
                self._client = Client(given, timeout=min(_timeout(), _CONNECT_SECONDS), set_as_default=False)
            except (OSError, ValueError) as error:
                raise ConnectionError(f"found no Dask scheduler at {given!r}: {error}") from None
            weakref.finalize(self, _close, self._client).atexit = False
        else:
            raise TypeError(f"scheduler must be an address such as 'tcp://host:8786' or a Dask Client, not {given!r}")

    @contextmanager
    def workers(self) -> Iterator["DaskWorkers"]:
        workers = DaskWorkers(self._client)
        try:
            yield workers
        finally:
            workers.release()


def _close(client: Client) -> None:
    """The garbage collector may call this on any thread, and closing waits for the client's own."""
    threading.Thread(target=client.close, daemon=True).start()


class DaskWorkers:
    """Everything that a worker holds comes from a task, never from `scatter`, so Dask can make it again."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._started: weakref.WeakValueDictionary[Any, Future] = weakref.WeakValueDictionary()
        self._shipped: tuple[Any, list[Held]] = None, []

    def release(self) -> None:
        for future in list(self._started.values()):
            future.release()

    def spread(self, task: Callable[[Item], Result], items: Sequence[Item], seconds: float) -> Iterator[Result]:
        """Items run here until the rest look long enough. The first may have had to compile, so it does not count."""
        spent = 0.0
        for done, item in enumerate(items):
            left = len(items) - done
            if left > 1 and max(seconds, min(spent, spent * left / max(done - 1, 1))) >= WORTH_SECONDS:
                yield from self._send(task, items[done:])
                return
            runtime.checkpoint()
            began = time.monotonic()
            result = task(item)
            spent += time.monotonic() - began if done else 0.0
            yield result

    def start(self, tasks: Sequence[Callable[..., Any]], inputs: Sequence[Sequence[Held]]) -> list[Held]:
        """The nth task goes to the same worker each time, and so to what the nth of an earlier call left there."""
        shipped = {key: self._ship(task, _INLINE_BYTES) for key, task in {id(task): task for task in tasks}.items()}
        homes, started = self._homes(), [None] * len(tasks)
        for first, home in enumerate(homes[: len(tasks)]):
            own = slice(first, None, len(homes))
            arguments = [shipped[id(task)] for task in tasks[own]], [list(some) for some in inputs[own]]
            started[own] = self._submit("part", home, entry(), *arguments)
        return started

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        values = self._wait(lambda: self._client.gather(list(held), asynchronous=True))
        for value in values:
            if isinstance(value, Exception):
                raise InputError(str(value)) if isinstance(value, ImportError) else value
        return values

    def _send(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        if self._shipped[0] is not task:
            self._shipped = task, self._ship(task, 0)
        shared, homes, batches = self._shipped[1], self._homes(), []
        run = dumps(partial(run_batch, len(shared)))
        cuts = runtime.blocks(len(items), -(-len(items) // (_BATCHES_PER_THREAD * len(homes))))
        for (start, stop), home in zip(cuts, cycle(homes)):
            runtime.checkpoint("sending work")
            own = self._ship(items[start:stop], _PIECE_BYTES, home)
            batches += self._submit("batch", home, entry(), [[run]], [[*shared, *own]])
        count = len(batches)
        while batches:
            runtime.checkpoint(f"{count - len(batches)} of {count} tasks")
            results, error = pickle.loads(self.fetch([batches.pop(0)])[0])
            yield from results
            if error:
                raise error

    def _ship(self, value: Any, inline: int, home: str | None = None) -> list[Held]:
        """Its bytes, in pieces that each worker fetches once. Up to `inline` bytes go with each task instead."""
        data = dumps(value)
        if len(data) <= inline:
            return [data]
        pieces = runtime.blocks(len(data), _PIECE_BYTES)
        return [self._submit("piece", home, bytes, [data[start:stop]])[0] for start, stop in pieces]

    def _submit(self, name: str, home: str | None, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """Left to itself, Dask would queue all the tasks that share an input on the one worker that has it."""
        runtime.checkpoint()
        self._require_open()
        keys = [f"clusterql_{name}-{uuid4().hex}" for _ in arguments[0]]
        placed: dict[str, Any] = {"workers": [home], "allow_other_workers": True} if home else {}
        started = self._client.map(function, *arguments, key=keys, fifo_timeout="0 ms", **placed)
        self._started.update(zip(keys, started, strict=True))
        return started

    def _homes(self) -> list[str | None]:
        """Each worker once for each of its threads, with every worker's first turn before any second one."""
        threads = self._wait(self._threads)
        turns = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
        return [worker for _, worker in turns] or [None]

    def _threads(self) -> Awaitable[dict[str, int]]:
        return self._client.nthreads(asynchronous=True)

    def _wait(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """The answer, for as long as the scheduler keeps saying that it has workers."""
        answer, question = self._ask(request), None
        asked = staffed = time.monotonic()
        try:
            while not futures.wait([answer], _POLL_SECONDS).done:
                runtime.checkpoint()
                self._require_open()
                if question is None and time.monotonic() - asked > _ASK_SECONDS:
                    question, asked = self._ask(self._threads), time.monotonic()
                elif question is not None and question.done():
                    if question.result():
                        staffed = time.monotonic()
                    elif time.monotonic() - staffed > _timeout():
                        raise InputError("the Dask scheduler has no workers. Start some, or connect without it")
                    question = None
                elif question is not None and time.monotonic() - asked > _timeout():
                    raise TimeoutError
            return answer.result()
        except KilledWorker:
            raise InputError("one task ended several Dask workers in a row. They may need more memory") from None
        except (futures.CancelledError, asyncio.CancelledError, OSError):
            raise InputError(_GONE) from None
        finally:
            for pending in filter(None, (answer, question)):
                pending.cancel()

    def _ask(self, request: Callable[[], Awaitable[Any]]) -> futures.Future[Any]:
        """The client's blocking calls could wait for ever, and would not hear of an interrupt."""

        async def ask() -> Any:
            self._require_open()
            return await request()

        self._require_open()
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(ask(), loop.asyncio_loop)

    def _require_open(self) -> None:
        if self._client.status != "running":
            raise InputError(_GONE)
