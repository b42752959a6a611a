"""Gradient-boosted trees."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from rkmflow import (
    POSITIVE,
    Block,
    Classifier,
    Model,
    Regressor,
    Rule,
    Space,
    TrainingData,
    dense,
    integer,
    one_of,
)
from rkmflow_references.handover import normalised, openmp_threads, outcomes_of, require_memory, weights_of
from rkmflow_references.trees import Trees, joined, one_tree, summed_leaves

STOPPING_ROWS = 5000
"""With more rows a tenth of them can be spared, to tell when to stop."""
FEW_ROUNDS, MOST_ROUNDS = 100, 1000
HISTOGRAM_BYTES = 256 * 20
"""For one column in one leaf."""


def _as_arrays(nodes: np.ndarray) -> Trees:
    children = nodes["left"], nodes["right"]
    return one_tree(
        nodes["is_leaf"] != 0, children, nodes["feature_idx"], nodes["num_threshold"], nodes["value"]
    )


class _Boosting(Model):
    """Histogram gradient boosting on the joined views.

    Parameters
    ----------
    learning_rate : float, default=0.1
        The share of each tree's step that is taken.
    max_iter : int or "auto", default="auto"
        The number of rounds. "auto" is 100 on up to 5,000 rows. On more it is up to 1,000, for as long as
        the loss falls on a tenth of the rows, which are held out in whole groups.
    max_leaf_nodes : int, default=31
        The most leaves in a tree.
    min_samples_leaf : int or "auto", default="auto"
        The fewest rows in a leaf. "auto" is 20, or a twentieth of the rows if that is less.

    Attributes
    ----------
    trees_ : list of dicts of arrays
        For each output, the nodes of its trees.
    baselines_ : ndarray of shape (outputs,)
        What the trees' values are added to.
    """

    learning_rate: float = 0.1
    max_iter: int | str = "auto"
    max_leaf_nodes: int = 31
    min_samples_leaf: int | str = "auto"

    multiview = False
    values_grow_with_weight = False
    rules: ClassVar[dict[str, Rule]] = {
        "learning_rate": POSITIVE,
        "max_iter": integer(1) | one_of("auto"),
        "max_leaf_nodes": integer(2),
        "min_samples_leaf": integer(1) | one_of("auto"),
    }
    record: ClassVar[tuple[str, ...]] = ("trees_", "baselines_")

    def boost(self, kind: type[BaseEstimator], data: TrainingData, targets: np.ndarray, outputs: int) -> None:
        """Fit an estimator to each row of ``targets``. Together they grow ``outputs`` trees in a round."""
        n, width = len(data), data.widths[0]
        stops = self.max_iter == "auto" and n > STOPPING_ROWS
        rounds = (MOST_ROUNDS if stops else FEW_ROUNDS) if isinstance(self.max_iter, str) else self.max_iter
        leaf = (
            int(np.clip(n // 20, 1, 20)) if isinstance(self.min_samples_leaf, str) else self.min_samples_leaf
        )
        leaves = min(self.max_leaf_nodes, max(n // leaf, 1))
        trees = rounds * outputs * (1000 + 120 * leaves)
        require_memory(self, data, n * (17 * width + 32 * outputs) + leaves * width * HISTOGRAM_BYTES + trees)

        X, weights = dense(data.take()[0]), weights_of(data)
        watched = data.hold_out(0.1) if stops else np.zeros(n, bool)
        self.trees_: list[Trees] = []
        baselines = []
        for y in targets:
            estimator = kind(
                learning_rate=self.learning_rate,
                max_iter=rounds,
                max_leaf_nodes=self.max_leaf_nodes,
                min_samples_leaf=leaf,
                early_stopping=stops,
                n_iter_no_change=20,
                random_state=data.seed,
            )
            rows = {"X": X[~watched], "y": y[~watched]}
            rows |= {} if weights is None else {"sample_weight": weights[~watched]}
            if stops:
                rows |= {"X_val": X[watched], "y_val": y[watched]}
                rows |= {} if weights is None else {"sample_weight_val": weights[watched]}
            with openmp_threads(data.threads):
                estimator.fit(**rows)
            # scikit-learn gives its trees no public name. It lists them by round, and then by output.
            for predictors in zip(*estimator._predictors, strict=True):
                self.trees_.append(joined(_as_arrays(predictor.nodes) for predictor in predictors))
            baselines.append(estimator._baseline_prediction.ravel())
        self.baselines_ = np.concatenate(baselines)

    def decide(self, views: Block) -> np.ndarray:
        return self.baselines_ + np.hstack([summed_leaves(trees, views[0]) for trees in self.trees_])

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        return {"max_leaf_nodes": [4, 31], "learning_rate": [0.04, 0.1, 0.25]}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.learning_rate, -self.max_leaf_nodes)


class Boosting(_Boosting, Classifier):
    """scikit-learn's HistGradientBoostingClassifier.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], ["a", "a", "a", "b", "b", "b"]
    >>> Boosting(max_iter=10).fit(X, y).predict([[8.5]]).tolist()
    ['b']
    """

    counterpart = "boosting_regressor"

    def learn(self, data: TrainingData) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        outputs = data.n_classes if data.n_classes > 2 else 1
        self.boost(HistGradientBoostingClassifier, data, data.labels[None], outputs)

    def decide(self, views: Block) -> np.ndarray:
        return normalised(super().decide(views))

    def decision_scale(self) -> str:
        return "log_odds"


class BoostingRegressor(_Boosting, Regressor):
    """scikit-learn's HistGradientBoostingRegressor.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> BoostingRegressor().fit(X, 10 * X[:, 0]).predict([[0.5]]).round().tolist()
    [5.0]
    """

    counterpart = "boosting"

    def learn(self, data: TrainingData) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        targets = outcomes_of(data).T
        self.boost(HistGradientBoostingRegressor, data, targets, len(targets))
