"""DuckDB's errors with PostgreSQL's SQLSTATE codes, by which drivers choose an exception class."""

import logging
import re
import struct

import duckdb
from pg_mimic import PgError

from clusterql.errors import InputError

DENIED = "42501"
UNSUPPORTED = "0A000"
BAD_VALUE = "22023"
OVER_LIMIT = "54000"
CANCELLED = "57014"
BAD_MESSAGE = "08P01"

# The first line that fits: a class, what its message's first line holds, and the code.
_CODES: list[tuple[type[Exception], str, str]] = [
    (duckdb.InterruptException, "", CANCELLED),
    (duckdb.ParserException, "", "42601"),
    (duckdb.PermissionException, "", DENIED),
    (duckdb.Error, r"\w+: permission denied: ", DENIED),
    (duckdb.Error, "read-only mode", "25006"),
    (duckdb.CatalogException, "already exists", "42P07"),
    (duckdb.CatalogException, "(Function|Macro) with name", "42883"),
    (duckdb.CatalogException, "Schema with name", "3F000"),
    (duckdb.CatalogException, "(Table|View) with name", "42P01"),
    (duckdb.CatalogException, "", "42704"),
    (duckdb.BinderException, "Referenced column|does not have a column", "42703"),
    (duckdb.BinderException, "No function matches|does not support the supplied", "42883"),
    (duckdb.BinderException, "Ambiguous", "42702"),
    (duckdb.BinderException, "GROUP BY clause", "42803"),
    (duckdb.BinderException, "", "42000"),
    (duckdb.Error, "(?i)duplicate key", "23505"),
    (duckdb.ConstraintException, "NOT NULL", "23502"),
    (duckdb.ConstraintException, "(?i)foreign key", "23503"),
    (duckdb.ConstraintException, "CHECK", "23514"),
    (duckdb.ConstraintException, "", "23000"),
    (duckdb.TransactionException, "(?i)conflict", "40001"),
    (duckdb.TransactionException, "", "25000"),
    (duckdb.Error, "(?i)division by zero", "22012"),
    (duckdb.OutOfRangeException, "", "22003"),
    (duckdb.ConversionException, "out of range", "22003"),
    (duckdb.ConversionException, "", "22P02"),
    (duckdb.OutOfMemoryException, "", "53200"),
    (duckdb.IOException, "No files found", "58P01"),
    (duckdb.IOException, "", "58030"),
    (duckdb.NotImplementedException, "", UNSUPPORTED),
    (duckdb.InvalidInputException, "", BAD_VALUE),
    (duckdb.Error, "", "XX000"),
    (InputError, "", DENIED),  # from the guard
    (UnicodeError, "", "22021"),
    (struct.error, "", BAD_MESSAGE),
]


def translated(error: Exception) -> PgError:
    if isinstance(error, PgError):
        return error
    # The excerpt would be of the statement as the server rewrote it.
    message = re.sub(r"\s*\nLINE \d+: .*", "", str(error), flags=re.DOTALL)
    # Once rows have begun to come, Arrow raises the error, and only its text says what it was.
    if not isinstance(error, duckdb.Error) and (named := re.match(r"([A-Za-z ]+) Error: ", message)):
        error = getattr(duckdb, f"{named[1].title().replace(' ', '').replace('Io', 'IO')}Exception", duckdb.Error)()
    if "file system operations are disabled" in message:
        message += ". The server reads only the folders that it was given with --allow"
    for kind, pattern, code in _CODES:
        if isinstance(error, kind) and re.search(pattern, message.partition("\n")[0]):
            return PgError(code, message)
    logging.getLogger("clusterql").error("a statement failed unexpectedly", exc_info=error)
    return PgError("XX000", message or repr(error))


def fields(error: PgError, severity: str = "ERROR") -> dict[str, str]:
    return {"S": severity, "V": severity, "C": error.sqlstate, "M": error.message.replace("\0", "\\0")} | error.fields
