"""The `clusterql` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

import duckdb

import clusterql
from clusterql.service import demo, output

# DuckDB reports Ctrl-C in one of several ways, by which thread it caught running.
_INTERRUPTED = (": interrupted", "Query interrupted", "Interrupted!", "KeyboardInterrupt: ")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clusterql", description=clusterql.__doc__)
    parser.add_argument("--version", action="version", version=version("clusterql"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    tour = commands.add_parser("demo", help="cluster real data, change it, and see what moved")
    tour.set_defaults(run=lambda _: demo.run())
    sql = commands.add_parser("sql", help="run SQL and print the last statement's result")
    sql.add_argument("query", help="one or more statements, or - to read them from standard input")
    sql.add_argument("--db", default=":memory:", metavar="FILE", help="a DuckDB file; left out, one in memory")
    sql.add_argument("--read-only", action="store_true", help="open the file for reading alone")
    sql.add_argument("--format", choices=output.FORMATS, default="table", help="csv and json print every row")
    sql.set_defaults(run=_sql)
    return parser


def _sql(options: argparse.Namespace) -> None:
    with clusterql.connect(options.db, read_only=options.read_only) as con:
        script = sys.stdin.read() if options.query == "-" else options.query
        result = con.sql(script)
        if result is None:
            return
        # Statements that return no rows of their own answer with a count or a status.
        if result.columns not in (["Count"], ["Success"]) or con.extract_statements(script)[-1].type.name == "SELECT":
            output.FORMATS[options.format](result)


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
