"""Tells Ctrl-C and `con.interrupt()` from other errors."""

# DuckDB reports them in one of several ways, by which thread it caught running.
_ENDINGS = (": interrupted", "Query interrupted", "Interrupted!", "KeyboardInterrupt: ")


def is_interrupt(error: BaseException) -> bool:
    return isinstance(error, KeyboardInterrupt) or str(error).partition("\n")[0].endswith(_ENDINGS)
