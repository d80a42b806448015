"""CSV files as people save them. DuckDB reads them; here is what it would let pass in silence."""

import re

from clusterql.errors import InputError
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Schema
from clusterql.sql.text import listed, literal


def tidied(pipeline: Pipeline, path: str, relation: str, schema: Schema) -> str:
    """The file's rows, with no spaces around text: those after a separator would make two keys of one."""
    _refuse_misread(path, schema)
    texts = [column for column in schema if column.type == "VARCHAR"]
    if not texts:
        return relation
    trimmed = listed(f"trim({column.sql}) AS {column.sql}" for column in texts)
    is_total = [f"regexp_full_match(trim({texts[0].sql}), '(?i)(grand |sub)?totals?:?')"]
    is_total += [f"{column.sql} IS NULL" for column in texts[1:]]
    message = f"{literal(path)} has a row of totals, '\0'. Remove it, or filter it out with a query"
    kept = pipeline.checked("true", (" AND ".join(is_total), pipeline.error(message, texts[0].sql)))
    return pipeline.step("tidied", f"SELECT * REPLACE ({trimmed}) FROM {relation} WHERE {kept}")


def _refuse_misread(path: str, schema: Schema) -> None:
    unnamed = [column for column in schema.columns[1:] if re.fullmatch(r"column\d+|.*_1", column.name)]
    if len(schema.columns) == 1 and re.search(r"[,;\t|]", schema.columns[0].name):
        cause = "its lines do not all have the same number of fields. Look for a stray line, even one of spaces"
    elif unnamed and schema.columns[0].name != "column0" and all(column.type == "VARCHAR" for column in schema):
        cause = f"its first line ({schema}) looks like a title above the header"
    else:
        return
    raise InputError(f"cannot read {literal(path)}: {cause}")


def advice(path: str) -> str:
    return (
        "To skip lines above the header, or to read decimal commas or other dates, give a query such as "
        f"$$FROM read_csv({literal(path)}, skip = 2, decimal_separator = ',', dateformat = '%d.%m.%Y')$$"
    )
