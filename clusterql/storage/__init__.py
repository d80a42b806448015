"""Writing versions, to DuckDB tables and to Parquet folders."""
