"""Strange calls: a function's documented example, with its tables and arguments spoiled at random."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

import duckdb

from clusterql.sql.text import identifier, literal
from clusterql.udfs.arguments import NAME, NAMES, SOURCE
from clusterql.udfs.declaration import TABLE_FUNCTIONS
from clusterql.udfs.method import METHODS
from tests.contract.subjects import SUBJECTS
from tests.sql_checks import types

# In these, X is a column and N a row's number.
ROWS = ["false", "N < 1", "N < 2", "N < 3", "N < 9", "N % 7 = 0", "N > 1", "N % 2 = 0"]
SOME = ["true", "true", "N = 0", "N = 1", "N % 2 = 0", "N % 5 = 0", "N > 0"]
NUMERIC = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"]
NUMERIC += ["UHUGEINT", "DECIMAL(4,1)", "DECIMAL(18,3)", "DECIMAL(38,20)", "FLOAT", "DOUBLE", "BOOLEAN"]
EXTREMES = ["0", "-0.0", "-1", "5e-324", "1e-160", "1e30", "1e150", "1e308", "-1e308", "'nan'", "'inf'", "'-inf'"]
NUMBERS = [
    *(f"TRY_CAST(X AS {type})" for type in NUMERIC),
    *(f"if(SOME, {value}::DOUBLE, X)" for value in EXTREMES),
    *(f"X::DOUBLE * {factor}" for factor in ("1e-320", "1e-160", "1e-30", "1e18", "1e30", "1e150", "1e305", "-1")),
    *(f"X::DOUBLE + {offset}" for offset in ("1e9", "1e15")),
    "[1e308, -1e308][N % 2 + 1]",
    "X::DOUBLE * [1e-160, 1][N % 2 + 1]",
    "X::DOUBLE * [1e-300, 1e300][N % 2 + 1]",
    "if(SOME, 3e38, X)::FLOAT",
    "if(SOME, 2147483647, TRY_CAST(X AS INTEGER))",
    "[9223372036854775807, -9223372036854775808, TRY_CAST(X AS BIGINT)][least(N, 2) + 1]",
    "18446744073709551615::UBIGINT - TRY_CAST(X AS UINTEGER)",
    "170141183460469231731687303715884105727 - TRY_CAST(X AS UINTEGER)",
    "DATE '2020-01-01' + TRY_CAST(X AS SMALLINT)",
    "if(SOME, 'infinity', DATE '2020-01-01' + TRY_CAST(X AS SMALLINT))",
    *(
        f"if(SOME, {moment}, make_timestamp(TRY_CAST(X AS INTEGER) * 1000000::BIGINT))::{type}"
        for moment in ("'infinity'", "'-infinity'", "'1970-01-01'")
        for type in ("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS")
    ),
    "to_seconds(TRY_CAST(X AS SMALLINT))",
    "TIME '00:00:00' + to_seconds(TRY_CAST(X AS SMALLINT))",
    *(f"[TRY_CAST(X AS {type}), N % 2]::{type}[{size}]" for type in NUMERIC[::3] for size in ("", 2)),
    *(f"if(SOME, {odd}, [X, N])::DOUBLE[]" for odd in ("[]", "[1]", "[NULL, 1]", "[0, 0]", "[1e308, 1e308]", "NULL")),
    *(f"[X, if(SOME, {value}::FLOAT, N)]::FLOAT[]" for value in ("3e38", "1e-44", "'inf'", "'nan'")),
]
TEXTS = [
    *(
        f"if(SOME, {text}, X::VARCHAR)"
        for text in ("''", "' '", "chr(0)", "X || chr(0) || 'x'", "'the'", "'word'", "'東京 😀 é'", "repeat('a', 9999)")
    ),
    "string_split(X::VARCHAR, ' ')",
    *(f"if(SOME, {odd}, string_split(X::VARCHAR, ' '))" for odd in ("[]", "[NULL]", "['']", "[chr(0)]", "NULL")),
]
LISTS = ["X[:0]", "X[:1]", "X[2:]", "X || X", "if(SOME, X[2:], X)", "list_resize(X[:0], len(X))"]
ANYTHING = [
    *["if(SOME, NULL, X)"] * 4,
    "first(X) OVER (ORDER BY N)",
    "NULL",
    "X::VARCHAR",
    "['a', 'b', 'c'][(hash(X) % 3)::INTEGER + 1]::ENUM('c', 'b', 'a')",
    "md5(X::VARCHAR)::UUID",
    "encode(X::VARCHAR) || '\\xFF\\x00'::BLOB",
    "[X]",
    "[[X]]",
    "array_value(X, X)",
    "{'a': X, 'b': NULL::INTEGER}",
    "MAP {'a': X}",
    "to_json(X)",
]
CUTS = ["N % 2", "N // 40", "N % 3", "least(N, 1)", "1", "[1, NULL][N % 2 + 1]"]

VALUES = [0, 1, 2, 3, 5, 8, 50, -1, 2**31 - 1, 1e-300, 5e-324, 1e-9, 0.1, 0.5, 0.999999, 1.000001, 100, 1e9, 1e300]
VALUES += [1.7e308, True, False, "2026-01-01", "infinity", "-infinity", "2 hours", "", [], ["the"], [""], ["\0"]]
VALUES += [[0], [0, 0], [1, 1], [2**31 - 1], [[0]], [[1]], [[1, 1], [1, 1]], [[1e-300, 0], [0, 5e-324]]]
WRONG = ["NULL", "'x'", "''", "chr(0)", "'nan'::DOUBLE", "'inf'::DOUBLE", "-1", "0.5", "1e300", "true", "[]", "[NULL]"]
WRONG += ["[[1]]", "{'a': 1}", "'\\xFF'::BLOB", "DATE 'infinity'", "INTERVAL 1 MONTH", "(2 ** 100)::HUGEINT"]


def spelled(value):
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, str):
        return " || chr(0) || ".join(map(literal, value.split("\0")))
    return f"{value!r}::DOUBLE" if isinstance(value, float) else json.dumps(value)


def admitted(argument):
    """Values in its domain, among them those that its description names: the least, the greatest, and each choice."""
    words = argument.domain.description
    named = [json.loads(number.replace(",", "")) for number in re.findall(r"-?\d+(?:,\d{3})*(?:\.\d+)?", words)]
    found = [value for value in [*VALUES, *named, *re.findall(r"'(\w+)'", words)] if argument.domain.admits(value)]
    return [spelled(value) for value in found if (argument.name, value) != ("restarts", 10_000)]  # which is just slow


def example_arguments(function):
    """The example's arguments as SQL, by name."""
    pieces, depth = [""], 0
    after = function.example.split(f"{function.name}(", 1)[1]
    for token in re.findall(r"\$\$.*?\$\$|'[^']*'|.", after, re.DOTALL):
        depth += (token in "([") - (token in ")]")
        if depth < 0:
            break
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    named = [re.fullmatch(r"\s*(?:(\w+) := )?(.*)", piece, re.DOTALL).groups() for piece in pieces if piece]
    return {name or argument.name: value for argument, (name, value) in zip(function.arguments, named, strict=False)}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, str]  # as SQL

    def __str__(self):
        return f"{self.name}({', '.join(f'{identifier(name)} := {value}' for name, value in self.arguments.items())})"


