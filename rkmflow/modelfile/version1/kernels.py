"""From format 1: kernels and their sum."""

from rkmflow.modelfile.records import UNSET, RecordError, State


def upgrade(group: str, name: str, state: State) -> None:
    if group == "kernel":
        state.setdefault("sigma", UNSET)  # a kernel that was given as a parameter had none of its own
    elif (group, name) == ("framework", "summed_kernel"):
        for kernel in state.get("kernels", ()):
            if "sigma" not in vars(kernel):
                raise RecordError(f"its fitted {type(kernel).__name__} lacks 'sigma'")
