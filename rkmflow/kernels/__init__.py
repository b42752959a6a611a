"""One tile of kernel values from two blocks of rows. Nothing here knows about Dask."""
