"""Everything that a model file may name, besides registered plugins."""

from typing import Any

import numpy as np

FRAMEWORK = {
    "column_ranges": ("rkmflow.estimator.confidence.ranges", "ColumnRanges"),
    "equal_intervals": ("rkmflow.estimator.confidence.intervals", "EqualIntervals"),
    "file_layout": ("rkmflow.data.layout", "FileLayout"),
    "fitted": ("rkmflow.estimator.fitted", "Fitted"),
    "intervals": ("rkmflow.estimator.confidence.intervals", "Intervals"),
    "layout": ("rkmflow.data.layout", "Layout"),
    "prepared_model": ("rkmflow.experiments.prepared", "PreparedModel"),
    "preprocessor": ("rkmflow.data.preprocessing.preprocessor", "Preprocessor"),
    "rank_columns": ("rkmflow.learning.columns", "RankColumns"),
    "joint_term": ("rkmflow.learning.terms", "JointTerm"),
    "rank_term": ("rkmflow.learning.terms", "RankTerm"),
    "smooth_term": ("rkmflow.learning.terms", "SmoothTerm"),
    "soft_columns": ("rkmflow.learning.columns", "SoftColumns"),
    "solve_report": ("rkmflow.solvers.system", "SolveReport"),
    "summed_kernel": ("rkmflow.kernels.summed", "SummedKernel"),
    "support": ("rkmflow.operator.expansion", "Support"),
    "term_inputs": ("rkmflow.learning.terms", "Inputs"),
    "text_term": ("rkmflow.learning.terms", "TextTerm"),
    "training_layout": ("rkmflow.estimator.inputs.layout", "TrainingLayout"),
    "view_layout": ("rkmflow.data.layout", "ViewLayout"),
    "view_models": ("rkmflow.estimator.missing_views.view_models", "ViewModels"),
    "word_columns": ("rkmflow.learning.columns", "WordColumns"),
}
"""The name in the file, and where the class lives today."""

SKOPS_TYPES = [
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    *(
        f"sklearn.gaussian_process.kernels.{name}"
        for name in ("ConstantKernel", "DotProduct", "Matern", "Product", "RBF", "Sum", "WhiteKernel")
    ),
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
]
"""Trusted in addition to skops's own list, which holds scikit-learn's estimators."""

_UNCHECKED_INPUT = (
    "sklearn.tree",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist",
)
"""Estimators that hand their input to their trees as it is."""


def load_estimator(data: bytes) -> Any:
    """A scikit-learn estimator from skops's format, with its trees checked."""
    import skops.io

    estimator = skops.io.loads(data, trusted=SKOPS_TYPES)
    _check_trees(estimator, np.inf)
    return estimator


def _check_trees(value: Any, width: float) -> None:
    """scikit-learn follows a tree's links with no bounds checks, which is why skops does not trust trees."""
    kind = type(value)
    if kind.__name__ == "Tree":
        if value.node_count != value.capacity:
            raise ValueError("a decision tree has the wrong number of nodes")
        left = value.children_left
        _check_nodes(left != -1, left, value.children_right, value.feature, min(width, value.n_features))
    elif kind.__name__ == "TreePredictor":
        nodes = value.nodes
        _check_nodes(nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], width)
        if (nodes["bitset_idx"][nodes["is_categorical"] != 0] >= len(value.raw_left_cat_bitsets)).any():
            raise ValueError("a decision tree names a set of categories that it does not have")
    elif isinstance(value, dict):
        _check_trees(list(value.values()), width)
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value.flat if isinstance(value, np.ndarray) else value:
            _check_trees(item, width)
    elif kind.__module__.startswith("sklearn.") and hasattr(value, "__dict__"):
        direct = kind.__module__.startswith(_UNCHECKED_INPUT)
        _check_trees(vars(value), min(width, vars(value).get("n_features_in_", np.inf)) if direct else np.inf)


def _check_nodes(
    splits: np.ndarray, left: np.ndarray, right: np.ndarray, column: np.ndarray, width: float
) -> None:
    sound = (column >= 0) & (column < width)
    for child in (left, right):  # children come after their parent, so every walk ends
        sound &= (child > np.arange(len(splits))) & (child < len(splits))
    if not len(splits) or not sound[splits].all():
        raise ValueError("a decision tree points outside its nodes or columns")
