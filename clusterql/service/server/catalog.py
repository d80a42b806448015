"""Enough of `pg_catalog` for tools to list tables, columns, keys and comments.

catalog.sql has the views and macros. They live in a hidden database, and a query that names one is pointed there and
has PostgreSQL's own spellings replaced.
"""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import duckdb
from pg_mimic.arrays import parse_array_literal

from clusterql.service.lexing import Word, words
from clusterql.service.server import types
from clusterql.service.server.settings import VERSION
from clusterql.sql.text import listed, literal

HOME = "_clusterql_catalog"
_SCRIPT = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
_VIEWS = {"pg_type", *re.findall(r"CREATE VIEW (pg_\w+)", _SCRIPT)}
_MACROS = set(re.findall(r"CREATE MACRO (\w+)", _SCRIPT))
_CONCERNED = re.compile(rf"\bpg_|::\s*reg|\b(?:current_setting|{'|'.join(_MACROS)})\s*\(", re.IGNORECASE)

# psql asks for these with each \d, in syntax that DuckDB lacks. There are none.
_ABSENT = re.compile(r"^FROM pg_catalog\.pg_(policy pol|statistic_ext$|trigger t$|publication p$)", re.MULTILINE)
_ASYNCPG_TYPES = f"""
    SELECT t.oid, 'pg_catalog' AS ns, t.typname AS name, t.typtype AS kind, NULL::BIGINT AS basetype,
           e.oid AS elemtype, e.typdelim AS elemdelim, NULL::BIGINT AS range_subtype, NULL AS attrtypoids,
           NULL AS attrnames, 0 AS depth, NULL AS basetype_name, e.typname AS elemtype_name, NULL AS range_subtype_name
    FROM {HOME}.pg_type t LEFT JOIN {HOME}.pg_type e ON e.oid = t.typelem WHERE list_contains({{}}, t.oid)"""

# A string stands as '7' here, by its number.
_OPERAND = r"(?:'\d+'|[\w.]+(?:\([^()]*\))?|\([^()]*\))"
_SPELLINGS = [
    (r"\bOPERATOR\s*\(\s*pg_catalog\.([^)]+)\)", r"\1"),
    (r'\bCOLLATE\s+(?:pg_catalog\.)?(?:"C"|"?default"?)', ""),
    (r"\b(?:pg_catalog\.|information_schema\.(?=_pg_))", ""),
    (r"\b(\w+)::regclass(?= AS ontable)", r"relation_name(\1)"),
    (rf"({_OPERAND})\s*::\s*regclass\b", r"regclass(\1)"),
    (rf"\bCAST\(\s*({_OPERAND})\s+AS\s+regclass\)", r"regclass(\1)"),
    (r"\bAS\s+regclass\)", "AS BIGINT)"),
    (rf"({_OPERAND})\s*::\s*regtype\b", r"regtype(\1)"),
    (rf"\bCAST\(\s*({_OPERAND})\s+AS\s+regtype\)", r"regtype(\1)"),
    (r"::\s*(?:name|regproc|regnamespace)\b", "::VARCHAR"),
    # These are vectors, whose text has spaces between the numbers.
    (r"\b(\w+\.ind(?:key|option))::varchar\b", r"array_to_string(\1, ' ')"),
    (r"\bpg_index\.indoption(?=,)", r"array_to_string(\g<0>, ' ') AS indoption"),
    (r"\bjson_build_object\(", "json_object("),
    (r"\(\s*_pg_expandarray\(([\w.]+)\)\s*\)\.n\b", r"generate_subscripts(\1, 1)"),
    (r"\b_pg_expandarray\(([\w.]+)\)", r"unnest(list_transform(\1, lambda x, n: {x: x, n: n}))"),
    (r"\b(generate_series\([^()]*\))\s+(?!AS\b|WHERE\b|FROM\b)(\w+)\b(?!\s*\()", r"\1 \2(\2)"),
    (rf"(?<![\w.\"])({'|'.join(_MACROS)})\s*\(", rf"{HOME}.\1("),
    (rf"(\bFROM\s+|\bJOIN\s+|[,(]\s*)({'|'.join(_VIEWS)})\b(?!\.)", rf"\1{HOME}.\2"),
]


def attach(con: duckdb.DuckDBPyConnection) -> None:
    """By way of a file, since only that can be attached read-only."""
    kinds = [
        (t.oid, literal(t.name), literal(t.spelled), t.size, t.element.oid if t.element else 0)
        for t in types.BY_OID.values()
    ]
    owns = listed(f"({literal(own)}, {type.oid})" for own, type in types.BY_OWN.items())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = str(Path(folder, f"{HOME}.duckdb"))
        with duckdb.connect(file) as builder:
            rows = listed(f"({listed(map(str, kind))})" for kind in kinds)
            builder.execute(f"CREATE TABLE types AS FROM (VALUES {rows}) t(oid, name, spelled, size, element)")
            builder.execute(f"CREATE TABLE own_types AS FROM (VALUES {owns}) t(own, oid)")
            builder.execute(_SCRIPT.replace("@version", VERSION).replace("@", f"{HOME}."))
        con.execute(f"ATTACH {literal(file)} AS {HOME} (READ_ONLY, HIDDEN true)")


def column_name(name: str) -> str:
    """A call of one of the macros gives its column the function's name, as in PostgreSQL."""
    return re.sub(rf'(?s)^{HOME}\."?(\w+)"?\(.*', r"\1", name)


def rewritten(sql: str, settings: Mapping[str, str]) -> str:
    if not _CONCERNED.search(sql):
        return sql
    if _ABSENT.search(sql):
        return "SELECT NULL WHERE false"
    if "typeinfo_tree" in sql and (wanted := re.search(r"(?s)ti\.oid = any\((.*?)::oid\[\]\)", sql)):
        return _ASYNCPG_TYPES.format(wanted[1])
    # Strings and quoted names stand aside, so that nothing in them is replaced. Comments go.
    found, code = words(sql), ""
    quoted: list[Word] = []
    for word, after in zip(found, found[1:] + found[-1:], strict=True):
        if word.is_string or (word.text[0] in '"`' and word.key not in ('"c"', '"default"')):
            code += f"'{len(quoted)}'"
            quoted.append(word)
        else:
            code += word.text
        code += " " * (after.start > word.end)
    if not _CONCERNED.search(code):
        return sql
    for pattern, spelling in _SPELLINGS:
        code = re.sub(pattern, spelling, code, flags=re.IGNORECASE)

    def restored(match: re.Match[str]) -> str:
        word = quoted[int(match[1] or match[2])]
        if match[1] and word.value.lower() in settings:
            return literal(settings[word.value.lower()])
        if match[3] and word.value.startswith("{"):
            return f"[{listed(literal(str(item)) for item in parse_array_literal(word.value))}]{match[3]}"
        return f"current_setting({word.text})" if match[1] else word.text + (match[3] or "")

    return re.sub(r"(?i)\bcurrent_setting\( ?'(\d+)' ?(?:::varchar)?\)|'(\d+)'(::\w+\[\])?", restored, code)
