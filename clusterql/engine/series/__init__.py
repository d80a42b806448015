"""Clustering and segmentation of time series."""
