"""From format 2: a model held its fitted attributes beside its parameters, and now keeps them in a record."""

import inspect
from typing import Any

from rkmflow.modelfile import version1
from rkmflow.modelfile.records import UNSET, Saved, State, build, declared, framework_class, optional
from rkmflow.registry import plugins

LAYOUT = {
    "n_rows": "n_samples_",
    "sparse": "sparse_views_",
    "columns": "view_columns_",
    "keys": "view_keys_",
    "used_rows": "used_rows_",
    "imputed": "view_stand_ins_",
}
"""Each field of the views' layout, and the attribute that it was."""


def upgrade(saved: Saved) -> None:
    if saved.group != "model":
        return
    kind = plugins().get_saved("model", saved.name)
    state: State = dict.fromkeys(optional(kind), UNSET) | saved.state
    renamed = getattr(kind, "renamed", {})
    fitted_with = {
        renamed.get(name, name): value for name, value in state.pop("replaced_parameters_").items()
    }
    view_models = _view_models(state)
    state["layout_"] = _layout(state)
    if "eigenvalues_" in state:
        state.pop("part_widths_", None)
    if saved.own is None:
        saved.own = version1.own_attributes(Saved(saved.group, saved.name, state, None), kind)
    machine = build(kind, state | fitted_with, saved.own)

    # Format 2 did not say which parameters were set. Those that differ from their defaults were.
    parameters = inspect.signature(kind).parameters
    saved.own = [name for name in saved.own if not name.endswith("_")]
    saved.state = dict.fromkeys(declared(kind), UNSET)
    for name, value in state.items():
        was_set = name in parameters and repr(value) != repr(getattr(kind, name, UNSET))
        if was_set or name in saved.own:
            saved.state[name] = value
    saved.state["fitted_"] = framework_class("fitted")(machine, view_models)


def _layout(state: State) -> Any:
    names = state["feature_names_in_"]
    return framework_class("training_layout")(
        widths=state["view_widths_"],
        feature_names=None if names is UNSET else names.tolist(),
        **{field: state.pop(attribute) for field, attribute in LAYOUT.items()},
    )


def _view_models(state: State) -> Any:
    members = state.pop("models_by_view_")
    weights = state.pop("view_blend_")
    return None if weights is None else framework_class("view_models")(members, **weights)
