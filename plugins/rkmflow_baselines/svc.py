"""scikit-learn's SVC, as a reference from outside the project."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from rkmflow import POSITIVE, KernelClassifier, Ladder, Rule, Space, TrainingData, one_of
from rkmflow_baselines.reuse import kernel_and_weights
from rkmflow_baselines.ridge import USE_RKM
from rkmflow_baselines.voting import count_pairs, in_pieces, tally

LIBSVM_KERNELS = {"rbf": "rbf", "linear": "linear", "polynomial": "poly"}


def _for_libsvm(X: Any) -> Any:
    """It takes 32-bit indices only, which csr_matrix picks where they fit."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape) if sparse.issparse(X) else X


class SVC(KernelClassifier):
    """scikit-learn's SVC on the joined views, with gamma = 1 / (2 sigma^2)."""

    C: float = 1.0

    multiview = False
    rules: ClassVar[dict[str, Rule]] = {
        "C": POSITIVE,
        "kernel": one_of(*LIBSVM_KERNELS),
        "view_weights": one_of(None),
    }

    def learn(self, data: TrainingData) -> None:
        from sklearn import svm

        # libsvm and scikit-learn copy the rows, and a coefficient for each row and rival class.
        needed = len(data) * (4 * data.rows.row_bytes + 40 * (data.n_classes - 1))
        needed += 200 * count_pairs(data.n_classes)
        data.require_memory(needed, f"SVC on {len(data):,} rows in {data.n_classes} classes", USE_RKM)
        weights = kernel_and_weights(self, data, ["C"])
        rows = np.flatnonzero(weights)
        self.estimator_ = svm.SVC(
            C=self.C,
            kernel=LIBSVM_KERNELS[self.kernel],
            gamma=0.5 / self.sigma_[0] ** 2,
            degree=self.degree,
            coef0=self.coef0,
            cache_size=min(200, 1 + (data.memory - needed) / 4e6),
            decision_function_shape="ovo",
        ).fit(_for_libsvm(data.take(rows)[0]), data.labels[rows], weights[rows])

    def decide(self, views: list[Any]) -> np.ndarray:
        X, n_classes = _for_libsvm(views[0]), len(self.classes_)
        if n_classes == 2:
            return self.estimator_.decision_function(X)

        def vote(rows: slice) -> np.ndarray:
            votes, sums = tally(-self.estimator_.decision_function(X[rows]), n_classes)
            return votes + sums / (3 * (np.abs(sums) + 1))  # scikit-learn's rule for ties

        return in_pieces(vote, X.shape[0], count_pairs(n_classes))

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        penalty = Ladder(2, -5, 5) if mode == "paper" else Ladder(2, -3, 5, step=2, reach=4)
        return super().search_space(mode, fixed) | {"C": penalty}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.C, *super().smoothness())
