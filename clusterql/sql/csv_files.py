"""CSV files as people save them. DuckDB reads them; here are its options, and what it would let pass in silence."""

import glob
import re
from dataclasses import dataclass, replace
from typing import Any

from clusterql.errors import InputError
from clusterql.sql import file_values, source
from clusterql.sql.pipeline import Pipeline
from clusterql.sql.schema import Column, Schema, names
from clusterql.sql.text import listed, literal, struct

_MOST_TITLE_LINES = 12
_FIRST_LINES = 2048  # among which DuckDB looks for the header
_SAMPLED_ROWS = 100_000
_DECIMAL_COMMAS = ", delim = ';', decimal_separator = ','"
_LENIENT = ", ignore_errors = true, strict_mode = false"
_USUAL_NAMES = ("source", "target", "src", "dst", "from", "to", "id", "node", "cluster", "term", "text", "body")
_TOTAL = "(?i)((grand |sub)?totals?|summe|gesamt|合計|総計):?"
_NOTE = r"(?i)(source|notes?|出典) ?[:\x{ff1a}].*|(generated|exported|printed|created) .*|\(?\d+ (rows|records).*"


def is_unnamed(column: Column) -> bool:
    """DuckDB's name for a column without one, or the one that pandas or readr gave it on an earlier trip."""
    return re.fullmatch(r"column\d+|Unnamed: \d+|\.\.\.\d+", column.name) is not None


def _of_like_line_ends(path: str, options: str) -> str:
    """The rows. strict_mode = false would take mixed line ends, but lets a stray quote swallow the rows after it."""
    rows = source.csv_rows(path, options)
    # Whole lines bind in a tenth of the time, and fail only for mixed ends, which may yet be within quotes.
    lines = source.csv_rows(path, ", delim = chr(1), quote = '', escape = '', columns = {line: 'TEXT'}")
    mixed, unread = (f"json_serialize_plan({literal(q)}) ~ '.*(when sniffing|invalid state).*'" for q in (lines, rows))
    cause = f"cannot read {literal(path)}: it mixes kinds of line end, such as CRLF and LF. Save it with one kind"
    return f"FROM query(if(if({mixed}, {unread}, false), error({literal(cause)}), {literal(rows)}))"


def _is_titled(schema: Schema) -> bool:
    """A spreadsheet pads a title with separators, so it passes for a header, and the header makes every column text."""
    others = schema.columns[1:]
    blank = all(map(is_unnamed, others))
    merged = len(others) > 1 and names(others) == [f"{schema.columns[0].name}_{n + 1}" for n in range(len(others))]
    return bool(others) and (blank or merged) and all(column.type == "VARCHAR" for column in schema)


def _is_header(forced: Schema) -> bool:
    """DuckDB takes a header of text with an empty cell, as above an index, for data. `forced` has it for names."""
    blank = [column for column in forced if is_unnamed(column)]
    has_number = any(re.fullmatch(r"[-+\d.,:/ ]+(_\d+)?", column.name) for column in forced)
    return bool(blank) and not has_number and all(c.type == "VARCHAR" or c == forced.columns[0] for c in blank)


def _has_decimal_commas(schema: Schema, with_semicolons: Schema) -> bool:
    """Where every row has them, DuckDB may take the commas for the separator, and then finds no header."""
    if len(with_semicolons.columns) < 2 or any(column.type == "DOUBLE" for column in schema):
        return False
    fits = not all(map(is_unnamed, with_semicolons)) or all(column.is_number for column in with_semicolons)
    same = names(schema) == names(with_semicolons) or (fits and all(map(is_unnamed, schema)))
    return same and any(column.type == "DOUBLE" and not file_values.is_key(column) for column in with_semicolons)


