"""From format 1: the preprocessor."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """It scaled every view, kept tables dense, and filled in a table's blank rows, as it goes on doing."""
    if (group, name) != ("framework", "preprocessor"):
        return
    state["unscaled"] = False
    for step in state["steps"]:
        step |= {"name": None, "may_be_absent": False}
        if step["encoding"]:
            step["encoding"]["sparse"] = False
