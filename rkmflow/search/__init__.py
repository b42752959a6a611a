"""Choosing on held-out rows: among a model's parameters, among machines, and a blend's weights."""
