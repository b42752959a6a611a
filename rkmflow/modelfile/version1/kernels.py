"""From format 1: kernels and their sum."""

from rkmflow.modelfile.records import UNSET, RecordError, State


def upgrade(group: str, name: str, state: State) -> None:
    if group == "kernel":
        state.setdefault("sigma", UNSET)  # a kernel that was given as a parameter had none of its own
    elif (group, name) == ("framework", "summed_kernel"):
        for kernel in state.get("kernels", ()):
            if kernel.state["sigma"] is UNSET:
                keys = [key for key in kernel.state if key != "sigma"]
                raise RecordError(f"its fitted {kernel.name} kernel lacks 'sigma', and has {keys}")
