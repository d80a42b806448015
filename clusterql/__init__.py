"""Clustering inside DuckDB, with memory."""
