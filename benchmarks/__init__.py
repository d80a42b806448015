"""Times clusterql beside its peers. Run `python -m benchmarks`."""
