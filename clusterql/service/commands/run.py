"""`clusterql run`."""

import argparse
import re
import signal
import sys
from datetime import datetime
from pathlib import Path

import duckdb

import clusterql
from clusterql.service import output
from clusterql.service.cli import Failure
from clusterql.service.commands import Commands
from clusterql.service.script import Script, ScriptError, is_passing

_TRY_AGAIN = 75  # EX_TEMPFAIL of sysexits.h


def declare(commands: Commands) -> None:
    run = commands.add_parser(
        "run",
        help="run a script in one transaction, for cron or Airflow",
        epilog="Exits with 0, or having stored nothing: 1 for an error in the script or the data, 2 for a wrong "
        f"command line, {_TRY_AGAIN} if the database is busy and a retry may succeed, 130 or 143 after a signal.",
    )
    run.add_argument("script", type=Path, metavar="JOB.sql")
    run.add_argument("--db", type=Path, required=True, metavar="FILE", help="a DuckDB file")
    run.add_argument("--create", action="store_true", help="make that file if it is not there")
    run.add_argument(
        "--as-of",
        type=_moment,
        metavar="TIME",
        help="an ISO date or time, or a whole number: the versions' as_of, and getvariable('as_of')",
    )
    run.set_defaults(run=_run)


def _moment(text: str) -> str | int:
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2026-03-01, 2026-03-01T06:00:00Z or 2026") from None
    return text


def _run(options: argparse.Namespace) -> None:
    if not options.script.is_file():
        raise Failure(f"There is no script {options.script}", 2)
    if not (options.db.is_file() or options.create):
        raise Failure(f"There is no database {options.db}. To make one, add --create", 2)
    heard: list[int] = []
    try:
        script = Script(options.script)

        def stop(number: int, _: object) -> None:
            heard.append(number)
            script.stop()

        handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            _commit_and_print(script, options)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    except ScriptError as error:
        status = 128 + heard[0] if heard else _TRY_AGAIN if error.passing else 1
        raise Failure(f"{error}\nNothing was stored.", status) from None


def _commit_and_print(script: Script, options: argparse.Namespace) -> None:
    try:
        con = clusterql.connect(options.db)
    except duckdb.Error as error:
        raise ScriptError(str(options.db), error, passing=is_passing(error)) from None
    with con:
        # Printing comes after the commit, so that a reader who leaves early cannot undo the run.
        for table in script.run(con, options.as_of):
            if table.num_rows:
                output.FORMATS["table"](con.from_arrow(table))
        sys.stdout.flush()
