"""A client's own settings, by PostgreSQL's names. None of them reaches another client."""

import re

from pg_mimic import PgError

from clusterql.service.server.errors import BAD_VALUE, DENIED

VERSION = "15.0 (clusterql)"
# Clients hear of these when they connect, and whenever one changes.
REPORTED = {
    "server_version": VERSION,
    "server_encoding": "UTF8",
    "client_encoding": "UTF8",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "integer_datetimes": "on",
    "standard_conforming_strings": "on",
    "is_superuser": "off",
    "session_authorization": "clusterql",
    "TimeZone": "UTC",
    "application_name": "",
}
_FIXED = {"server_version_num": "150000", "max_identifier_length": "63", "max_index_keys": "32", "lc_collate": "C"}
_FIXED |= {"default_table_access_method": "heap"}
# Drivers set these, which have no effect here.
_IDLE = {"extra_float_digits": "1", "client_min_messages": "notice", "jit": "off", "lock_timeout": "0"}
_IDLE |= {"idle_in_transaction_session_timeout": "0", "row_security": "on", "geqo": "on", "work_mem": "4MB"}
_OWN = {"search_path": "main", "default_transaction_isolation": "read committed", "bytea_output": "hex"}
# Another value would change how the server writes, so these take only what it does anyway.
_ONLY = {"client_encoding": "utf-?8|unicode|sql_ascii", "datestyle": r"iso(\s*,\s*\w+)?", "intervalstyle": "postgres"}
_ONLY |= {"standard_conforming_strings": "on", "bytea_output": "hex"}
_FREE = {*_IDLE, "application_name", "timezone", "search_path", "statement_timeout"}
_FREE |= {"default_transaction_isolation", "default_transaction_read_only"}
_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}


class Settings:
    def __init__(self, timeout: float, write: bool) -> None:
        self.defaults = {name.lower(): value for name, value in (REPORTED | _FIXED | _IDLE | _OWN).items()}
        self.defaults["statement_timeout"] = f"{timeout:g}s" if timeout else "0"
        self.defaults["default_transaction_read_only"] = "off" if write else "on"
        self.values = dict(self.defaults)

    def checked(self, name: str, value: str | None) -> str:
        """The value that a setting would take. None is its default."""
        if name not in _FREE and name not in _ONLY:
            raise PgError(DENIED, f'permission denied: "{name}" is not a setting that a client may change')
        if name in _ONLY and value is not None and not re.fullmatch(_ONLY[name], value.strip("'"), re.IGNORECASE):
            raise PgError(BAD_VALUE, f"{name} can only be {self.values[name]}")
        if value is None or name in _ONLY:
            return self.defaults[name]
        if name == "statement_timeout":
            _seconds(value)
        if name == "default_transaction_read_only":
            return "on" if value.lower() in ("on", "true", "yes", "1") else "off"
        return value

    @property
    def timeout(self) -> float:
        return _seconds(self.values["statement_timeout"])

    @property
    def reported(self) -> dict[str, str]:
        return {name: self.values[name.lower()] for name in REPORTED}


def _seconds(text: str) -> float:
    match = re.fullmatch(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(_SECONDS)})?\s*", text)
    if not match:
        raise PgError(BAD_VALUE, f"statement_timeout must be milliseconds, or like '30s' or '5min', not {text!r}")
    return float(match[1]) * _SECONDS[match[2] or "ms"]
