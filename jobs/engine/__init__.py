"""Runs processors over files on a Dask cluster."""
