"""scikit-learn's SVC, as a reference from outside the project."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np
from scipy import sparse

from rkmflow import (
    POSITIVE,
    Block,
    KernelClassifier,
    Ladder,
    Matrix,
    Rule,
    Space,
    TrainingData,
    dense,
    one_of,
)
from rkmflow_baselines.reuse import kernel_and_weights
from rkmflow_baselines.ridge import USE_RKM
from rkmflow_baselines.voting import count_pairs, in_pieces, tally
from rkmflow_references.handover import for_sklearn

LIBSVM_KERNELS = {"rbf": "rbf", "linear": "linear", "polynomial": "poly"}


class SVC(KernelClassifier):
    """scikit-learn's SVC on the joined views, with gamma = 1 / (2 sigma^2).

    Parameters
    ----------
    C : float, default=1.0
        The penalty on the hinge loss.
    kernel : "rbf", "linear" or "polynomial", default="rbf"
        Those that libsvm computes.

    Attributes
    ----------
    support_vectors_, n_support_, dual_coef_, pair_intercepts_ : arrays
        As in scikit-learn, which calls the last ``intercept_``.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["a", "a", "b", "b"]
    >>> SVC(C=2).fit(X, y).predict([[1.5]]).tolist()
    ['b']
    """

    C: float = 1.0

    multiview = False
    rules: ClassVar[dict[str, Rule]] = {
        "C": POSITIVE,
        "kernel": one_of(*LIBSVM_KERNELS),
        "kernel_params": one_of(None),
        "view_weights": one_of(None),
    }
    record: ClassVar[tuple[str, ...]] = ("support_vectors_", "n_support_", "dual_coef_", "pair_intercepts_")

    def learn(self, data: TrainingData) -> None:
        from sklearn import svm

        # libsvm and scikit-learn copy the rows, and a coefficient for each row and rival class.
        needed = len(data) * (4 * data.rows.row_bytes + 40 * (data.n_classes - 1))
        needed += 200 * count_pairs(data.n_classes)
        data.require_memory(needed, f"SVC on {len(data):,} rows in {data.n_classes} classes", USE_RKM)
        weights = kernel_and_weights(self, data, ["C"])
        rows = np.flatnonzero(weights)
        fitted = svm.SVC(
            C=self.C,
            kernel=LIBSVM_KERNELS[str(self.kernel)],
            gamma=0.5 / self.sigma_[0] ** 2,
            degree=self.degree,
            coef0=self.coef0,
            cache_size=min(200, 1 + (data.memory - needed) / 4e6),
        ).fit(for_sklearn(data.take(rows)[0]), data.labels[rows], weights[rows])
        vectors = fitted.support_vectors_
        self.support_vectors_ = sparse.csr_array(vectors) if sparse.issparse(vectors) else vectors
        self.n_support_ = fitted.n_support_
        self.dual_coef_ = dense(fitted.dual_coef_)
        self.pair_intercepts_ = fitted.intercept_

    def decide(self, views: Block) -> np.ndarray:
        X, n_classes = views[0].astype(np.float64, copy=False), len(self.classes_)

        def vote(rows: slice) -> np.ndarray:
            margins = self._pair_margins(X[rows])
            if n_classes == 2:
                return margins
            votes, sums = tally(-margins, n_classes)
            return votes + sums / (3 * (np.abs(sums) + 1))  # scikit-learn's rule for ties

        return in_pieces(vote, X.shape[0], max(n_classes**2, self.dual_coef_.shape[1]))

    def _pair_margins(self, X: Matrix) -> np.ndarray:
        """The value of each pair of classes. A support vector has a coefficient for each rival class."""
        values = self.kernel_.kernels[0].tile(X, self.support_vectors_)
        ends = np.cumsum(self.n_support_)
        classes = map(slice, ends - self.n_support_, ends)
        against_rivals = np.stack([values[:, own] @ self.dual_coef_[:, own].T for own in classes], axis=1)
        low, high = np.triu_indices(len(ends), 1)
        return against_rivals[:, low, high - 1] + against_rivals[:, high, low] + self.pair_intercepts_

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        penalty = Ladder(2, -5, 5) if mode == "paper" else Ladder(2, -3, 5, step=2, reach=4)
        return super().search_space(mode, fixed) | {"C": penalty}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.C, *super().smoothness())
