"""From format 1: kernels and their sum."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    if group == "kernel":
        state.setdefault("sigma", 1.0)  # a kernel that was given as a parameter had only the default
