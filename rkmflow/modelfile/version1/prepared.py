"""From format 1: a run's model."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Nothing has changed."""
