"""`clusterql serve`: PostgreSQL's protocol over a DuckDB file, on pg-mimic.

`listener` accepts a socket, and `client` watches it from the event loop. On that client's own thread, `conversation`
answers its messages, `control` runs the statements that only PostgreSQL has, and `session` runs the rest in DuckDB.
"""
