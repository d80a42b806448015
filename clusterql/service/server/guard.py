"""What a client's SQL may not hold, whatever DuckDB's locked settings would let through.

The same check runs on each statement and on each source argument of our functions. Nothing else turns text into SQL,
since the functions that would are refused.
"""

import re
from collections.abc import Sequence

import duckdb

from clusterql.errors import InputError
from clusterql.service.lexing import Word, words

# Any other built-in table function is refused, so that one which a later DuckDB brings starts out closed. Those left
# out run text as SQL, take raw pointers, read any bytes, or change or show what belongs to other connections.
_HARMLESS = re.compile(
    "range|generate_series|unnest|repeat|repeat_row|json_each|json_tree|glob|query_table|summary|test_all_types"
    "|pg_timezone_names|icu_calendar_names|pragma_(collations|database_size|show|table_info|version)"
    "|duckdb_(columns|constraints|databases|dependencies|functions|indexes|keywords|memory|schemas|sequences|settings"
    "|tables|triggers|types|variables|views)"
)
_READER = re.compile("read_(csv|json|ndjson)(_auto)?|read_parquet|parquet_(scan|schema|metadata)")
# DuckDB always lets SQL open the served file and its log. Their names do not end like these.
DATA_FILE = re.compile(r"\.(parquet|csv|tsv|txt|json|jsonl|ndjson)(\.gz|\.zst)?\Z", re.IGNORECASE)
_INTERNAL = "_clusterql_"
# The parser takes these for spaces, and the tokenizer for letters.
_ODD_SPACE = re.compile("[\u00a0\u1680\u180e\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]")


class Guard:
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        built_in = con.execute("SELECT function_name FROM duckdb_functions() WHERE function_type = 'table'").fetchall()
        self._refused = {name for (name,) in built_in if not (_HARMLESS.fullmatch(name) or _READER.fullmatch(name))}
        self._refused.add("json_serialize_plan")  # a scalar function, but it binds its text

    def check(self, sql: str) -> None:
        found = words(sql)
        for place, word in enumerate(found):
            if _ODD_SPACE.search(re.split(r"""['"`]|(?<=.)\$""" if word.is_string else '["`]', word.text)[0]):
                raise _denied("the SQL holds a non-breaking or zero-width space. Type a plain one")
            is_called = place + 1 < len(found) and found[place + 1].text == "("
            if word.is_string:
                if is_called:
                    raise _denied("a name goes in double quotes, not single ones")
                continue
            name = word.value.lower()
            if _INTERNAL in name:
                raise _denied(f"names with {_INTERNAL} are the server's own")
            if word.key == "copy":  # it may stand in a WITH clause too
                raise _denied('the server runs no COPY. If this is a column, write "copy"')
            if is_called:
                if name in self._refused:
                    raise _denied(f"the server does not run {name}()")
                if _READER.fullmatch(name) and not _names_data_files(found, place + 2):
                    raise _denied(
                        f"{name}() takes a path or a list of them, written out, that end like .csv or .parquet"
                    )


def _names_data_files(found: Sequence[Word], place: int) -> bool:
    """Whether the argument that starts there is nothing but such paths."""
    shape = ""
    for word in (found[at] for at in range(place, len(found))):
        plain = word.text[0] == "'" and DATA_FILE.search(word.value)
        shape += "p" if plain else word.text if word.text in ("[", "]", ",", ")") else "?"
        if shape[-1] in ")?" or (shape[-1] == "," and (shape[0] != "[" or shape[-2] == "]")):
            break
    return re.fullmatch(r"(p|\[p(,p)*\])[,)]", shape) is not None


def _denied(why: str) -> InputError:
    return InputError(f"permission denied: {why}")
