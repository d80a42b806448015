"""Small helpers for tests written in SQL."""

import duckdb
import pytest


def rows(con, query, *parameters):
    return con.execute(query, parameters).fetchall()


def value(con, query, *parameters):
    ((found,),) = rows(con, query, *parameters)
    return found


def column(con, query, *parameters):
    return [found for (found,) in rows(con, query, *parameters)]


def types(con, query):
    return {name: type for name, type, *_ in rows(con, f"DESCRIBE {query}")}


def refuses(con, query, *words):
    """The query fails with a message that holds all the words, and nothing of Python."""
    with pytest.raises(duckdb.Error) as caught:
        con.execute(query).fetchall()
    message = str(caught.value).split("\n\nLINE")[0]
    assert not any(leak in message for leak in ("Traceback", "Python", "__cq_", "_clusterql_")), message
    assert all(word in message for word in words), message
