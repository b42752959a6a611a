"""The kernel matrix as something to multiply by: row blocks, Dask scheduling and the memory budget."""