@dataclass(frozen=True)
class CsvFile:
    path: str
    skip: int = 0
    header: bool = False  # whether DuckDB must be told that there is one
    decimal_commas: str = ""  # the options for them, if it has any
    on_trial: bool = False  # options that may change again are not worth a pass over all the rows

    @property
    def _options(self) -> str:
        return f", skip = {self.skip}" * bool(self.skip) + ", header = true" * self.header + self.decimal_commas

    def _sampled(self, options: str = "") -> str:
        return f"FROM read_csv({literal(self.path)}{self._options}{options})"

    @property
    def queries(self) -> list[str]:
        """For the rows, and for two other readings of the file's start, which bind whatever its separator is."""
        rows = self._sampled() if self.on_trial else _of_like_line_ends(self.path, self._options)
        with_semicolons = replace(self, decimal_commas=_DECIMAL_COMMAS)._sampled(_LENIENT)
        return [rows, replace(self, header=True)._sampled(), with_semicolons]

    def corrected(self, schema: Schema, with_header: Schema, with_semicolons: Schema) -> "CsvFile":
        """With the options that the columns of its `queries` call for."""
        if self.skip and (self.skip > _MOST_TITLE_LINES or names(schema) == ["column0"]):
            raise InputError(f"cannot read {literal(self.path)}: found no header that names more than one column")
        if _is_titled(with_header) or (with_semicolons.find("sep=") and not self.skip):
            return replace(self, skip=self.skip + 1, on_trial=True)
        if not self.decimal_commas and _has_decimal_commas(schema, with_semicolons):
            keys = names(c for c in with_semicolons if c.type == "DOUBLE" and file_values.is_key(c))
            as_text = f", types = {struct(dict.fromkeys(keys, literal('VARCHAR')))}" if keys else ""
            return replace(self, decimal_commas=_DECIMAL_COMMAS + as_text)
        if all(map(is_unnamed, schema)) and len(schema.columns) > 1 and _is_header(with_header):
            return replace(self, header=True)
        return replace(self, on_trial=False)

    def tidied(self, pipeline: Pipeline, relation: str, schema: Schema, settings: dict[str, Any]) -> tuple[str, Schema]:
        """The rows, with no spaces around text: those after a separator would make two keys of one.

        `settings` are the call's arguments, where they speak of this file's columns.
        """
        named = [name for value in settings.values() for name in (value if isinstance(value, list) else [value])]
        if not settings.get("columns"):
            schema = schema if schema.columns[0].name in named else _without_index(schema)
            if "nodes" in settings and not settings.get("weight"):
                _refuse_unnamed_weight(self.path, schema)
        if len(schema.columns) == 1 and re.search(r'[,;\t|]|" "|```', schema.columns[0].name):
            raise InputError(
                f"cannot read {literal(self.path)}: its lines do not all have the same number of fields, or spaces "
                "separate them. Look for a footer or a stray line, even one of spaces"
            )
        as_text = self._sampled(", all_varchar = true")
        values = [
            f"trim({c.sql}) AS {c.sql}" if c.type == "VARCHAR" else file_values.checked(pipeline, c, self.path, as_text)
            for c in schema
        ]
        faults = [*_stray_rows(schema), *self._lost_header(schema)]
        if picks_features := "transform" in settings and not settings.get("columns"):
            spaced = "has a space before '\0', so that column is text and no feature. Remove the spaces"
            texts = [column.sql for column in schema if column.type == "VARCHAR" and column.name not in named]
            faults += [(f"{text} ~ '(?i) +(true|false)'", spaced, f"trim({text})") for text in texts]
        errors = [(fault, pipeline.error(f"{literal(self.path)} {cause}", shown)) for fault, cause, shown in faults]
        kept = pipeline.checked("true", *errors)
        sound = pipeline.step("sound", f"FROM {relation} WHERE {kept}")
        checks = self._skipped_rows(pipeline, relation, schema)
        checks += self._unnamed_id(pipeline, sound, schema, settings) if picks_features else []
        return pipeline.step("tidied", f"SELECT {listed(values)} FROM {sound} WHERE {pipeline.after(checks)}"), schema

    def advice(self, schema: Schema) -> str | None:
        doubt = "If it should hold numbers, it may have no rows, or a second line of headings or units. "
        return doubt * all(column.type == "VARCHAR" for column in schema) + (
            "To skip lines above the header, or to read other numbers or dates, give a query such as "
            f"$$FROM read_csv({literal(self.path)}, skip = 2, decimal_separator = ',', dateformat = '%d.%m.%Y')$$"
        )

    def _unnamed_id(self, pipeline: Pipeline, relation: str, schema: Schema, settings: dict[str, Any]) -> list[str]:
        """Whole numbers that all differ, in the first column of numbers. In the last, they must also have no gaps."""
        cuts = schema.find_all([*(settings.get("per") or ()), *filter(None, [settings.get("period")])])
        free = schema.without([*cuts, schema.find(settings.get("time") or "")])
        features = [column for column in free if column.is_number]
        numbers = [column for column in features if column.type != "BOOLEAN"]
        if not (numbers and features[1:] and all(map(is_unnamed, schema))) or settings.get("key") or settings.get("id"):
            return []
        checks = []
        for id, likely in (numbers[0], "true"), (numbers[-1], "max(id) < min(id) + count(*)"):
            start = f"FROM (SELECT {id.sql} AS id, * FROM {relation} WHERE id IS NOT NULL LIMIT {_SAMPLED_ROWS})"
            differ = f"count(DISTINCT row({listed(['id', *(column.sql for column in cuts)])})) = greatest(count(*), 2)"
            others = listed(literal(c.name) for c in features[:10] if c != id) + ", ..." * (len(features) > 10)
            cause = f"has no header, and {id.name} may be an id. Name the features, as in columns := [{others}]"
            rows = f"{start} HAVING bool_and(id % 1 = 0) AND {differ} AND {likely}"
            checks.append(pipeline.refuse(rows, f"{literal(self.path)} {cause}"))
        return checks

    def _skipped_rows(self, pipeline: Pipeline, relation: str, schema: Schema) -> list[str]:
        """If the last rows hold more separators than the others, DuckDB takes all above them for a title."""
        has_header = not all(map(is_unnamed, schema)) and any(column.type != "VARCHAR" for column in schema)
        if has_header or self.skip or glob.has_magic(self.path):  # sniff_csv takes one file
            return []
        skipped = f"(SELECT SkipRows FROM sniff_csv({literal(self.path)}{self._options}))"
        lines = f"FROM (FROM {source.lines(self.path)} LIMIT {_FIRST_LINES}) QUALIFY row_number() OVER () <= {skipped}"
        read = f"(SELECT greatest(count(*), 1) FROM (FROM {relation} LIMIT {_FIRST_LINES}))"
        rows = f"FROM ({lines}) WHERE regexp_matches(line, '^[^#%].*[,;\\t|]') HAVING count(*) > {read}"
        cause = "has more separators after line \0 than before. Quote text that holds one, or name the delim in a query"
        return [pipeline.refuse(rows, f"{literal(self.path)} {cause}", skipped)]

    def _lost_header(self, schema: Schema) -> list[tuple[str, str, str]]:
        """DuckDB takes a header that is short of a name for a title, and the row names under it for data."""
        if len(schema.columns) < 3 or not all(map(is_unnamed, schema)):
            return []
        first = f"(FROM {source.lines(self.path)} LIMIT 1)"
        short = f"regexp_full_match({first}, '[^#%,;\\t|]+([,;\\t|][^,;\\t|]+){{{len(schema.columns) - 2}}}')"
        cause = "has more fields in its rows than in its header, '\0'. Look for R's row names or a decimal comma"
        faults = [(short, cause, first)]
        if (second := schema.columns[1]).type == "VARCHAR":
            split = "has both semicolons and decimal commas, as in '\0'. Remove the lines above its header"
            faults.append((f"regexp_full_match({second.sql}, '\\d+;-?\\d+')", split, second.sql))
        return faults


