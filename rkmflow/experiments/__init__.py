"""Training runs and comparisons, from datasets to results. Nothing here knows about Hydra."""
