"""From format 1: what every model holds."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    if group == "model" and "sigma_factor" in state:
        state["kernel_params"] = None
