"""The files of the bayon tool: a line for each document or centroid, with its id, then term and weight in turn."""

from clusterql.sql import source
from clusterql.sql.pipeline import Pipeline


def read(pipeline: Pipeline, path: str) -> str:
    lines = f"SELECT string_split(trim(rtrim(line, e' \\t\\r')), chr(9)) AS fields FROM {source.lines(path)}"
    split = pipeline.step("lines", f"FROM ({lines}) WHERE fields <> ['']")
    twice = f"FROM {split} GROUP BY trim(fields[1]) HAVING count(*) > 1"
    once = pipeline.after([pipeline.refuse(twice, "more than one line has the id '\0'", "trim(fields[1])")])
    start = "left(array_to_string(fields, ' '), 60)"
    sound = pipeline.checked(
        "true",
        (
            "len(fields) = 1 AND regexp_matches(fields[1], '[ ,;|`]')",
            pipeline.error(
                "the line '\0' has no tab. Fields must be separated by tabs, with no title above them", start
            ),
        ),
        ("len(fields) % 2 = 0", pipeline.error("the line '\0' has a term without a weight, or lacks its id", start)),
        ("fields[1] = ''", pipeline.error("the line '\0' has no id", start)),
    )
    # A line with an id alone is an empty document, which keeps a row.
    places = "unnest(generate_series(2, greatest(len(fields), 2), 2))"
    cells = f"SELECT trim(fields[1]) AS id, fields, {places} AS place FROM {split} WHERE {sound} AND {once}"
    cells = f"SELECT id, trim(fields[place]) AS term, fields[place + 1] AS given FROM ({cells})"
    weight = "TRY_CAST(given AS DOUBLE)"
    message = "the term '\0' of '\0' has the weight '\0', which is no number. Look for a header or a decimal comma"
    weight = pipeline.checked(
        weight,
        (f"{weight} IS NULL AND term IS NOT NULL", pipeline.error(message, "term", "id", "given")),
        ("term = ''", pipeline.error("'\0' has a weight without a term. Look for a row of totals", "id")),
    )
    return f"SELECT id, term, {weight} AS weight FROM ({cells})"
