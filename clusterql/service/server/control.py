"""The statements that concern the session itself, most of which DuckDB lacks: transactions, settings and cursors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pg_mimic import PgError

from clusterql.service.lexing import Word, words
from clusterql.service.server import limits
from clusterql.service.server.errors import DENIED, OVER_LIMIT, UNSUPPORTED
from clusterql.service.server.parameters import Template
from clusterql.service.server.result import Result, Shape
from clusterql.service.server.session import QUERY_STARTS, Session
from clusterql.sql.schema import Column
from clusterql.sql.text import identifier, listed, literal
from clusterql.udfs import cache, watch

_LEVEL = re.compile("read (?:un)?committed|repeatable read|serializable")
_ALIASES = {"time zone": "timezone", "names": "client_encoding", "schema": "search_path"}
_ALIASES |= {"transaction isolation level": "transaction_isolation"}
_STATUS = "clusterql_status"


@dataclass
class Prepared:
    template: Template
    promised: list[int] | None = None  # the types of the columns, once the client has been told


@dataclass
class Portal:
    """A statement with its parameters, which may be read in parts. A cursor is one too."""

    sql: str
    formats: Sequence[int] = ()
    promised: list[int] | None = None
    result: Result | None = None
    lasting: bool = False  # WITH HOLD


class Control:
    """Runs any statement, and keeps what the client has named."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.prepared: dict[str, Prepared] = {}
        self.portals: dict[str, Portal] = {}
        self._savepoints: dict[str, bool] = {}  # whether the transaction was pinned by then
        self._before_local: dict[str, str] = {}

    def keep(self, name: str, kept: Prepared | Portal) -> None:
        if name:  # the unnamed one only ever replaces another
            texts = [*(p.template.sql for p in self.prepared.values()), *(p.sql for p in self.portals.values())]
            if len(texts) >= limits.KEPT or sum(map(len, texts)) > limits.KEPT_BYTES:
                raise PgError(OVER_LIMIT, "too many prepared statements and cursors are open. Close some")
        if isinstance(kept, Portal):
            self.close_portal(name)
            self.portals[name] = kept
        else:
            self.prepared[name] = kept

    def portal(self, name: str) -> Portal:
        if name not in self.portals:
            raise PgError("34000", f'cursor "{name}" does not exist')
        return self.portals[name]

    def close_portal(self, name: str) -> None:
        if (portal := self.portals.pop(name, None)) and portal.result:
            self.session.drop(portal.result)

    def opened(self, portal: Portal) -> Result:
        """Runs its statement if that is still to do."""
        portal.result = portal.result or self.run(portal.sql, portal.formats)
        shape = portal.result.shape
        if shape and portal.promised not in (None, [type.oid for type in shape.types]):
            raise PgError(UNSUPPORTED, "cached plan must not change result type", R="RevalidateCachedQuery")
        return portal.result

    def shape(self, portal: Portal) -> Shape | None:
        """A query starts now, since the client will ask for its rows next, and this saves binding it again."""
        if portal.result or any(word.key in QUERY_STARTS for word in words(portal.sql)[:1]):
            return self.opened(portal).shape
        columns = self.describe(portal.sql)
        return Shape(columns, portal.formats) if columns else None

    def describe(self, sql: str) -> Sequence[Column] | None:
        found = words(sql)
        if found and found[0].key == "fetch":
            shape = self.opened(self.portal(_name(found[-1]))).shape
            return shape.columns if shape else None
        if shown := self._shown(found):
            return [Column(name, "VARCHAR") for name in shown]
        return None if not found or self._handler(found) else self.session.describe(sql)

    def run(self, sql: str, formats: Sequence[int] = ()) -> Result:
        found = words(sql)
        if not found:
            return Result("")
        if self.session.status == "E" and found[0].key not in ("commit", "end", "rollback", "abort"):
            raise PgError("25P02", "current transaction is aborted, commands ignored until end of transaction block")
        if shown := self._shown(found):
            values = listed(f"{literal(value)} AS {identifier(name)}" for name, value in shown.items())
            return self.session.read("SHOW", f"SELECT {values}", formats)
        if found[0].key == "fetch":
            return self._fetch(found, formats)
        if found[0].key == "declare":
            return self._declare(sql, found)
        handler = self._handler(found)
        return Result(handler(found)) if handler else self.session.run(sql, formats)

    def rest(self) -> None:
        """The client's turn has ended. Outside a transaction block, what it sent is committed as one."""
        if self.session.status == "I":
            self._leave(commit=True)
        else:
            self.session.rest()

    def fail(self) -> None:
        if self.session.status == "I":
            self._leave(commit=False)
        else:  # DuckDB has no savepoints, so none that was set after a write can be returned to
            self.session.status = "E"
            self.session.finish(commit=False)

    def _handler(self, found: Sequence[Word]) -> Callable[[Sequence[Word]], str] | None:
        if [word.key for word in found[1:2]] == ["variable"]:
            return None
        handlers = dict.fromkeys(("begin", "start"), self._begin) | {"set": self._set, "reset": self._reset}
        handlers |= dict.fromkeys(("commit", "end", "rollback", "abort"), self._end)
        handlers |= dict.fromkeys(("savepoint", "release", "declare"), self._savepoint)
        handlers |= dict.fromkeys(("close", "deallocate", "discard", "unlisten"), self._forget)
        return handlers.get(found[0].key)

    def _begin(self, found: Sequence[Word]) -> str:
        self.session.status = "T"
        self.session.modes |= _modes(found)
        return "BEGIN"

    def _end(self, found: Sequence[Word]) -> str:
        keys = [word.key for word in found]
        if "prepared" in keys or (keys[-1] == "chain" and keys[-2] != "no"):
            raise PgError(UNSUPPORTED, "prepared and chained transactions are not supported")
        if "to" in keys:
            if self._savepoints.get(_name(found[-1]), True):
                raise PgError(
                    UNSUPPORTED, "DuckDB cannot return to a savepoint that was set after a write or a snapshot"
                )
            self.session.finish(commit=False)
            self.session.status = "T"
            return "ROLLBACK"
        commit = keys[0] in ("commit", "end") and self.session.status != "E"
        self._leave(commit=commit)
        return "COMMIT" if commit else "ROLLBACK"

    def _leave(self, *, commit: bool) -> None:
        session = self.session
        session.status, session.modes, self._savepoints = "I", {}, {}
        self.portals = {name: portal for name, portal in self.portals.items() if portal.lasting}
        try:
            session.finish(commit=commit)
        finally:
            session.stopped = None
            while self._before_local:
                session.configure(*self._before_local.popitem())
                session.finish(commit=True)

    def _savepoint(self, found: Sequence[Word]) -> str:
        if self.session.status == "I":
            raise PgError("25P01", "savepoints can only be used in transaction blocks")
        self._savepoints.pop(_name(found[-1]), None)
        if found[0].key == "savepoint":
            self._savepoints[_name(found[-1])] = self.session.is_pinned
        return found[0].key.upper()

    def _set(self, found: Sequence[Word]) -> str:
        scope = found[1].key if len(found) > 2 and found[1].key in ("session", "local", "global") else None
        rest = found[2 if scope else 1 :]
        keys = [word.key for word in rest]
        if scope == "global":
            raise PgError(DENIED, "permission denied: a client may change only its own settings")
        if keys[:1] == ["transaction"]:
            self.session.modes |= _modes(rest)
        elif keys[:1] == ["characteristics"]:
            self.session.settings.values |= {f"default_transaction_{k}": v for k, v in _modes(rest).items()}
        else:
            named = 2 if keys[:2] == ["time", "zone"] else 1
            name, values = _setting(rest[:named]), rest[named + (keys[named : named + 1] in (["to"], ["="])) :]
            if not values:
                raise PgError("42601", "SET needs a name and a value")
            before = self.session.settings.values.get(name, "")
            value = "".join(word.value if word.is_string else word.text for word in values)
            self.session.configure(name, None if values[0].key in ("default", "local") else value)
            if scope == "local":
                self._before_local.setdefault(name, before)
            else:
                self._before_local.pop(name, None)
        return "SET"

    def _reset(self, found: Sequence[Word]) -> str:
        settings, name = self.session.settings, _setting(found[1:])
        for each in [n for n, v in settings.values.items() if v != settings.defaults[n]] if name == "all" else [name]:
            self.session.configure(each, None)
        return "RESET"

    def _shown(self, found: Sequence[Word]) -> dict[str, str] | None:
        """The answer to SHOW, unless it is DuckDB's, as SHOW TABLES is."""
        if not found or found[0].key != "show":
            return None
        session, name = self.session, _setting(found[1:])
        if name == _STATUS:
            status = {"clients": session.database.sessions, "running_fits": watch.running()}
            return {name: str(value) for name, value in (status | cache.active.status()).items()}
        values = session.settings.values | {f"transaction_{m}": session.mode(m) for m in ("isolation", "read_only")}
        return {name: values[name]} if name in values else None

    def _declare(self, sql: str, found: Sequence[Word]) -> Result:
        keys = [word.key for word in found]
        if "for" not in keys[2:-1]:
            raise PgError("42601", "write DECLARE name CURSOR FOR query")
        start = keys.index("for", 2)
        lasting = keys[start - 2 : start] == ["with", "hold"]
        if self.session.status == "I" and not lasting:
            raise PgError("25P01", "DECLARE CURSOR can only be used in transaction blocks")
        portal = Portal(sql[found[start + 1].start :], [int("binary" in keys[2:start])], lasting=lasting)
        if keys[start + 1] in ("insert", "update", "delete") or self.session.describe(portal.sql) is None:
            raise PgError("42601", "a cursor needs a query")
        self.keep(_name(found[1]), portal)
        portal.result = self.session.run(portal.sql, portal.formats)
        if lasting:
            self.session.release(portal.result)
        return Result("DECLARE CURSOR")

    def _fetch(self, found: Sequence[Word], formats: Sequence[int]) -> Result:
        how = re.fullmatch(r"(?:next |forward )?(\d+ |all )?(?:in |from )?", "".join(f"{w.key} " for w in found[1:-1]))
        if not how:
            raise PgError(UNSUPPORTED, "a cursor can only be read forward")
        source = self.opened(self.portal(_name(found[-1])))
        if source.shape and formats and Shape(source.shape.columns, formats).binary != source.shape.binary:
            raise PgError(UNSUPPORTED, "a cursor's format is fixed when it is declared. Use DECLARE ... BINARY CURSOR")
        return source.part("FETCH {}", None if how[1] == "all " else int(how[1] or 1))

    def _forget(self, found: Sequence[Word]) -> str:
        verb, everything = found[0].key, found[-1].key == "all"
        if verb == "close" or (verb == "discard" and everything):
            for name in [name for name in self.portals if name] if everything else [_name(found[-1])]:
                self.close_portal(name)
        if verb == "deallocate" or (verb == "discard" and everything):
            for name in list(self.prepared) if everything else [_name(found[-1])]:
                self.prepared.pop(name, None)
        if verb == "discard" and everything:
            self._reset(found)
        return "CLOSE CURSOR" if verb == "close" else verb.upper() + " ALL" * everything


def _name(word: Word) -> str:
    return word.value if word.text[0] == '"' else word.key


def _setting(found: Sequence[Word]) -> str:
    name = " ".join(word.value.lower() for word in found)
    return _ALIASES.get(name, name)


def _modes(found: Sequence[Word]) -> dict[str, str]:
    text = " ".join(word.key for word in found)
    modes = {"isolation": level[0]} if (level := _LEVEL.search(text)) else {}
    return modes | (
        {"read_only": "on"} if "read only" in text else {"read_only": "off"} if "read write" in text else {}
    )
