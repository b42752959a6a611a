"""From format 1: bordered models, their supports and their reports."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """Each function's bias was called ``intercept_``, which is now the margins' constant."""
    if group == "model" and "supports_" in state and "intercept_" in state:
        state["biases_"] = state.pop("intercept_")
