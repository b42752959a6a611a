"""Everything that a model file may name, besides registered plugins."""

FRAMEWORK = {
    "prepared_model": ("rkmflow.experiments.prepared", "PreparedModel"),
    "preprocessor": ("rkmflow.data.preprocessing", "Preprocessor"),
    "solve_report": ("rkmflow.solvers.system", "SolveReport"),
    "summed_kernel": ("rkmflow.kernels.summed", "SummedKernel"),
    "support": ("rkmflow.operator.expansion", "Support"),
}
"""The name in the file, and where the class lives today."""

SKOPS_TYPES = [
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._dist_metrics.ManhattanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
]
"""Trusted in addition to skops's own list, which holds scikit-learn's estimators."""
