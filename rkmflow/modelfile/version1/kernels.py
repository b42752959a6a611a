"""From format 1: kernels and their sum."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Nothing has changed."""
