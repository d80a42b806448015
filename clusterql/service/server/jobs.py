"""Scripts that the server runs itself, since no other process can write to the file that it holds."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from clusterql.service.script import Script, ScriptError
from clusterql.service.server.database import Database

_ATTEMPTS = 3  # a client's write may be in the way

_log = logging.getLogger("clusterql")


class Jobs:
    """Runs them in order, each in a transaction: on request, and at each multiple of `every` seconds in UTC."""

    def __init__(self, database: Database, paths: Sequence[Path], every: int | None) -> None:
        self._database = database
        self._paths = paths
        self._every = every
        self._woken = asyncio.Event()
        self._script: Script | None = None
        self._stopped = False

    def request(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()
        if script := self._script:
            script.stop()

    async def keep_running(self) -> None:
        due = 0.0
        while not self._stopped:
            due = (max(time.time(), due) // self._every + 1) * self._every if self._every else math.inf
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), due - time.time() if self._every else None)
            if self._woken.is_set():
                due = time.time()
                self._woken.clear()
            as_of = datetime.fromtimestamp(due, UTC).replace(tzinfo=None).isoformat(" ")
            for path in self._paths:
                try:
                    await asyncio.to_thread(self._run, path, as_of)
                except Exception:  # later runs must still come
                    _log.exception("job %s failed unexpectedly", path)

    def _run(self, path: Path, as_of: str) -> None:
        for attempt in range(1, _ATTEMPTS + 1):
            started = time.monotonic()
            try:
                self._script = Script(path)  # read anew, so that an edit needs no restart
                if self._stopped:
                    return
                with self._database.cursor() as con:
                    self._script.run(con, as_of)
            except ScriptError as error:
                _log.error("job failed as of %s, and stored nothing: %s", as_of, error)
                if error.passing and attempt < _ATTEMPTS:
                    time.sleep(attempt)
                    continue
            else:
                _log.info("job %s done as of %s, in %.1f s", path, as_of, time.monotonic() - started)
            return
