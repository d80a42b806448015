"""Every declared clustering function, ready to be called on a table of its kind."""

import re
from dataclasses import dataclass

from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.inputs.documents import Documents
from clusterql.udfs.inputs.graph import Edges
from clusterql.udfs.inputs.series import Steps, WholeSeries
from clusterql.udfs.inputs.stream import Streams
from clusterql.udfs.inputs.vectors import Vectors
from clusterql.udfs.method import METHODS


@dataclass(frozen=True)
class Shape:
    # Like the example table of its kind, but so noisy that a change of order or seed would show.
    noisy: str
    ids: tuple[str, ...]  # the input's columns that name items
    key: str  # the result's
    value: str  # an input column that may be NULL


SHAPES = {
    Documents: Shape(
        """SELECT a.id + 90 * range AS id, concat_ws(' ', array_to_string(string_split(a.text, ' ')[:8], ' '),
                  array_to_string(string_split(b.text, ' ')[:6], ' ')) AS text
           FROM tickets a, range(2), tickets b WHERE b.id = hash(a.id, range) % 90 ORDER BY 1""",
        ("id",),
        "id",
        "text",
    ),
    Edges: Shape(
        """SELECT CAST(hash(range, 's') % 150 AS BIGINT) AS source,
                  CAST(if(range % 3 = 0, hash(range) % 150, source // 25 * 25 + hash(range) % 25) AS BIGINT) AS target,
                  1 + noise(range, 'w') AS weight FROM range(900)""",
        ("source", "target"),
        "node",
        "",
    ),
    Vectors: Shape(
        """SELECT id + 120 * range AS id, age + 14 * noise(id, range) AS age,
                  spend + 250 * noise(range, id) AS spend FROM customers, range(3)""",
        ("id",),
        "id",
        "spend",
    ),
    Steps: Shape("SELECT t, value + 7 * noise(t, 'more') AS value FROM series", ("t",), "t", "value"),
    Streams: Shape(
        "SELECT t, x + 6 * noise(t, 'more') AS x, y + 6 * noise('more', t) AS y FROM readings", ("t",), "t", "x"
    ),
    WholeSeries: Shape(
        """SELECT series_id + 12 * range AS series_id, t, value + 2 * noise(t * 12 + series_id, range) AS value
           FROM heartbeats, range(3) WHERE t < 30 - (series_id + range) % 4""",
        ("series_id",),
        "series_id",
        "value",
    ),
}


@dataclass(frozen=True)
class Subject:
    name: str
    table: str  # the example's, whose clusters are plain to see
    settings: str  # the example's other arguments
    shape: Shape

    def call(self, source="'noisy'", more=""):
        return f"{self.name}({source}{self.settings}{more and ', ' + more})"

    def __str__(self):
        return self.name


def _subject(name):
    table, settings = re.search(rf"{name}\('(\w+)'(.*?)\)", TABLE_FUNCTIONS[name].example).groups()
    return Subject(name, table, settings, SHAPES[type(METHODS[name].kind)])


SUBJECTS = [_subject(name) for name in METHODS]
