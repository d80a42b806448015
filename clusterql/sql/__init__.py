"""Building blocks for query plans."""
