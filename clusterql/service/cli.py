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

# DuckDB reports Ctrl-C in one of several ways, by which thread it caught running.
_INTERRUPTED = (": interrupted", "Query interrupted", "Interrupted!", "KeyboardInterrupt: ")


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
        if isinstance(error, KeyboardInterrupt) or str(error).partition("\n")[0].endswith(_INTERRUPTED):
            print("Interrupted.", file=sys.stderr)
            return 130
        if not isinstance(error, duckdb.Error):
            raise
        print(error, file=sys.stderr)
        if "could not set lock" in str(error).lower():
            print("If that is clusterql serve, query the server, or let it run the job with --job.", file=sys.stderr)
        return 1
    return 0
