"""A fitted kernel machine as a function of new rows, and that function's share in each view and column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rkmflow.estimator.inputs.data import Queries
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.expansion import Support, evaluate
from rkmflow.operator.nystrom import is_linear
from rkmflow.rows.blocks import dense, spans, stack
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.workspace import Workspace

AVERAGED_ROWS = 400
"""An absent view's term is replaced by its mean over about this many rows."""
READ_BYTES = 2**22


class ViewShares(NamedTuple):
    """Each view's term of the decision value, so that ``shares.sum(axis=1) + bias`` is that value.

    Attributes
    ----------
    shares : ndarray of shape (n, views), or (n, views, margins) if there are several
    bias : float or ndarray of shape (margins,)
    """

    shares: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function ``margins(k(x)'coefficients + biases)``, where ``margins`` is affine."""

    kernel: SummedKernel
    supports: list[Support]
    biases: np.ndarray
    margins: Callable[[np.ndarray], np.ndarray] = np.asarray

    def margin_blocks(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        """The margins, for one block of the rows after another."""
        for values in evaluate(self.supports, self.kernel, rows, workspace):
            values += self.biases
            yield self.margins(values)

    def dissimilarity(self, rows: RowStore, workspace: Workspace, are_own: bool) -> np.ndarray:
        """Minus each row's mean kernel value with the support. One of its own rows leaves itself out."""
        support = self.supports[0].rows
        ones = Support(support, np.ones((len(support), 1)), np.arange(1))
        sums = np.concatenate(list(evaluate([ones], self.kernel, rows, workspace)))[:, 0]
        if are_own and self.kernel.constant_diagonal:
            return -(sums - sum(self.kernel.weights)) / max(len(support) - 1, 1)
        return -sums / len(support)

    def without_views(self, absent: Sequence[int], workspace: Workspace) -> Self:
        """The function in which each absent view's term is its mean over some training rows."""
        left_out = [weight * (view in absent) for view, weight in enumerate(self.kernel.weights)]
        remaining = [weight * (view not in absent) for view, weight in enumerate(self.kernel.weights)]
        # For a linear kernel the imputed rows, which are the means, already give the mean term.
        if not any(left_out) or not any(remaining) or is_linear(self.kernel):
            return self
        known = self.supports[0].mean_terms
        if (mean_term := known.get(tuple(left_out))) is None:
            mean_term = known[tuple(left_out)] = self._mean_term(left_out, workspace)
        return replace(self, kernel=replace(self.kernel, weights=remaining), biases=self.biases + mean_term)

    def _mean_term(self, weights: list[float], workspace: Workspace) -> np.ndarray:
        """The functions' mean over some training rows, with these weights for the views."""
        share = min(1, AVERAGED_ROWS / sum(len(support.rows) for support in self.supports))
        blocks = []
        for support in self.supports:
            count = len(support.rows)
            blocks.append(support.rows.take(sample_rows(count, max(1, round(share * count)), seed=0)))
        rows = RowStore.of([stack(view) for view in zip(*blocks, strict=True)])
        terms = evaluate(self.supports, replace(self.kernel, weights=weights), rows, workspace)
        return np.sum([values.sum(axis=0) for values in terms], axis=0) / len(rows)

    def view_shares(self, queries: Queries, offset: float = 0.0) -> ViewShares:
        """Each view's term of the margins less ``offset``, and the bias that completes them."""
        rows, workspace, present = queries
        bias = self._bias()
        n_views = len(self.kernel.kernels)
        shares = np.zeros((len(rows), n_views, bias.size))
        for view in self.kernel.active:
            blocks = evaluate(self.supports, self.kernel.only(view), rows, workspace)
            shares[:, view] = np.concatenate([self._margin_changes(values) for values in blocks])
            if present is None or n_views == 1 or present[:, view].all():
                continue
            reduced = self.without_views([view], workspace)
            if reduced is not self:
                shares[~present[:, view], view] = reduced._bias() - bias
        bias = bias - offset
        return ViewShares(shares[..., 0], bias[0]) if bias.size == 1 else ViewShares(shares, bias)

    def coefficients(self) -> np.ndarray:
        """For a linear kernel, each column's coefficient in each margin, of shape (margins, columns)."""
        if not is_linear(self.kernel):
            raise AttributeError("coef_ needs a linear kernel on every view.")
        count = self._bias().size
        slopes = [
            self._slopes(view) if view in self.kernel.active else np.zeros((width, count))
            for view, width in enumerate(self.supports[0].rows.widths)
        ]
        return np.vstack(slopes).T

    def intercepts(self) -> np.ndarray:
        """The constant term of each margin."""
        bias = self._bias()
        if not is_linear(self.kernel):
            return bias
        for view in self.kernel.active:  # a linear kernel may measure from an origin of its own
            zero = np.zeros((1, self.supports[0].rows.widths[view]))
            shifted = dense(self.kernel.kernels[view].prepare(zero))
            if shifted.any():
                bias = bias + (shifted @ self._slopes(view))[0]
        return bias

    def _bias(self) -> np.ndarray:
        return self.margins(self.biases[None]).ravel()

    def _margin_changes(self, values: np.ndarray) -> np.ndarray:
        """The linear part of the margins, of shape (queries, margins)."""
        unit = np.abs(values).max() or 1.0  # or a constant term would swamp small values
        offset = self.margins(np.zeros((1, values.shape[1]))).reshape(1, -1)
        return unit * (self.margins(values / unit).reshape(len(values), -1) - offset)

    def _slopes(self, view: int) -> np.ndarray:
        """The coefficients of one view's columns, of shape (columns, margins)."""
        kernel = self.kernel.kernels[view]
        slopes = np.zeros((self.supports[0].rows.widths[view], len(self.biases)))
        for support in self.supports:
            for rows in spans(len(support.rows), max(1, int(READ_BYTES // support.rows.row_bytes))):
                prepared = kernel.prepare(support.rows.views[view].read(rows).astype(np.float64))
                slopes[:, support.columns] += prepared.T @ support.coefficients[rows]
        return self._margin_changes(self.kernel.weights[view] * slopes)
