"""Moved to ``inputs.frames``."""

from rkmflow.estimator.inputs.frames import as_pandas, has_index, matched_rows

__all__ = ["as_pandas", "has_index", "matched_rows"]
