"""Whole jobs, from data to a run folder: what the command line and `rkmflow.train` both call."""
