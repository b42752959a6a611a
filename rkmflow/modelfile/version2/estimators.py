"""From format 2: the built-in forests, boosting and SVC held scikit-learn's estimators, and now hold arrays.

The arrays are read straight from skops's archive, so the scikit-learn that saved them is not needed.
"""

from typing import Any

import numpy as np

from rkmflow.modelfile.records import Saved, State
from rkmflow.modelfile.skops_entry import SkopsEntry
from rkmflow.registry import plugins


def upgrade(saved: Saved) -> None:
    state = saved.state
    if saved.group != "model" or not ({"estimator_", "estimators_"} & state.keys()):
        return
    if _is_one_of(saved, "forest (fallback)", "forest_regressor (fallback)"):
        state["trees_"] = _forest(state.pop("estimator_"))
    elif _is_one_of(saved, "boosting (fallback)", "boosting_regressor (fallback)"):
        state |= _boosting(state.pop("estimators_"))
    elif _is_one_of(saved, "svc"):
        state |= _svc(state.pop("estimator_"))


def _is_one_of(saved: Saved, *names: str) -> bool:
    """Whether the model is a built-in one of these names, or a plugin's subclass of it."""
    bases = plugins().get_saved("model", saved.name).__mro__
    entries = [entry for found in plugins().entries("model").values() for entry in found]
    return any(entry.saved_name in names and entry.target in bases for entry in entries)


def _forest(entry: SkopsEntry) -> State:
    trees = [tree["tree_"] for tree in entry.attributes()["estimators_"]]
    nodes = np.concatenate([tree["nodes"] for tree in trees])
    values = np.concatenate([tree["values"] for tree in trees])
    fields = (nodes[name] for name in ("left_child", "right_child", "feature", "threshold"))
    return _trees([len(tree["nodes"]) for tree in trees], nodes["left_child"] < 0, *fields, values)


def _boosting(entries: list[SkopsEntry]) -> State:
    trees, baselines = [], []
    for estimator in (entry.attributes() for entry in entries):
        baselines.extend(estimator["_baseline_prediction"].ravel())
        for of_one_output in zip(*estimator["_predictors"], strict=True):
            nodes = np.concatenate([tree["nodes"] for tree in of_one_output])
            sizes = [len(tree["nodes"]) for tree in of_one_output]
            fields = (nodes[name] for name in ("left", "right", "feature_idx", "num_threshold", "value"))
            trees.append(_trees(sizes, nodes["is_leaf"] != 0, *fields))
    return {"trees_": trees, "baselines_": np.array(baselines)}


def _trees(sizes: list[int], is_leaf: np.ndarray, *fields: Any) -> State:
    left, right, column, threshold, values = fields
    own_number = np.concatenate([np.arange(size) for size in sizes])
    return {
        "left": np.where(is_leaf, 0, left - own_number).astype(np.int32),
        "right": np.where(is_leaf, 0, right - own_number).astype(np.int32),
        "column": np.where(is_leaf, 0, column).astype(np.int32),
        "threshold": threshold.copy(),
        "values": values.reshape(len(is_leaf), -1).copy(),
        "roots": np.flatnonzero(own_number == 0),
    }


def _svc(entry: SkopsEntry) -> State:
    estimator = entry.attributes()
    return {
        "support_vectors_": estimator["support_vectors_"],
        "n_support_": estimator["_n_support"],
        "dual_coef_": estimator["dual_coef_"],
        "pair_intercepts_": estimator["intercept_"],
    }