class Stranger:
    """Makes strange calls, and the tables that they read. `script` has the statements that made those."""

    def __init__(self, con, random):
        self.con, self.random, self.script = con, random, []

    def chance(self, probability):
        return self.random.random() < probability

    def store(self, query):
        name = f"table_{len(self.script)}"
        self.script.append(f"CREATE OR REPLACE TABLE {name} AS {query}")
        self.con.execute(self.script[-1])
        return name

    def spoiled_column(self, column, type):
        fitting = LISTS if type.endswith("]") else TEXTS if type == "VARCHAR" else NUMBERS if type in NUMERIC else []
        form = self.random.choice(fitting if fitting and self.chance(0.75) else ANYTHING)
        form = form.replace("SOME", self.random.choice(SOME))
        return re.sub(r"\bX\b", lambda _: identifier(column), form)

    def spoiled(self, table, cuts=(), odds=0.8):
        """A copy of the table, with further columns named `cuts`."""
        columns = types(self.con, f"FROM {table}")
        added = {name: self.random.choice(CUTS) for name in cuts if name not in columns}
        if {"source", "target"} == set(columns) and self.chance(0.6):
            added["weight"] = "1 + N % 3"
        rows = f"(SELECT *{''.join(f', {sql} AS {name}' for name, sql in added.items())} FROM {table} NUMBERED)"
        rows = rows.replace("NUMBERED", "POSITIONAL JOIN (SELECT row_number() OVER () - 1 AS N FROM " + table + ")")
        columns |= dict.fromkeys(added, "BIGINT")
        values = {name: identifier(name) for name in columns}
        for name in self.random.choices(list(columns), k=self.random.choice([1, 1, 2]) * self.chance(odds)):
            values[name] = self.spoiled_column(name, columns[name])
            if name in ("source", "target") and self.chance(0.8):
                values |= {end: values[name].replace(name, end) for end in ("source", "target") if end in values}
        kept = self.random.choice(ROWS) if self.chance(odds / 3) else "true"
        twice = ", range(2)" if self.chance(odds / 20) else ""
        selected = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
        try:
            return self.store(f"SELECT {selected} FROM {rows}{twice} WHERE {kept}")
        except (duckdb.BinderException, duckdb.ConversionException):  # no such value exists in that type
            self.script.pop()
            return self.spoiled(table, cuts, odds)

    def result(self, function, **fixed):
        """A table of what the function gives: for a strange call if it takes that, or else for its example."""
        if self.chance(0.4):
            with suppress(duckdb.Error):
                return self.store(f"FROM {self.call(function, **fixed)}")
            self.script.pop()
        return self.store(f"FROM {Call(function.name, example_arguments(function) | fixed)}")

    def source(self, text):
        """The table that an example's source argument stands for."""
        text = text.strip("$") if text.startswith("$$") else text[1:-1]
        if (inner := re.match(r"FROM (\w+)\('(\w+)'", text)) and "previous" not in text:
            return self.result(TABLE_FUNCTIONS[inner[1]])
        return self.store(text) if " " in text else text

    def history(self):
        subject = self.random.choice(SUBJECTS)
        periods = self.store(f"SELECT *, range AS part FROM {subject.table}, range(3) WHERE hash(rowid, range) % 9 > 0")
        return self.store(f"FROM {subject.call(literal(periods), 'period := part')}")

    def sources(self, function):
        """Sound tables for the function's sources. One that takes any method's result gets any."""
        given = example_arguments(function)
        subject = self.random.choice([subject for subject in SUBJECTS if METHODS[subject.name].model])
        if function.name in ("cluster_predict", "cluster_score", "fit_trace"):
            model = self.result(TABLE_FUNCTIONS[METHODS[subject.name].model.name])
            return {"model": model} | ({"source": subject.table} if "source" in given else {})
        if function.name == "choose_k":
            return {"source": subject.table, "method": subject.name}
        if function.name == "first_version":
            return {"query": self.result(TABLE_FUNCTIONS[self.random.choice(SUBJECTS).name])}
        if function.name == "next_version":
            method = TABLE_FUNCTIONS[self.random.choice(SUBJECTS).name]
            first = self.store(f"FROM first_version($${method.example}$$)")
            return {"history": first, "query": self.result(method)}
        if "history" in given and self.chance(0.7):
            return {"history": self.history()}
        return {
            a.name: self.source(given[a.name]) for a in function.arguments if a.domain is SOURCE and a.name in given
        }

    def earlier(self, function):
        """For `previous` or `labels`."""
        twins = [m.name for m in METHODS.values() if m.model and m.model.name == function.name]
        return self.result(TABLE_FUNCTIONS[self.random.choice([function.name, *twins, *twins])])

    def call(self, function, **fixed):
        given = example_arguments(function)
        count = min(self.random.choice([0, 1, 1, 2, 3]), len(function.arguments))
        changed = self.random.sample(list(function.arguments), count)
        taken = {argument.name: argument for argument in function.arguments}
        changed += [taken[name] for name in ("per", "period", "previous") if name in taken and self.chance(0.12)]
        changed += [taken["smooth"]] if "smooth" in taken and taken["period"] in changed and self.chance(0.6) else []
        cuts = [f"{name}_id" for name in ("per", "period") if taken.get(name) in changed]
        columns = []
        for name, table in self.sources(function).items():
            if taken[name].domain is SOURCE:
                table = self.spoiled(table, cuts, 0.4 if changed or name == "model" else 0.9)
                columns += types(self.con, f"FROM {table}")
            given[name] = literal(table)
        for argument in changed:
            name = argument.name
            if argument.domain is not SOURCE and self.chance(0.05):
                given[name] = self.random.choice(WRONG)
            elif name in ("per", "period") and self.chance(0.9):
                given[name] = f"'{name}_id'"
            elif argument.domain in (NAME, NAMES):
                some = self.random.choices(columns or ["x"], k=self.random.choice([1, 2]))
                given[name] = spelled(some if argument.domain is NAMES else some[0])
            elif name == "nodes":
                given[name] = literal(self.spoiled(self.store("SELECT range AS node FROM range(30)"), cuts))
            elif argument.domain is not SOURCE:
                given[name] = self.random.choice([*admitted(argument), *["NULL"] * (name in given)] or WRONG)
            elif name not in given:
                given[name] = literal(self.spoiled(self.earlier(function), cuts, 0.5))
        return Call(function.name, given | fixed)

    def scalar_query(self, function):
        """A scalar function or an aggregate over strange columns, which stand for its required arguments."""
        given = {}
        table = self.spoiled(
            self.store("SELECT value AS a, round(value) AS b, text, t FROM series, tickets WHERE t = id")
        )
        lists = self.chance(0.9)
        for argument, column in zip(function.arguments, ("a", "b"), strict=False):
            if argument.required:
                whole = lists and argument.domain.description.startswith("a list")
                given[argument.name] = f"list({column})" if whole else "text" if argument.name == "text" else column
        for argument in function.arguments:
            if not argument.required and self.chance(0.3):
                given[argument.name] = self.random.choice(WRONG if self.chance(0.1) else admitted(argument))
        return f"SELECT {Call(function.name, given)} AS answer FROM {table}"
