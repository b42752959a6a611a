"""Predictions of held-out rows, the metrics, and their intervals."""
