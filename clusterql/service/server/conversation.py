"""Answers a client's messages, of the simple and the extended protocol, on that client's thread."""

import struct
from collections.abc import Callable
from typing import Any

from pg_mimic import PgError, messages

from clusterql.service.lexing import statements
from clusterql.service.server import errors, rows, types
from clusterql.service.server.control import Control, Portal, Prepared
from clusterql.service.server.parameters import Template
from clusterql.service.server.result import Result, Shape, binary_flags
from clusterql.service.server.session import Session

_FLUSH_BYTES = 2**16


class Conversation:
    """`send` returns once the socket has room again, which is what holds a query to the pace of its reader."""

    def __init__(self, session: Session, send: Callable[[bytes], None]) -> None:
        self._session = session
        self._control = Control(session)
        self._send = send
        self._unsent = bytearray()
        self._skipping = False  # after an error, until the client's next Sync
        self._reported: dict[str, str] = {}
        self._handlers: dict[bytes, tuple[Callable[[bytes], Any], Callable[[Any], None]]] = {
            messages.QUERY: (messages.parse_query, self._query),
            messages.PARSE: (messages.parse_parse, self._parse),
            messages.BIND: (messages.parse_bind, self._bind),
            messages.DESCRIBE: (messages.parse_describe, self._describe),
            messages.EXECUTE: (messages.parse_execute, self._execute),
            messages.CLOSE: (messages.parse_close, self._close),
            messages.FLUSH: (bytes, lambda _: None),
        }

    def answer(self, tag: bytes, payload: bytes) -> bytes:
        """Returns what is left to send."""
        if tag != messages.SYNC and not self._skipping:
            self._attempt(lambda: self._handle(tag, payload))
        if tag in (messages.QUERY, messages.SYNC):
            self._attempt(self._control.rest)
            self._ready()
        elif tag != messages.FLUSH and not self._skipping and len(self._unsent) < _FLUSH_BYTES:
            return b""
        return self._taken()

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            self._unsent += messages.make_error_response(errors.fields(errors.translated(error)))
            self._skipping = True
            self._control.fail()

    def _handle(self, tag: bytes, payload: bytes) -> None:
        try:
            parse, handle = self._handlers[tag]
            message = parse(payload)
        except UnicodeError:
            raise
        except (LookupError, ValueError, struct.error):
            raise PgError(errors.BAD_MESSAGE, f"a message of type {tag!r} is malformed or not supported") from None
        with self._session.working():
            handle(message)

    def _ready(self) -> None:
        self._skipping = False
        reported = self._session.settings.reported
        for name in reported:
            if reported[name] != self._reported.get(name):
                self._unsent += messages.make_parameter_status(name, reported[name])
        self._reported = reported
        self._unsent += messages.make_ready_for_query(self._session.status.encode())

    def _taken(self) -> bytes:
        unsent, self._unsent = self._unsent, bytearray()
        return bytes(unsent)

    def _query(self, script: str) -> None:
        for sql in statements(script) or [""]:
            if self._session.stopped:
                raise self._session.stopped
            with self._session.working():
                result = self._control.run(sql)
                if result.shape:
                    self._tell(result.shape)
                self._stream(result, None)

    def _parse(self, message: messages.ParsedParse) -> None:
        sql, *more = statements(message.sql) or [""]
        if more:
            raise PgError("42601", "cannot insert multiple commands into a prepared statement")
        self._control.keep(message.statement_name, Prepared(Template(sql, message.param_oids, self._session.plan)))
        self._unsent += messages.make_parse_complete()

    def _prepared(self, name: str) -> Prepared:
        if name not in self._control.prepared:
            raise PgError("26000", f'prepared statement "{name}" does not exist')
        return self._control.prepared[name]

    def _bind(self, message: messages.ParsedBind) -> None:
        prepared = self._prepared(message.statement_name)
        sql = prepared.template.filled(message.params, binary_flags(message.param_format_codes, len(message.params)))
        self._control.keep(message.portal_name, Portal(sql, message.result_format_codes, prepared.promised))
        self._unsent += messages.make_bind_complete()

    def _describe(self, message: messages.ParsedDescribeOrClose) -> None:
        if message.kind != messages.TARGET_STATEMENT:
            self._tell(self._control.shape(self._control.portal(message.name)))
            return
        prepared = self._prepared(message.name)
        prepared.template.infer()
        columns = self._control.describe(prepared.template.sample())
        shape = Shape(columns) if columns else None
        prepared.promised = [type.oid for type in shape.types] if shape else None
        self._unsent += messages.make_parameter_description([(t or types.TEXT).oid for t in prepared.template.types])
        self._tell(shape)

    def _execute(self, message: messages.ParsedExecute) -> None:
        result = self._control.opened(self._control.portal(message.portal_name))
        self._stream(result, message.max_rows if message.max_rows > 0 else None)

    def _close(self, message: messages.ParsedDescribeOrClose) -> None:
        if message.kind == messages.TARGET_STATEMENT:
            self._control.prepared.pop(message.name, None)
        else:
            self._control.close_portal(message.name)
        self._unsent += messages.make_close_complete()

    def _tell(self, shape: Shape | None) -> None:
        self._unsent += messages.make_row_description(shape.fields) if shape else messages.make_no_data()

    def _stream(self, result: Result, most: int | None) -> None:
        count = 0
        for batch in result.take(most):
            count += len(batch)
            self._unsent += rows.wire(batch)
            if len(self._unsent) >= _FLUSH_BYTES:
                self._send(self._taken())
            if self._session.stopped:
                break
        if result.shape and self._session.stopped:  # so that a part never passes for the whole
            raise self._session.stopped
        if count == most:
            self._unsent += messages.make_portal_suspended()
        elif result.tag:
            self._unsent += messages.make_command_complete(result.tag.replace("{}", str(count)))
        else:
            self._unsent += messages.make_empty_query_response()
