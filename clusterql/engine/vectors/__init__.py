"""Clustering of points in feature space."""
