import signal
from pathlib import Path

import pytest

import clusterql

EXAMPLE_TABLES = (Path(__file__).parents[1] / "examples" / "tables.sql").read_text()
EXAMPLE_HISTORY = """
    CREATE TABLE communities AS FROM first_version($$FROM leiden('edges')$$);
    INSERT INTO edges VALUES (24, 25), (25, 26);
    INSERT INTO communities FROM next_version('communities', $$FROM leiden('edges')$$);
"""


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and a test that sends it would wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def con():
    with clusterql.connect() as connection:
        yield connection


@pytest.fixture
def examples(con):
    """A connection with the tables that the documented examples use."""
    return con.execute(EXAMPLE_TABLES)
