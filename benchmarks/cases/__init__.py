"""The cases, a file for each family. Each file has a list `CASES`, and is found by itself."""
