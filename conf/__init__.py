"""Hydra groups. Those for models, datasets and weightings come from the plugins."""
