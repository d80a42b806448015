"""Clustering of streams in one pass and bounded memory, by micro-clusters."""
