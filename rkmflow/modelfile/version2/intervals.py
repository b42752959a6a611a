"""From format 2: a regressor's intervals had one width, and its predictions could be negative."""

from rkmflow.modelfile.records import Saved, framework_class


def upgrade(saved: Saved) -> None:
    if saved.group == "model" and "held_out_errors_" in saved.state:
        errors = saved.state.pop("held_out_errors_")
        saved.state["intervals_"] = None if errors is None else framework_class("equal_intervals")(errors)
        saved.state |= {"never_negative": False, "floor_": None}
