"""A client's socket: pg-mimic's framing, with a limit on a message's size, and TLS."""

import asyncio
import socket
import ssl

from pg_mimic import PgError
from pg_mimic.stream import PgStream

from clusterql.service.server import limits
from clusterql.service.server.errors import BAD_MESSAGE, OVER_LIMIT

# A peer that lost its power or its network closes nothing. These find it out in two minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


class Stream(PgStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(reader, writer)
        self.most_bytes = limits.GREETING_BYTES
        self.is_encrypted = False
        own = writer.get_extra_info("socket")
        own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                own.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    @property
    def is_gone(self) -> bool:
        # at_eof() would stay false behind a Terminate message that is not yet read.
        return self.writer.is_closing() or self.reader._eof

    async def _read_exactly(self, n: int) -> bytes:
        if n > self.most_bytes:
            raise PgError(OVER_LIMIT, f"a message of {n:,} bytes is over the limit of {self.most_bytes:,}")
        return await super()._read_exactly(n)

    async def send(self, data: bytes) -> None:
        if not self.writer.is_closing():
            self.write(data)
        await self.drain()

    async def encrypt(self, context: ssl.SSLContext) -> None:
        if self.reader._buffer:
            raise PgError(BAD_MESSAGE, "unencrypted data came after the request for TLS")
        self.write(b"S")
        await self.writer.start_tls(context)
        self.is_encrypted = True
