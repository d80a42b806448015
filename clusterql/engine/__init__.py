"""Algorithms over NumPy arrays. Nothing here knows of SQL or DuckDB."""
