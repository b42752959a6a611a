"""A kernel whose values the user has worked out."""

import numpy as np

from rkmflow.errors import InputError
from rkmflow.kernels.base import Kernel
from rkmflow.rows.blocks import Matrix, ViewSummary, dense


class Precomputed(Kernel):
    """The view holds the kernel values themselves: one column for each of the original samples.

    Fitting takes the n x n matrix, and prediction the m x n values between new and training rows.
    Inside a model each training row is numbered: one more column holds its own position, from 1. Any
    subset of such rows still knows its columns, so folds, blocks and Nystrom centres just work.
    A fitted model keeps only short rows: each one's mean value with the training rows, and its position.

    Examples
    --------
    >>> import numpy as np
    >>> from rkmflow import MvRKM
    >>> X = np.array([[0.0], [1.0], [4.0], [5.0]])
    >>> model = MvRKM(kernel="precomputed").fit(X @ X.T, ["low", "low", "high", "high"])
    >>> model.predict(np.array([[4.5]]) @ X.T).tolist()
    ['high']
    """

    has_width = False
    unscaled = True
    column_cost = 0.0
    samples: int
    record = ("samples?",)

    def scale(self, view: ViewSummary) -> float:
        return 1.0

    def adapt(self, view: ViewSummary) -> None:
        self.samples = len(view.mean) - 1

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        if self._are_short(left) and self._are_short(right):
            # A model takes its own rows as queries only to find their mean, for when the view is missing.
            return np.tile(right[:, 0], (len(left), 1))
        if self._are_short(left) or (self._are_new(right) and not self._are_new(left)):
            return np.ascontiguousarray(self.tile(right, left).T)
        columns = self._positions(right)
        picked = left.take(columns, axis=1) if isinstance(left, np.ndarray) else left[:, columns]
        values = dense(picked).astype(np.float64, copy=False)
        values[:, columns < 0] = 0  # training rows that lack this view
        return values

    def diagonal(self, rows: Matrix) -> np.ndarray:
        columns = self._positions(rows)
        return np.where(columns < 0, 0.0, dense(rows[np.arange(len(columns)), columns]))

    def _are_new(self, rows: Matrix) -> bool:
        return rows.shape[1] == self.samples

    def _are_short(self, rows: Matrix) -> bool:
        return rows.shape[1] < self.samples

    def _positions(self, rows: Matrix) -> np.ndarray:
        if self._are_new(rows):
            raise InputError(
                "A precomputed kernel gives no values between new rows, which this model needs. "
                "Choose another model, or give the features and a kernel."
            )
        return positions_of(rows)


def positions_of(rows: Matrix) -> np.ndarray:
    """The column that belongs to each numbered or short row; -1 if the row lacks the view."""
    return np.maximum(dense(rows[:, -1:]).ravel().astype(np.intp), 0) - 1
