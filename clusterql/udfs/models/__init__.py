"""Models as plain tables, and their use on new rows."""
