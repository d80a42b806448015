"""Writing and reading versions."""
