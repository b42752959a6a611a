"""From format 1: the layout that a run's files were read with."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Nothing has changed."""