def _stray_rows(schema: Schema) -> list[tuple[str, str, str]]:
    """For each kind of row that is no data: a condition, a message and the value that it shows."""
    texts = [column for column in schema if column.type == "VARCHAR"]
    if not texts or len(schema.columns) < 2:
        return []
    label = f"trim({texts[0].sql})"

    def alone(among: list[Column]) -> str:
        return "".join(f"{column.sql} IS NULL AND " for column in among if column != texts[0])

    before = schema.columns[: schema.columns.index(texts[0])]
    is_total = f"{alone([*before, *texts])}regexp_full_match({label}, {literal(_TOTAL)})"
    is_note = f"{alone(list(schema))}regexp_full_match({label}, {literal(_NOTE)})"
    faults = [(is_total, "has a row of totals, '\0'. Remove it, or filter it out with a query", label)]
    if texts[0] == schema.columns[0] and not all(map(is_unnamed, schema.columns[1:])):
        faults.append((is_note, "has a footer, '\0'. Remove it, or filter it out with a query", label))
    if len(texts) < len(schema.columns):
        return faults
    # Where all is text, DuckDB takes the first line for the header, whatever it holds.
    pair = [f"lower(trim({column.sql}))" for column in texts[:2]]
    own = [name.lower() for name in names(texts[:2])]
    is_own = " AND ".join(f"{value} = {literal(name)}" for value, name in zip(pair, own, strict=True))
    faults.append((is_own, "repeats its header, '\0', further down. Remove that line", label))
    if not set(own) & set(_USUAL_NAMES):
        is_header = " AND ".join(f"{value} IN ({listed(map(literal, _USUAL_NAMES))})" for value in pair)
        is_data = " OR ".join(f"{value} IN ({listed(map(literal, own))})" for value in pair)
        faults += [
            (is_header, "seems to have a title above the header that starts with '\0'. Remove the title", label),
            (
                is_data,
                "seems to have no header: a name in its first line, '\0', is also a value. Add one",
                literal(str(schema)),
            ),
        ]
    return faults


def _without_index(schema: Schema) -> Schema:
    """pandas and R write their row numbers first, with no name. Beside a result's own columns alone, they are data."""
    index = []
    for column in schema:
        if not (is_unnamed(column) and column.is_number):
            break
        index.append(column)
    rest = schema.without(index)
    return schema if all(map(is_unnamed, rest)) or all(c.name.startswith("cluster") for c in rest) else rest


def _refuse_unnamed_weight(path: str, schema: Schema) -> None:
    """Of edges. Such a column may as well be a time, so it can be neither used nor passed over."""
    unnamed = [column for column in schema.columns[2:3] if is_unnamed(column) and column.is_number]
    if unnamed and not schema.find("weight"):
        raise InputError(
            f"no header names the third column of {literal(path)}. If it holds weights, say weight := "
            f"{literal(unnamed[0].name)}; if not, columns := [{listed(map(literal, names(schema.columns[:2])))}]"
        )
