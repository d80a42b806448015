"""`clusterql sql`."""

import argparse
import io
import sys

import clusterql
from clusterql.service import output
from clusterql.service.commands import Commands


def declare(commands: Commands) -> None:
    sql = commands.add_parser("sql", help="run SQL and print the last statement's result")
    sql.add_argument("query", help="one or more statements, or - to read them from standard input")
    sql.add_argument("--db", default=":memory:", metavar="FILE", help="a DuckDB file; left out, one in memory")
    sql.add_argument("--read-only", action="store_true", help="open the file for reading alone")
    sql.add_argument("--format", choices=output.FORMATS, default="table", help="csv and json print every row")
    sql.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    for stream, encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8")):  # whatever the locale
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding)
    with clusterql.connect(options.db, read_only=options.read_only) as con:
        if not sys.stdout.isatty():  # DuckDB would draw it among the rows
            con.execute("SET enable_progress_bar = false")
        script = sys.stdin.read() if options.query == "-" else options.query
        result = con.sql(script)
        if result is None:
            return
        # Statements that return no rows of their own answer with a count or a status.
        if result.columns not in (["Count"], ["Success"]) or con.extract_statements(script)[-1].type.name == "SELECT":
            output.FORMATS[options.format](result)
