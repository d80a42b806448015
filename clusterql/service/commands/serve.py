"""`clusterql serve`."""

import argparse
import ipaddress
import logging
import os
import re
import secrets
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from clusterql.errors import InputError
from clusterql.service.cli import Failure
from clusterql.service.commands import Commands
from clusterql.service.script import Script, ScriptError

if TYPE_CHECKING:
    import ssl

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def declare(commands: Commands) -> None:
    serve = commands.add_parser(
        "serve",
        help="serve a database to BI tools, by PostgreSQL's protocol",
        epilog="The user is clusterql. The password is CLUSTERQL_PASSWORD, or else made up and printed.",
    )
    add = serve.add_argument
    add("file", type=Path, metavar="FILE", help="a DuckDB file")
    add("--host", default="127.0.0.1", help="the address to listen on. Any but loopback needs TLS")
    add("--port", type=_whole, default=5433, metavar="N", help="0 takes a free one (default: 5433)")
    add("--tls-cert", type=Path, metavar="PEM", help="a certificate. Connections without TLS are then refused")
    add("--tls-key", type=Path, metavar="PEM", help="its key, if that is in a file of its own")
    add("--write", action="store_true", help="let clients write")
    add("--allow", type=Path, action="append", default=[], metavar="FOLDER", help="let SQL read files there")
    add("--timeout", type=_seconds, default=300, metavar="TIME", help="for a statement; 0 for none (default: 5m)")
    add("--max-connections", type=_whole, default=100, metavar="N", help="(default: 100)")
    add("--cache-mb", type=_whole, default=256, metavar="N", help="memory for the answers of fits (default: 256)")
    add("--job", type=Path, action="append", default=[], metavar="JOB.sql", help="a script to run at each SIGHUP")
    add("--every", type=_seconds, metavar="TIME", help="run the jobs this often too, such as 15m or 1d")
    serve.set_defaults(run=_run)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _seconds(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([smhd]?)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 30s, 15m, 6h or 1d")
    return int(match[1]) * _SECONDS[match[2] or "s"]


def _run(options: argparse.Namespace) -> None:
    if not find_spec("pg_mimic"):
        raise Failure('clusterql serve needs the server extra. In a clone of the project: pip install ".[server]"')
    if not options.file.is_file():
        raise Failure(f"There is no database {options.file}", 2)
    if options.every and not options.job:
        raise Failure("--every needs a --job to run", 2)
    try:
        for path in options.job:
            Script(path)
        _serve(options)
    except (InputError, ScriptError) as error:
        raise Failure(str(error), 2) from None
    except (OSError, OverflowError) as error:
        raise Failure(f"Cannot listen on {options.host}, port {options.port}: {error}") from None


def _serve(options: argparse.Namespace) -> None:
    import asyncio

    from clusterql.service.server.database import Database, Options
    from clusterql.service.server.jobs import Jobs
    from clusterql.service.server.listener import Listener
    from clusterql.service.server.serving import serve

    tls = _tls(options.tls_cert, options.tls_key)
    # The addresses that are checked are the ones that are bound, whatever the name resolves to later.
    found = socket.getaddrinfo(options.host or None, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    addresses = sorted({str(address[0]) for *_, address in found})
    if not tls and not all(ipaddress.ip_address(address).is_loopback for address in addresses):
        raise InputError(f"--host {options.host} is open to other machines, so it needs --tls-cert and --tls-key")
    chosen = os.environ.get("CLUSTERQL_PASSWORD")
    password = chosen or secrets.token_urlsafe(18)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("clusterql").setLevel(logging.INFO)
    database = Database(
        Options(options.file, options.allow, options.write, bool(options.job), options.timeout, options.cache_mb << 20)
    )
    try:
        listener = Listener(database, password, tls, options.max_connections)
        jobs = Jobs(database, options.job, options.every)
        failure = asyncio.run(serve(database, listener, jobs, addresses, options.port, None if chosen else password))
    finally:
        database.close()
    if failure:
        raise Failure(f"{failure}\nThe server has stopped. Start it again once the cause is gone.")


def _tls(certificate: Path | None, key: Path | None) -> "ssl.SSLContext | None":
    import ssl

    if not certificate:
        if key:
            raise InputError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise InputError(f"--tls-cert and --tls-key must be a certificate and its key, as PEM files: {error}") from None
    return context
