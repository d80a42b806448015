"""A client that has given its password. Its work runs on a thread of its own, and the event loop watches over it."""

import asyncio
import secrets
import shlex
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from pg_mimic import PgError, messages

from clusterql.service.server.conversation import Conversation
from clusterql.service.server.database import Database
from clusterql.service.server.errors import DENIED
from clusterql.service.server.session import Session
from clusterql.service.server.stream import Stream

_WATCH_SECONDS = 0.05

Answer = TypeVar("Answer")


class Client:
    def __init__(self, stream: Stream, pid: int) -> None:
        self.pid = pid
        self.secret = secrets.randbits(31)
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "client")
        self._session: Session | None = None
        self._cancelled = False

    def cancel(self) -> None:
        """Stop the statement that is running, if one is."""
        self._cancelled = True
        self._watch()

    async def serve(self, database: Database, startup: dict[str, str]) -> None:
        try:
            conversation = await self._work(self._open, database, startup)
            self._stream.write(messages.make_backend_key_data(self.pid, self.secret))
            tag, payload = messages.SYNC, b""
            while tag != messages.TERMINATE and not self._stream.is_gone:
                if answer := await self._work(conversation.answer, tag, payload):
                    await self._stream.send(answer)
                was_idle = tag in (messages.SYNC, messages.QUERY, messages.FLUSH)
                tag, payload = await self._stream.read_message()
                self._cancelled &= not was_idle  # that cancel came too late for its statement
        finally:
            if self._session:
                await self._work(self._session.close)
            self._thread.shutdown(wait=False)

    def _open(self, database: Database, startup: dict[str, str]) -> Conversation:
        session = self._session = Session(database)
        for name, value in _settings(startup).items():
            try:
                session.configure(name, value)
                session.settings.defaults[name] = session.settings.values[name]
            except PgError as error:
                if error.sqlstate != DENIED:  # drivers send some that only PostgreSQL has
                    raise
        return Conversation(session, self._send)

    async def _work(self, task: Callable[..., Answer], *arguments: Any) -> Answer:
        answer = self._loop.run_in_executor(self._thread, task, *arguments)
        while not answer.done():
            await asyncio.wait([answer], timeout=_WATCH_SECONDS)
            self._watch()
        return answer.result()

    def _watch(self) -> None:
        if session := self._session:
            if self._cancelled or self._stream.is_gone:
                session.stop("user request")
            elif time.monotonic() > session.deadline:
                session.stop("statement timeout")

    def _send(self, data: bytes) -> None:
        """From the client's thread. A statement that is stopped need not wait for a reader who has stalled."""

        async def send() -> None:
            with suppress(OSError):
                await self._stream.send(data)
            self._watch()

        sent = asyncio.run_coroutine_threadsafe(send(), self._loop)
        while wait([sent], _WATCH_SECONDS).not_done and not (self._session and self._session.stopped):
            pass


def _settings(startup: dict[str, str]) -> dict[str, str]:
    """Those given by name, and those in `options` as -c name=value."""
    options = [part.removeprefix("-c").lstrip("-").partition("=") for part in shlex.split(startup.get("options", ""))]
    given = startup | {name: value for name, _, value in options if value}
    return {name.lower(): value for name, value in given.items()}
