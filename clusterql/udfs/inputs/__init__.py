"""One adapter for each kind of input: which columns it reads, and what the engine gets."""
