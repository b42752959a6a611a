"""The learned kernel of one view, as a fitted model holds it."""

import numpy as np
from scipy import sparse

from rkmflow.errors import InputError
from rkmflow.kernels.base import CompositeKernel, Kernel
from rkmflow.kernels.builtin import Laplacian, Matern
from rkmflow.learning.columns import RankColumns, SoftColumns, WordColumns
from rkmflow.rows.blocks import Matrix, ViewSummary


def mix(rows: Matrix, columns: np.ndarray, mixing: np.ndarray) -> Matrix:
    """The rows with some columns replaced by ``rows[:, columns] @ mixing``. Dense rows change in place."""
    if not len(columns):
        return rows
    if not sparse.issparse(rows):
        rows[:, columns] = rows[:, columns] @ mixing
        return rows
    places = np.repeat(columns, len(columns)), np.tile(columns, len(columns))
    change = mixing - np.eye(len(columns))
    added = rows @ sparse.csr_array((change.ravel(), places), shape=(rows.shape[1],) * 2)
    return rows + added.sorted_indices()


class Learned(CompositeKernel):
    """A smooth term and a rank term, whose column scales and weights a model learns from its targets.

    The smooth term is a Matern kernel on softened columns and their linear combinations. The rank term is a
    Laplacian kernel on the columns' ranks. Rows are given raw: skewed, with outliers, one-hot or sparse.

    Attributes
    ----------
    shares : list of float
        The weights of the smooth and the rank term, which add up to 1.
    column_scales : ndarray of shape (columns,)
        How far one standard deviation of each column moves a row. Near 0, the kernel ignores the column.

    Examples
    --------
    >>> import numpy as np
    >>> from rkmflow import MvRKM
    >>> X = np.random.default_rng(0).lognormal(size=(200, 4))
    >>> model = MvRKM(kernel="learned").fit(X, X[:, 2] > 1)
    >>> int(model.kernel_.kernels[0].column_scales.argmax())
    2
    """

    unscaled = True
    smooth: SoftColumns | WordColumns
    mixed_columns: np.ndarray
    mixing: np.ndarray
    ranked: RankColumns | None
    shares: list[float]
    column_scales: np.ndarray
    record = ("smooth?", "mixed_columns?", "mixing?", "ranked?", "shares?", "column_scales?")

    def scale(self, view: ViewSummary) -> float:
        """The widths are learned, and sigma multiplies them."""
        return 1.0

    def terms(self) -> list[tuple[float, Kernel]]:
        if not hasattr(self, "shares"):
            raise InputError(
                "The learned kernel has no values until a model has learned it from labels or targets. "
                "Without those, choose another kernel, such as 'matern'."
            )
        terms = (_SmoothKernel(self), _RankKernel(self))
        return [(share, term) for share, term in zip(self.shares, terms, strict=True) if share > 0]


class _SmoothKernel(Matern):
    def __init__(self, whole: Learned) -> None:
        self.whole, self.sigma = whole, whole.sigma

    def prepare(self, rows: Matrix) -> Matrix:
        return mix(self.whole.smooth.apply(rows), self.whole.mixed_columns, self.whole.mixing)


class _RankKernel(Laplacian):
    def __init__(self, whole: Learned) -> None:
        self.whole, self.sigma = whole, whole.sigma

    def prepare(self, rows: Matrix) -> Matrix:
        assert self.whole.ranked is not None
        return self.whole.ranked.apply(rows)
