"""From format 1: the layout that a run's files were read with."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Those models fill a missing view with medians, so new files must go on giving every view."""
    if group == "framework" and name == "preprocessor":
        state["schema"] = state["schema"] | {"needs_every_view": True}
