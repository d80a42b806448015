"""Accepts sockets: TLS, the password, the limit on connections, and requests to cancel."""

import asyncio
import logging
import secrets
import ssl
import struct
from contextlib import suppress
from itertools import count

from pg_mimic import PgError, ScramSha256AuthPlugin, SimpleIdentityProvider, messages
from pg_mimic.stream import ConnectionClosed
from scramp.core import saslprep

from clusterql.service.server import errors, limits
from clusterql.service.server.client import Client
from clusterql.service.server.database import Database
from clusterql.service.server.stream import Stream

USER = "clusterql"
_PROTOCOL = 3 << 16
_PARTING_SECONDS = 2.0

_log = logging.getLogger("clusterql")
logging.getLogger("pg_mimic.auth").disabled = True  # it logs a traceback for each wrong password


class Listener:
    def __init__(self, database: Database, password: str, tls: ssl.SSLContext | None, most_clients: int) -> None:
        self._database = database
        self._password = saslprep(password)
        self._tls = tls
        self._most_clients = most_clients
        self._clients: dict[int, Client] = {}
        self._sockets: dict[asyncio.StreamWriter, asyncio.Task | None] = {}
        self._pids = count(1)

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._sockets[writer] = asyncio.current_task()
        try:
            if len(self._sockets) - len(self._clients) <= limits.STRANGERS:
                await self._attend(Stream(reader, writer))
        except (ConnectionClosed, OSError):  # TimeoutError and SSLError are of this kind
            pass
        except Exception as error:
            writer.write(messages.make_error_response(errors.fields(errors.translated(error), "FATAL")))
        finally:
            writer.close()
            with suppress(OSError):
                await asyncio.wait_for(writer.wait_closed(), _PARTING_SECONDS)
            writer.transport.abort()
            del self._sockets[writer]

    async def close(self) -> None:
        """Hang up on everyone, which stops their statements and rolls them back."""
        for writer in self._sockets:
            writer.transport.abort()
        await asyncio.gather(*filter(None, self._sockets.values()))

    async def _attend(self, stream: Stream) -> None:
        try:
            async with asyncio.timeout(limits.GREETING_SECONDS):
                startup = await self._greet(stream)
        except (ValueError, struct.error) as error:
            raise PgError(errors.BAD_MESSAGE, "the greeting is malformed") from error
        if startup is None:
            return
        if len(self._clients) >= self._most_clients:
            raise PgError("53300", f"sorry, too many clients already: the limit is {self._most_clients}")
        stream.write(messages.make_authentication_ok())
        stream.most_bytes = limits.MESSAGE_BYTES
        client = Client(stream, next(self._pids))
        self._clients[client.pid] = client
        self._database.sessions += 1
        try:
            await client.serve(self._database, startup)
        finally:
            self._database.sessions -= 1
            del self._clients[client.pid]

    async def _greet(self, stream: Stream) -> dict[str, str] | None:
        """The startup parameters of a client that knows the password, or None after a request to cancel."""
        code, payload = await stream.read_startup_packet()
        for request in (messages.GSSENC_REQUEST_CODE, messages.SSL_REQUEST_CODE):
            if code == request:
                if self._tls and code == messages.SSL_REQUEST_CODE:
                    await stream.encrypt(self._tls)
                else:
                    stream.write(b"N")
                code, payload = await stream.read_startup_packet()
        if code == messages.CANCEL_REQUEST_CODE:  # most drivers send this without TLS
            pid, secret = messages.parse_cancel_request(payload)
            if (client := self._clients.get(pid)) and client.secret == secret:
                client.cancel()
            return None
        if code >> 16 != _PROTOCOL >> 16:
            raise PgError(errors.UNSUPPORTED, "the server speaks version 3.0 of PostgreSQL's protocol")
        if self._tls and not stream.is_encrypted:
            raise PgError("28000", "the server takes only connections with TLS: use sslmode=require")
        if code != _PROTOCOL:  # NegotiateProtocolVersion
            stream.write(b"v" + struct.pack("!iii", 12, _PROTOCOL, 0))
        startup = messages.parse_startup_message(payload)
        user = startup.get("user", "")
        # The library lets a user whom it does not know in with an empty password, so each gets one.
        known = SimpleIdentityProvider({user: self._password if user == USER else secrets.token_hex()})
        if not await ScramSha256AuthPlugin().authenticate(stream, user, known):
            _log.warning("wrong password for %r from %s", user[:64], stream.writer.get_extra_info("peername")[0])
            raise PgError("28P01", f'password authentication failed for user "{user}"')
        return startup
