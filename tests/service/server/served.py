"""A real `clusterql serve` process, on a free port of the loopback address."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

import clusterql
from tests.conftest import EXAMPLE_HISTORY, EXAMPLE_TABLES

PASSWORD = "sésame"
SHOP = f"""
    {EXAMPLE_TABLES};
    {EXAMPLE_HISTORY};
    CREATE TABLE owners (
        id INTEGER PRIMARY KEY, name VARCHAR NOT NULL UNIQUE, fee DECIMAL(8, 2) DEFAULT 1.5 CHECK (fee > 0),
        tags VARCHAR[], home STRUCT(town VARCHAR)
    );
    CREATE TABLE pets (id BIGINT PRIMARY KEY, owner INTEGER REFERENCES owners (id), born DATE);
    CREATE INDEX pets_born ON pets (born);
    COMMENT ON TABLE owners IS 'Who pays';
    COMMENT ON COLUMN owners.name IS 'In full';
    INSERT INTO owners VALUES (1, 'Ada', 2.25, ['a b', NULL], {{town: 'Bath'}}), (2, 'Bo', NULL, NULL, NULL);
    INSERT INTO pets VALUES (1, 1, '2020-02-29');
    CREATE VIEW segments AS FROM kmeans('customers', 3);
    CREATE SCHEMA other;
    CREATE TABLE other.notes (text VARCHAR);
    CREATE SEQUENCE serials;
"""


def long_fit(seed=0):
    """A fit that starts at once, and takes far longer than any test waits."""
    walks = f"SELECT range // 2000 AS series_id, range % 2000 AS t, sin(range * range + {seed}) AS value"
    return f"SELECT count(*) FROM dtw_pairs('{walks} FROM range(1000000)')"


def make_shop(folder):
    with clusterql.connect(folder / "shop.duckdb") as con:
        con.execute(SHOP)
    return folder / "shop.duckdb"


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class Served:
    process: subprocess.Popen
    port: int
    password: str
    log: object

    @property
    def login(self):
        return {"host": "127.0.0.1", "port": self.port, "user": "clusterql", "password": self.password}

    def connect(self, **changes):
        return pytest.importorskip("psycopg").connect(**(self.login | {"autocommit": True} | changes))

    def signal(self, number):
        self.process.send_signal(number)


def status(con):
    answer = con.execute("SHOW clusterql_status")
    return {column.name: int(value) for column, value in zip(answer.description, answer.fetchone(), strict=True)}


@contextmanager
def serving(file, *options, password=PASSWORD, exit_status=0):
    pytest.importorskip("pg_mimic")
    command = [sys.executable, "-m", "clusterql", "serve", file, "--port", "0", *options]
    environment, log = os.environ | {"CLUSTERQL_PASSWORD": password}, file.with_suffix(".log")
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            password = password or process.stdout.readline().split()[1]
            port = re.search(r"127\.0\.0\.1:(\d+)/", process.stdout.readline())
            assert port, log.read_text()
            yield Served(process, int(port[1]), password, log)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == exit_status
            assert "Traceback" not in log.read_text(), log.read_text()
        finally:
            process.kill()
