"""Models that cluster the scores of an eigenproblem, and choose their own width with no labels."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.inputs.views import ViewsLike
from rkmflow.estimator.solving.partitions import (
    NEIGHBOUR_COUNTS,
    assigned,
    association,
    cluster_centres,
    cluster_count,
    neighbour_counts,
    score_directions,
    training_directions,
)
from rkmflow.estimator.transformer import Expandable, KernelTransformer
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.base import DenseOperator, Operator
from rkmflow.operator.neighbours import NeighbourOperator, memberships, nearest
from rkmflow.parameters import Rule, integer, one_of
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.budget import MATRICES, TASKS
from rkmflow.runtime.progress import progress
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.eigen import Eigenproblem, Eigensolver

TRIAL_ROWS = 2000
MANY_ROWS = 20_000
"""Beyond these, "auto" keeps to shared neighbours, whose work grows only in proportion to the rows."""
WIDTH_POWERS = (0, 1, -1, -2, -3, -4, -5)
WIDTH_POWERS_BESIDE_NEIGHBOURS = (0, -1, -2)
"""The powers of 2 by which sigma is tried: alone, and where shared neighbours are tried as well."""


class Width(NamedTuple):
    """A shared-neighbour kernel with so many neighbours, or else the kernel with every sigma scaled."""

    neighbours: int | None
    factor: float = 1.0


class KernelClusterer(ClusterMixin, KernelTransformer):
    """A spectral clustering. A subclass writes :meth:`eigenproblem`.

    Rows are clustered by the directions of their scores, with k-means. The width is the one whose
    clusters cut the fewest links between nearest neighbours, on a sample of 2,000 rows.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        "auto" takes the widest gap in the spectrum of the neighbour graph, from 2 to 20 clusters.
    n_neighbors : int, "auto" or None, default="auto"
        With a number, rows are alike as far as they share that many nearest anchors under the summed
        kernel. The anchors are ``n_centres`` of the rows. None uses the summed kernel itself, and chooses
        its width unless ``sigma`` or ``sigma_factor`` is set. "auto" is None if one of those is set, and
        otherwise chooses among both kinds; above 20,000 rows, among numbers of neighbours.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The training rows' clusters, numbered from the largest.
    n_clusters_ : int
        The number of clusters.
    n_neighbors_ : int or None
        The number of neighbours that was used.

    Examples
    --------
    >>> class Normalised(KernelClusterer):
    ...     def eigenproblem(self, kernel, count):
    ...         return Eigenproblem(count, degrees=kernel @ np.ones(kernel.n))
    >>> Normalised(n_clusters=2).fit_predict([[0.0], [0.1], [0.2], [5.0], [5.1]]).tolist()
    [0, 0, 0, 1, 1]
    """

    n_clusters: int | str = "auto"
    n_neighbors: int | str | None = "auto"

    rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": integer(1) | one_of("auto"),
        "n_neighbors": integer(2) | one_of("auto", None),
    }
    record: ClassVar[tuple[str, ...]] = ("labels_", "n_clusters_", "n_neighbors_", "cluster_centers_")

    def eigenproblem(self, kernel: Operator, count: int) -> Eigenproblem:
        """The problem whose ``count`` solutions tell ``count + 1`` clusters apart."""
        raise NotImplementedError

    def learn(self, data: TrainingData) -> None:
        if len(data) < (needed := 2 if isinstance(self.n_clusters, str) else self.n_clusters):
            raise InputError(
                f"n_clusters={self.n_clusters} needs at least {needed} rows, and there are "
                f"{len(data)} sample(s). Lower n_clusters."
            )
        self.fit_kernel(data)
        self.n_clusters_, width = self._choose(data)
        self.kernel_ = _widened(self.kernel_, width.factor)
        self.n_neighbors_ = width.neighbours
        kernel = self._final_operator(data)
        pairs = self.fit_scores(kernel, self.eigenproblem(kernel, max(self.n_clusters_ - 1, 1)), data)
        # One more function, the row's degree, stands for the constant solution that centring removed.
        degrees = kernel @ np.ones(kernel.n)
        constant = np.full((kernel.n, 1), abs(degrees.sum() or 1) ** -0.5)
        self._keep_functions(kernel, np.hstack([pairs.coefficients, constant]), np.append(pairs.bias, 0))
        directions = training_directions(pairs, degrees)
        self.cluster_centers_ = cluster_centres(directions, self.n_clusters_, data.seed, attempts=10)
        self.labels_ = assigned(directions, self.cluster_centers_)

    def _note_training_values(self, values: np.ndarray) -> None:
        super()._note_training_values(values)
        self.labels_ = assigned(score_directions(values, self.eigenvalues_), self.cluster_centers_)

    def _final_operator(self, data: TrainingData) -> Expandable:
        if self.n_neighbors_ is None:
            return self.operator(data)
        anchors = data.rows.subset(sample_rows(len(data), self.n_centres, data.seed), data.workspace)
        self.n_neighbors_ = min(self.n_neighbors_, len(anchors))
        return NeighbourOperator.of(data.rows, anchors, self.kernel_, self.n_neighbors_, data.workspace)

    def _widths(self, sampled: int, rows: int) -> list[Width]:
        """The candidates, for a sample of so many of the rows."""
        if not isinstance(self.n_neighbors, str | None):
            return [Width(self.n_neighbors)]
        if not (isinstance(self.sigma, str) and self.sigma_factor == 1):
            return [Width(None)]
        shared = [Width(count) for count in neighbour_counts(sampled) if self.n_neighbors]
        if shared and rows > MANY_ROWS:
            return shared
        powers = WIDTH_POWERS_BESIDE_NEIGHBOURS if self.n_neighbors else WIDTH_POWERS
        has_width = any(kernel.has_width for kernel in self.kernel_.kernels)
        plain = [Width(None, 2.0**power) for power in powers] if has_width else [Width(None)]
        return plain + shared

    def _choose(self, data: TrainingData) -> tuple[int, Width]:
        """The number of clusters and the width."""
        given = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        wanted = min(len(data), max(TRIAL_ROWS, 4 * (given or 0)))

        def trial_bytes(rows: int) -> float:
            return 48 * rows**2 + 3 * rows * data.rows.row_bytes

        size = data.workspace.budget.largest(wanted, trial_bytes)
        widths = self._widths(size, len(data))
        if given and (len(widths) == 1 or given == 1):
            return given, widths[0]
        fewest = min(wanted, 4 * (given or 2))
        data.require_memory(trial_bytes(fewest) / (TASKS + MATRICES), "Choosing a width", "set sigma")
        sample = RowStore.of(data.rows.take(sample_rows(len(data), size, data.seed)))
        most = min(max(NEIGHBOUR_COUNTS), size)
        places = np.concatenate(list(nearest(sample, self.kernel_, sample, most, data.workspace)))
        clusters = given or cluster_count(places, sample, data.workspace)
        if len(widths) == 1:
            return clusters, widths[0]

        def kept_links(width: Width) -> float:
            if width.neighbours:
                kernel: Operator = NeighbourOperator(places[:, : width.neighbours], sample, data.workspace)
            else:
                widened = _widened(self.kernel_, width.factor)
                kernel = DenseOperator(widened.matrix(widened.prepare(sample.read(slice(0, size)))))
            try:
                problem = self.eigenproblem(kernel, clusters - 1)
                pairs = Eigensolver(tol=1e-4, max_iter=100, seed=data.seed).solve(kernel, problem)
            except InputError:  # as for a kernel with negative values
                return -1.0
            directions = training_directions(pairs, kernel @ np.ones(size))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                labels = assigned(directions, cluster_centres(directions, clusters, data.seed, attempts=3))
            return association(places, labels, clusters)

        best = max(progress("widths", widths), key=kept_links)
        if best.neighbours:  # the same share of the anchors is the same width
            best = Width(max(2, round(best.neighbours * min(self.n_centres, len(data)) / size)))
        return clusters, best

    def decide_rows(
        self, rows: RowStore, workspace: Workspace, absent: Sequence[int] = ()
    ) -> Iterator[np.ndarray]:
        if self.n_neighbors_ is None:
            return super().decide_rows(rows, workspace, absent)
        # A row that lacks some views finds its neighbours in the others.
        weights = [weight * (view not in absent) for view, weight in enumerate(self.kernel_.weights)]
        kernel = replace(self.kernel_, weights=weights) if absent and any(weights) else self.kernel_
        [anchors] = self.supports_
        blocks = nearest(anchors.rows, kernel, rows, self.n_neighbors_, workspace)
        return (
            memberships(places, len(anchors.rows)) @ anchors.coefficients + self.biases_ for places in blocks
        )

    @property
    def coef_(self) -> NoReturn:
        raise AttributeError("A cluster is no linear function of the columns, so it has no coef_.")

    def view_shares(self, X: ViewsLike) -> NoReturn:
        raise InputError("A cluster is no sum of the views' terms, so it has no view shares.")

    def predict(self, X: ViewsLike) -> np.ndarray:
        """The cluster of each row, of shape (rows,). X has the training views' layout."""
        directions = (score_directions(values, self.eigenvalues_) for values in self.value_blocks(X))
        return np.concatenate([assigned(block, self.cluster_centers_) for block in directions])


def _widened(kernel: SummedKernel, factor: float) -> SummedKernel:
    kernels = [copy.copy(own) for own in kernel.kernels]
    for own in kernels:
        own.sigma *= factor
    return replace(kernel, kernels=kernels)
