"""The server's life, from the first socket to a signal or a fatal error."""

import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from clusterql.service.server.database import Database
from clusterql.service.server.jobs import Jobs
from clusterql.service.server.listener import USER, Listener

_CHECK_SECONDS = 1.0

_log = logging.getLogger("clusterql")


async def serve(
    database: Database, listener: Listener, jobs: Jobs, addresses: Sequence[str], port: int, made_up: str | None
) -> str | None:
    """Until SIGINT or SIGTERM, or until the database fails, and then returns why.

    `made_up` is a password that the operator has yet to learn.
    """
    loop, ending = asyncio.get_running_loop(), asyncio.Event()
    if sys.platform != "win32":
        loop.add_signal_handler(signal.SIGINT, ending.set)
        loop.add_signal_handler(signal.SIGTERM, ending.set)
        loop.add_signal_handler(signal.SIGHUP, jobs.request)
    server = await asyncio.start_server(listener.accept, addresses, port)
    if made_up:
        print(f"Password: {made_up}  (set CLUSTERQL_PASSWORD to choose one)")
    for host, bound, *_ in (socket.getsockname() for socket in server.sockets):
        print(f"Serving postgresql://{USER}@{f'[{host}]' if ':' in host else host}:{bound}/", flush=True)
    working = asyncio.create_task(jobs.keep_running())
    failure = None
    while not (failure or ending.is_set()):
        with suppress(TimeoutError):
            await asyncio.wait_for(ending.wait(), _CHECK_SECONDS)
        failure = await asyncio.to_thread(database.failure)
    _log.info("stopping")
    server.close()
    jobs.stop()
    await asyncio.gather(listener.close(), working)
    return failure
