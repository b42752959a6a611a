"""From format 1: what every model holds."""

import numpy as np

from rkmflow.modelfile.records import UNSET, State


def upgrade(group: str, name: str, state: State) -> None:
    """Every model was a classifier of complete rows, with no threshold."""
    if group != "model":
        return
    state.update(
        view_keys_=None, view_stand_ins_=None, models_by_view_=None, view_blend_=None, replaced_parameters_={}
    )
    state.update(decision_offset_=0.0, cut_probability_=None, threshold_note_=None)
    state["positive_place_"] = 1 if len(state["classes_"]) == 2 else None
    # A plugin may have parameters of its own by these names.
    state.setdefault("positive", None)
    state.setdefault("threshold", None)
    if "sigma_factor" in state:
        state.setdefault("kernel_params", None)
    if (line := state.get("calibration_", UNSET)) is UNSET:
        state["calibration_"] = None
    else:
        slope, intercept = line
        state["calibration_"] = (np.array([0.0, 1.0]), np.array([intercept, intercept + slope]))
