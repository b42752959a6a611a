"""From format 1: the baseline models."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Nothing has changed."""
