"""Fitted models whose values are an affine function of kernel expansions: prediction and its parts."""

import copy
from collections.abc import Iterator
from dataclasses import field, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.configurable import YieldingProperty
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.kernel import KernelModel
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.expansion import Support, evaluate
from rkmflow.operator.nystrom import is_linear
from rkmflow.rows.blocks import dense, spans, stack
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.workspace import Workspace

AVERAGED_ROWS = 400
"""An absent view's term is replaced by its mean over about this many rows."""


class ViewShares(NamedTuple):
    """``shares.sum(axis=1) + bias`` is the decision value.

    Attributes
    ----------
    shares : ndarray of shape (n, views), or (n, views, margins) if there are several
    bias : float or ndarray of shape (margins,)
    """

    shares: np.ndarray
    bias: np.ndarray


class ExpandedModel(KernelModel):
    """What a fitted :class:`BorderedModel` does.

    Attributes
    ----------
    coef_ : ndarray of shape (margins, n_features)
        Only for linear kernels: ``X @ coef_.T + intercept_`` gives the margins, with the views side by
        side in X. For a regressor of one target its shape is (n_features,).
    intercept_ : ndarray of shape (margins,)
        The constant term of the margins.
    """

    any_view_count: ClassVar[bool] = True
    record: ClassVar[tuple[str, ...]] = ("supports_", "biases_", "part_widths_")

    if TYPE_CHECKING:  # at run time, an annotation would declare a parameter
        supports_: list[Support] = field(init=False)
        biases_: np.ndarray = field(init=False)
        part_widths_: list[int] = field(init=False)

    def margins(self, values: list[np.ndarray], n_views: int) -> np.ndarray:
        """An affine function of the parts' values, each of shape (queries, its columns)."""
        return values[0]

    def decisions(self, margins: np.ndarray) -> np.ndarray:
        """The fitted model's values, from its margins."""
        return margins

    def _margins(self, values: np.ndarray) -> np.ndarray:
        parts = [values[:, start:stop] for start, stop in pairwise([0, *accumulate(self.part_widths_)])]
        return self.margins(parts, len(self.kernel_.kernels))

    def _margin_changes(self, values: np.ndarray) -> np.ndarray:
        """The linear part of the margins, of shape (queries, margins)."""
        unit = np.abs(values).max() or 1.0  # or a constant term would swamp small values
        offset = self._margins(np.zeros((1, values.shape[1]))).reshape(1, -1)
        return unit * (self._margins(values / unit).reshape(len(values), -1) - offset)

    def _bias(self) -> np.ndarray:
        return self._margins(self.biases_[None]).ravel() - getattr(self, "decision_offset_", 0.0)

    def _values(self, kernel: SummedKernel, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        return evaluate(self.supports_, kernel, rows, workspace)

    def _decide_blocks(self, rows: RowStore, workspace: Workspace) -> Iterator[np.ndarray]:
        for values in self._values(self.kernel_, rows, workspace):
            values += self.biases_
            yield self.decisions(self._margins(values))

    def without_views(self, absent: list[int], workspace: Workspace) -> Self:
        """A copy in which each absent view's term is its mean over some training rows."""
        weights = self.kernel_.weights
        left_out = [weight * (view in absent) for view, weight in enumerate(weights)]
        remaining = [weight * (view not in absent) for view, weight in enumerate(weights)]
        # For a linear kernel the stand-in rows, which are the means, already give the mean term.
        if not (self.multiview and any(left_out) and any(remaining)) or is_linear(self.kernel_):
            return self
        reduced = copy.copy(self)
        reduced.kernel_ = replace(self.kernel_, weights=remaining)
        share = min(1, AVERAGED_ROWS / sum(len(support.rows) for support in self.supports_))
        blocks = [
            support.rows.take(sample_rows(len(support.rows), max(1, round(share * len(support.rows))), 0))
            for support in self.supports_
        ]
        rows = RowStore.of([stack(view) for view in zip(*blocks, strict=True)])
        terms = self._values(replace(self.kernel_, weights=left_out), rows, workspace)
        reduced.biases_ = self.biases_ + sum(values.sum(axis=0) for values in terms) / len(rows)
        return reduced

    def view_shares(self, X: ViewsLike) -> ViewShares:
        """Each view's term of the decision value, and the bias that completes it.

        Where a model votes, they add up to the margins that it votes on.
        """
        self = self.as_fitted()
        if self.models_by_view_ is not None:
            raise InputError("A model trained with missing views is a blend of models, and has no shares.")
        rows, workspace, present = self.read_queries(X)
        bias = self._bias()
        shares = np.zeros((len(rows), len(self.kernel_.kernels), bias.size))
        for view in self.kernel_.active:
            blocks = self._values(self.kernel_.only(view), rows, workspace)
            shares[:, view] = np.concatenate([self._margin_changes(values) for values in blocks])
            if present is None or not self.multiview or present[:, view].all():
                continue
            if (reduced := self.without_views([view], workspace)) is not self:
                shares[~present[:, view], view] = reduced._bias() - bias
        return ViewShares(shares[..., 0], bias[0]) if bias.size == 1 else ViewShares(shares, bias)

    def _slopes(self, view: int) -> np.ndarray:
        """For a linear kernel: each column's coefficient in each margin, of shape (columns, margins)."""
        kernel, width = self.kernel_.kernels[view], self.supports_[0].rows.widths[view]
        slopes = np.zeros((width, len(self.biases_)))
        for support in self.supports_:
            for rows in spans(len(support.rows), max(1, int(2**22 // support.rows.row_bytes))):
                prepared = kernel.prepare(support.rows.views[view].read(rows).astype(np.float64))
                slopes[:, support.columns] += prepared.T @ support.coefficients[rows]
        return self._margin_changes(self.kernel_.weights[view] * slopes)

    def _has_coefficients(self) -> bool:
        return is_linear(self.kernel_) and self.models_by_view_ is None

    def _is_flat(self) -> bool:
        return getattr(self, "target_shape_", None) == ()

    @YieldingProperty
    def coef_(self) -> np.ndarray:
        self = self.as_fitted()
        if not self._has_coefficients():
            raise AttributeError(
                "coef_ needs a linear kernel on every view, and no missing view in training."
            )
        widths, count = self.supports_[0].rows.widths, self._bias().size
        slopes = [
            self._slopes(view) if view in self.kernel_.active else np.zeros((width, count))
            for view, width in enumerate(widths)
        ]
        return np.vstack(slopes)[:, 0] if self._is_flat() else np.vstack(slopes).T

    @YieldingProperty
    def intercept_(self) -> np.ndarray:
        self = self.as_fitted()
        bias = self._bias()
        for view in self.kernel_.active if self._has_coefficients() else []:
            # A linear kernel may measure from an origin of its own.
            zero = np.zeros((1, self.supports_[0].rows.widths[view]))
            if (shifted := dense(self.kernel_.kernels[view].prepare(zero))).any():
                bias = bias + (shifted @ self._slopes(view))[0]
        return bias[0] if self._is_flat() else bias
