"""Finds the form that documents come in: raw text, a list of tokens, or a row for each term."""

from dataclasses import dataclass

from clusterql.errors import InputError
from clusterql.sql.csv_files import is_unnamed
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import listed
from clusterql.udfs.inputs import features

TEXT_NAMES = ("text", "tokens", "body", "content")


def _is_text(column: Column) -> bool:
    return column.is_text or column.type == '"NULL"'


def _is_tokens(column: Column) -> bool:
    return column.element is not None and _is_text(column.element)


@dataclass(frozen=True)
class Form:
    name: str  # text, tokens or sparse
    columns: list[Column]
    key: list[Column]  # none where each row is a document without one

    @classmethod
    def of(cls, free: Schema, whole: Schema, named: list[str] | None, key: list[Column]) -> "Form":
        """`free` are those of the `whole` source's columns that are neither `per` nor `period`."""
        columns = whole.require_all(named, "columns") or _usual(free.without(key))
        rest = free.without(columns)
        key = key or [c for c in (rest.find("id"), *(c for c in rest if c.is_named_as_id)) if c][:1]
        first, *others = columns
        is_term = first.name.lower() == "term" or any(column.is_number for column in others)
        if is_term and (_is_text(first) or first.is_integer) and len(others) < 2:
            if others and not others[0].is_number:
                raise InputError(
                    f"the weight {others[0].sql} is {others[0].type} and not a number "
                    "(a decimal comma will do that). Cast it"
                )
            if not (key := key or list(rest.columns[:1])):
                raise InputError(f"rows of terms need a column id that names their document, but have only: {whole}")
            return cls("sparse", columns, key)
        if not others and _is_tokens(first):
            return cls("tokens", columns, key)
        if odd := [column for column in columns if not _is_text(column)]:
            raise InputError(
                f"the column {odd[0].sql} is {odd[0].type}. Documents are columns of text, one list of tokens, "
                "or a term and its weight"
            )
        return cls("text", columns, key)

    def values(self, pipeline: Pipeline) -> dict[str, str]:
        """The part of a frame that holds the documents."""
        first = self.columns[0].sql
        if self.name == "tokens":
            return {"tokens": f"CAST({first} AS VARCHAR[])"}
        if self.name == "text":
            texts = [f"CAST({column.sql} AS VARCHAR)" for column in self.columns]
            return {"text": f"encode({texts[0] if len(texts) == 1 else f'concat_ws(chr(10), {listed(texts)})'})"}
        values = {"term": f"CAST({first} AS VARCHAR)"}
        for column in self.columns[1:]:
            weight = f"coalesce(CAST({column.sql} AS DOUBLE), 0)"
            message = "the term '\0' of the document \0 has the weight \0. It must be finite, 0 or more"
            error = pipeline.error(message, first, self.key[-1].sql, weight)
            values["weight"] = pipeline.checked(weight, (f"NOT ({weight} >= 0 AND isfinite({weight}))", error))
        return values


def _usual(schema: Schema) -> list[Column]:
    if text := schema.find(*TEXT_NAMES[:2]):
        return [text]
    if term := schema.find("term"):
        return [column for column in (term, schema.find("weight", "count")) if column]
    found = [c for c in schema if (c.type == "VARCHAR" or _is_tokens(c)) and not features.is_reserved(c)]
    found = [column for column in found if not is_unnamed(column)] or found
    if found and is_unnamed(found[0]) and len(schema.columns) == 3 and schema.columns[2].is_number:
        raise InputError("no header says what the columns are. Add one, such as id,term,weight or id,text,stars")
    if text := schema.find(*TEXT_NAMES) or (found[0] if len(found) == 1 else None):
        heading = schema.find("subject", "title")
        return [heading, text] if heading in found and heading and heading != text else [text]
    if found:
        raise InputError(f"any of {', '.join(names(found[:10]))} may hold the text. Choose with columns := [...]")
    advice = ". Join the labels to their documents" if schema.find("cluster") else ""
    raise InputError(f"found no column of text or tokens, nor term and weight, among: {schema.with_types}{advice}")
