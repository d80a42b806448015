"""Work beyond one machine, on Dask. Only `workers` and `tasks` import it."""
