"""What the text of a source argument stands for: a name, a path or a query."""

import glob
import re

from clusterql.errors import InputError
from clusterql.sql.text import identifier, literal

_QUERY = re.compile(
    r"""(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+
        (?:select|from|with|values|pivot|unpivot|table)(?:[\s('"*]|/\*)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_FILE = re.compile(r"\.(parquet|csv|tsv|txt|json|jsonl|ndjson)(\.gz|\.zst)?(\?.*)?$", re.IGNORECASE)
_WORKBOOK = re.compile(r"\.(xlsx|xlsm|xlsb|xls|ods)$", re.IGNORECASE)
_LONGEST_LINE = 1 << 26
_PART = r'"(?:[^"]|"")+"|[^".]+'
_NAME = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")


def is_query(text: str) -> bool:
    # "from march.csv" may be a file's name, but as a query it reads a file too.
    return _QUERY.match(text) is not None


def is_folder(text: str) -> bool:
    """A path with no file ending. It needs a slash, as in 'segments/', to differ from a table's name."""
    return not is_query(text) and '"' not in text and not _FILE.search(text) and re.search(r"[/\\]", text) is not None


def _ending(text: str) -> str:
    file = _FILE.search(text)
    return file[1].lower() if file and not is_query(text) else ""


def is_csv(text: str) -> bool:
    return _ending(text) in ("csv", "tsv", "txt")


def is_json(text: str) -> bool:
    return "json" in _ending(text)


def is_workbook(text: str) -> bool:
    return _WORKBOOK.search(text) is not None and not is_query(text)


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
    if is_workbook(text):
        raise InputError(f"{literal(text)} is a workbook. Save the sheet as CSV UTF-8, and give that file")
    if is_folder(text):
        pattern = text if "*" in text else glob.escape(text.rstrip("/\\")) + "/**/*.parquet"
        return f"FROM read_parquet({literal(pattern)}{options})"
    if is_csv(text):
        return csv_rows(text)
    if is_json(text):
        return f"FROM read_json({literal(text)}, sample_size = -1, maximum_sample_files = -1)"
    return f"FROM read_parquet({literal(text)}{options})" if _ending(text) else f"FROM {table_name(text)}"


def csv_rows(path: str, options: str = "") -> str:
    # With types from a sample, DuckDB would round a 2.5 that comes after many whole numbers.
    file = f"read_csv({literal(path)}, sample_size = -1, files_to_sniff = -1{options})"
    # Spreadsheets save their empty rows as separators alone.
    return f"FROM {file} WHERE concat_ws('', UNPACK(COLUMNS(*))) <> ''"


def lines(path: str) -> str:
    """A table of the file's lines, in the column `line`."""
    whole = f"columns = {{line: 'VARCHAR'}}, delim = chr(1), quote = '', escape = '', max_line_size = {_LONGEST_LINE}"
    return f"read_csv({literal(path)}, {whole}, header = false, auto_detect = false, strict_mode = false)"
