"""`rkmflow.compare`: its datasets, the job and its result."""
