"""Tables that are too large for memory, as Dask DataFrames. Their design holds some rows, which stand for all."""
