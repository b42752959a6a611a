"""From format 1: bordered models, their supports and their reports."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Nothing has changed."""
