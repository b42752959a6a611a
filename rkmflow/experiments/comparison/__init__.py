"""Comparisons: every model on every split of every dataset, and the tables of their scores."""
