"""The learned kernel of one view, as a fitted model holds it."""

import copy

import numpy as np

from rkmflow.errors import InputError
from rkmflow.kernels.base import CompositeKernel, Kernel
from rkmflow.rows.blocks import ViewSummary


class Learned(CompositeKernel):
    """A sum of terms, whose column scales and weights a model learns from its targets.

    The smooth term is a Matern kernel on softened columns and their linear combinations. The rank term is a
    Laplacian kernel on the columns' ranks. Both also compare categories, and each text has a linear term.
    Rows are given raw: skewed, with outliers, one-hot or sparse.

    Attributes
    ----------
    learned_terms : list of Kernel
        The smooth term, the rank term, and then any others that the view has.
    shares : list of float
        The terms' weights, which add up to 1.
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
    reads_schema = True
    learned_terms: list[Kernel]
    shares: list[float]
    column_scales: np.ndarray
    record = ("learned_terms?", "shares?", "column_scales?")

    def scale(self, view: ViewSummary) -> float:
        """The widths are learned, and sigma multiplies them."""
        return 1.0

    def terms(self) -> list[tuple[float, Kernel]]:
        if not hasattr(self, "shares"):
            raise InputError(
                "The learned kernel has no values until a model has learned it from labels or targets. "
                "Without those, choose another kernel, such as 'matern'."
            )
        weighted = zip(self.shares, self.learned_terms, strict=True)
        return [(share, self._with_own_width(term)) for share, term in weighted if share > 0]

    def _with_own_width(self, term: Kernel) -> Kernel:
        term = copy.copy(term)
        term.sigma = self.sigma
        return term
