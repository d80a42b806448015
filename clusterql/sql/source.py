"""What the text of a source argument stands for: a name, a path or a query."""

import glob
import re

from clusterql.sql.text import identifier, literal

_QUERY = re.compile(
    r"""(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+
        (?:select|from|with|values|pivot|unpivot|table)(?:[\s('"*]|/\*)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_FILE = re.compile(r"\.(parquet|csv|tsv|txt|json|jsonl|ndjson)(\.gz|\.zst)?(\?.*)?$", re.IGNORECASE)
_PART = r'"(?:[^"]|"")+"|[^".]+'
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")


def is_query(text: str) -> bool:
    # "from march.csv" may be a file's name, but as a query it reads a file too.
    return _QUERY.match(text) is not None


def is_folder(text: str) -> bool:
    """A path with no file ending. It needs a slash, as in 'segments/', to differ from a table's name."""
    return not is_query(text) and '"' not in text and not _FILE.search(text) and re.search(r"[/\\]", text) is not None


def is_csv(text: str) -> bool:
    file = _FILE.search(text)
    return file is not None and file[1].lower() in ("csv", "tsv", "txt") and not is_query(text)


def name_parts(text: str) -> list[str]:
    """`schema.table` as its parts. A part that holds a dot goes in double quotes."""
    if not _NAME.fullmatch(text):
        return [text]
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in re.findall(_PART, text)]


def table_name(text: str) -> str:
    return ".".join(map(identifier, name_parts(text)))


def select_all(text: str, *, stored: bool = False) -> str:
    """A query for all the rows of the source. In `stored` results, a folder named like region=eu sets no column."""
    options = ", hive_partitioning = false" if stored else ""
    if is_query(text):
        return f"FROM query({literal(text)})"
    if is_folder(text):
        pattern = text if "*" in text else glob.escape(text.rstrip("/\\")) + "/**/*.parquet"
        return f"FROM read_parquet({literal(pattern)}{options})"
    file = _FILE.search(text)
    if file is None:
        return f"FROM {table_name(text)}"
    kind = file[1].lower()
    if kind == "parquet":
        return f"FROM read_parquet({literal(text)}{options})"
    if "json" in kind:
        return f"FROM read_json({literal(text)})"
    # Spreadsheets save their empty rows as separators alone.
    return f"FROM read_csv({literal(text)}) WHERE concat_ws('', UNPACK(COLUMNS(*))) <> ''"
