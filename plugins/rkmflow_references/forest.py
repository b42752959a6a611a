"""Random forests."""

from collections.abc import Collection
from math import isqrt
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from rkmflow import POSITIVE, Block, Classifier, Model, Regressor, Rule, Space, TrainingData, integer, one_of
from rkmflow_references.handover import for_sklearn, outcomes_of, require_memory, weights_of
from rkmflow_references.trees import Trees, joined, one_tree, summed_leaves

NODE_BYTES = 64
_SHARE = Rule("a share of the columns, up to 1.0", lambda x: POSITIVE.accepts(x) and x <= 1)
_SMALLER = "raise min_samples_leaf or lower n_estimators"


def _as_arrays(tree: Any) -> Trees:
    children = tree.children_left, tree.children_right
    return one_tree(tree.children_left < 0, children, tree.feature, tree.threshold.copy(), tree.value.copy())


class _Forest(Model):
    """A random forest on the joined views.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : "sqrt", "wide", int or float, default="sqrt"
        The columns that a split tries: the root of their number, three times that, a count or a share.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf.
    max_depth : int or None, default=None
        The most splits from the root to a leaf.

    Attributes
    ----------
    trees_ : dict of arrays
        The nodes of all trees.
    """

    n_estimators: int = 100
    max_features: str | int | float = "sqrt"
    min_samples_leaf: int = 1
    max_depth: int | None = None

    multiview = False
    values_grow_with_weight = False
    rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": integer(1),
        "max_features": one_of("sqrt", "wide") | integer(1) | _SHARE,
        "min_samples_leaf": integer(1),
        "max_depth": integer(1) | one_of(None),
    }
    record: ClassVar[tuple[str, ...]] = ("trees_",)

    def grow(self, kind: type[BaseEstimator], data: TrainingData, y: np.ndarray, outputs: int) -> None:
        node_bytes, width = NODE_BYTES + 8 * outputs, data.widths[0]
        # A tree has at most two nodes for each row, and its arrays double as it grows.
        growing = 4 * len(data) / self.min_samples_leaf * node_bytes
        require_memory(self, data, growing, _SMALLER)
        X, weights = for_sklearn(data.take()[0]), weights_of(data)
        forest = kind(
            n_estimators=1,
            max_features=min(width, isqrt(9 * width)) if self.max_features == "wide" else self.max_features,
            min_samples_leaf=self.min_samples_leaf,
            max_depth=self.max_depth,
            random_state=data.seed,
            warm_start=True,
        ).fit(X, y, weights)
        if self.n_estimators > 1:  # the first tree shows how large the rest will be
            grown = 1.2 * self.n_estimators * forest.estimators_[0].tree_.node_count * node_bytes
            require_memory(self, data, grown + growing, _SMALLER)
            threads = int(np.clip((data.memory - grown) / 2 // growing, 1, data.threads))
            forest.set_params(n_estimators=self.n_estimators, n_jobs=threads).fit(X, y, weights)
        grown_trees = forest.estimators_  # each is freed once it is copied
        self.trees_ = joined(_as_arrays(grown_trees.pop(0).tree_) for _ in range(self.n_estimators))

    def mean_leaf(self, views: Block) -> np.ndarray:
        """The trees' mean answer. Values are rounded to float32, as when the trees were grown."""
        return summed_leaves(self.trees_, views[0].astype(np.float32)) / len(self.trees_["roots"])

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return {"max_features": ["sqrt", "wide"], "min_samples_leaf": [1, 5]}

    def smoothness(self) -> tuple[float, ...]:
        return (self.max_features == "sqrt", -self.min_samples_leaf)


class Forest(_Forest, Classifier):
    """scikit-learn's RandomForestClassifier. The decision values are the logarithms of the trees' votes.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], ["a", "a", "a", "b", "b", "b"]
    >>> Forest(n_estimators=20).fit(X, y).predict([[8.5]]).tolist()
    ['b']
    """

    counterpart = "forest_regressor"

    def learn(self, data: TrainingData) -> None:
        from sklearn.ensemble import RandomForestClassifier

        self.grow(RandomForestClassifier, data, data.labels, data.n_classes)

    def decide(self, views: Block) -> np.ndarray:
        half_a_vote = 0.5 / self.n_estimators
        return np.log(self.mean_leaf(views) + half_a_vote)

    def decision_scale(self) -> str:
        return "log_odds"


class ForestRegressor(_Forest, Regressor):
    """scikit-learn's RandomForestRegressor.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> ForestRegressor(n_estimators=20).fit(X, 10 * X[:, 0]).predict([[0.5]]).round().tolist()
    [5.0]
    """

    counterpart = "forest"

    def learn(self, data: TrainingData) -> None:
        from sklearn.ensemble import RandomForestRegressor

        y = outcomes_of(data)
        self.grow(RandomForestRegressor, data, y if y.shape[1] > 1 else y[:, 0], y.shape[1])

    def decide(self, views: Block) -> np.ndarray:
        return self.mean_leaf(views)
