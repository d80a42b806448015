"""The `clusterql` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

import duckdb

import clusterql
from clusterql.service import commands
from clusterql.service.interrupts import is_interrupt

# For errors of DuckDB's that do not name their likely cause.
_HINTS = {
    "could not set lock": "If that is clusterql serve, query the server, or let it run the job with --job.",
    "error when sniffing": "Look for a footer, a row with too many or too few fields, or a quote that is never closed.",
}


class Failure(Exception):
    """Ends a command with this message and exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    """With the command that the arguments name, or else with all."""
    parser = argparse.ArgumentParser(prog="clusterql", description=clusterql.__doc__)
    parser.add_argument("--version", action="version", version=version("clusterql"))
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in iter_modules(commands.__path__)]
    for name in [name for name in names if name in arguments[:1]] or names:
        import_module(f"{commands.__name__}.{name}").declare(choices)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, 1 for an error in SQL or data, 130 after Ctrl-C, or a `Failure`'s. A wrong command line exits 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments).parse_args(arguments)
    try:
        options.run(options)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        return 0
    except Failure as failure:
        print(failure, file=sys.stderr)
        return failure.status
    except (duckdb.Error, KeyboardInterrupt, RuntimeError) as error:
        if is_interrupt(error):
            print("Interrupted.", file=sys.stderr)
            return 130
        if not isinstance(error, duckdb.Error):
            raise
        print(error, *(hint for sign, hint in _HINTS.items() if sign in str(error).lower()), sep="\n", file=sys.stderr)
        return 1
    return 0
