"""Solvers for bordered systems. They see an operator, never data."""
