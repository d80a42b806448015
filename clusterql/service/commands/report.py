"""`clusterql report`."""

import argparse
import sys
from pathlib import Path

import clusterql
from clusterql.errors import InputError
from clusterql.service.cli import Failure
from clusterql.service.commands import Commands


def declare(commands: Commands) -> None:
    report = commands.add_parser("report", help="write one HTML page about a result and its history")
    report.add_argument("table", metavar="TABLE", help="a table, a data file, a folder of Parquet, or a query")
    report.add_argument("--db", metavar="FILE", help="a DuckDB file, which is opened for reading alone")
    report.add_argument("-o", "--output", type=Path, default="report.html", metavar="FILE", help="default: %(default)s")
    report.add_argument("--source", help="the edges, series or documents that were clustered, in any form of TABLE")
    for name, meaning in (
        ("columns", "the features, or an edge's two ends"),
        ("key", "what identifies a row; for series, the id and then the time"),
        ("per", "the columns whose groups were clustered apart"),
    ):
        report.add_argument(f"--{name}", nargs="+", metavar="COLUMN", help=f"{meaning}, if TABLE does not say")
    report.add_argument("--title", help="what the page is called")
    report.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from clusterql.service.report import saving

    given = {name: getattr(options, name) for name in ("source", "columns", "key", "per", "title")}
    try:
        saving.check(options.output)
        with clusterql.connect(options.db or ":memory:", read_only=bool(options.db)) as con:
            report = clusterql.plot(con, options.table, **given)
        report.save(options.output)
    except (InputError, ImportError, OSError) as error:
        raise Failure(f"report: {error}") from None
    for figure in report.figures:
        if figure.failed:
            print(f"{figure.title}: {figure.caption}", file=sys.stderr)
    print(options.output)
