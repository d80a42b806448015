"""Writes the function reference from the declarations: `python -m clusterql.udfs.reference > docs/functions.md`."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from clusterql.udfs.arguments import Argument
from clusterql.udfs.declaration import Function
from clusterql.udfs.functions import FUNCTIONS

_INTRODUCTION = """\
# Function reference

Generated from the declarations by `python -m clusterql.udfs.reference`. [Inputs and results](inputs.md) has the rules
that all functions share. The examples run on [these tables](../examples/tables.sql) and on the README's `communities`.
An argument with a default can be given by position or as `name := value`, and NULL means its default.
"""
_SHARED_BY = 3  # an argument that this many functions take is described once


def _table(arguments: Iterable[Argument]) -> str:
    rows = [f"| `{argument.name}` | {argument.domain.description} | {argument.help} |\n" for argument in arguments]
    return "| argument | takes | meaning |\n|---|---|---|\n" + "".join(rows) if rows else ""


def _entry(function: Function, shared: list[Argument]) -> str:
    parts = [
        f"### {function.name}{'' if function.kind == 'table' else f' ({function.kind})'}\n",
        f"`{function.signature}`\n",
        f"{function.description}\n",
        f"Returns: {function.returns}.\n",
        _table(argument for argument in function.arguments if argument not in shared),
        f"```sql\n{function.example};\n```\n",
    ]
    return "\n".join(filter(None, parts))


def reference() -> str:
    sections = [_INTRODUCTION]
    for family, members in groupby(sorted(FUNCTIONS, key=lambda f: (f.family, f.name)), lambda f: f.family):
        functions = list(members)
        uses = Counter(argument for function in functions for argument in function.arguments)
        commonest = {argument.name: argument for argument, count in reversed(uses.most_common()) if count >= _SHARED_BY}
        shared = [argument for argument in uses if commonest.get(argument.name) == argument]
        sections.append(f"## {family}\n")
        if shared:
            sections += ["Unless an entry says otherwise:\n", _table(shared)]
        sections += [_entry(function, shared) for function in functions]
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
