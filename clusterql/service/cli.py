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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clusterql", description=clusterql.__doc__)
    parser.add_argument("--version", action="version", version=version("clusterql"))
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").declare(choices)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, 1 for an error in SQL or data, or 130 after Ctrl-C. A wrong command line exits with 2."""
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        return 0
    except (duckdb.Error, KeyboardInterrupt, RuntimeError) as error:
        if isinstance(error, KeyboardInterrupt) or str(error).partition("\n")[0].endswith(_INTERRUPTED):
            print("Interrupted.", file=sys.stderr)
            return 130
        if not isinstance(error, duckdb.Error):
            raise
        print(error, file=sys.stderr)
        return 1
    return 0
