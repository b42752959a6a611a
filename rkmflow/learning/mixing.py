"""The linear combinations of a view's numeric columns."""

import numpy as np

from rkmflow.learning.descent import Gradients, Parameter

FREE_PRIOR = 0.5
"""The length that the prior allows each row of B."""
WHITENING_PRIOR = 0.5
ROWS_TO_WHITEN = 5
"""With fewer rows than this for each column, the small eigenvalues of their covariance are noise."""
LEAST_EIGENVALUE = 1e-3


class Mixing:
    """The matrix C^(-p/2) (I + B), scaled so that its first factor keeps the total variance.

    C is the covariance of the ``columns``. One number, p, can thus bring out small differences between
    correlated columns, where B would need many rows to find them.
    """

    def __init__(self, columns: np.ndarray) -> None:
        count, width = columns.shape
        share = 1 / np.sqrt(width)
        self.free = Parameter(np.zeros((width, width)), FREE_PRIOR * share, pace=0.5 * share)
        self.whitening = Parameter(0.0, WHITENING_PRIOR, pace=0.5)
        covariance = np.cov(columns.T) if count >= ROWS_TO_WHITEN * width else np.eye(width)
        eigenvalues, self.axes = np.linalg.eigh(covariance)
        self.log_variances = np.log(np.maximum(eigenvalues / eigenvalues.mean(), 0) + LEAST_EIGENVALUE)

    def _whitener(self) -> tuple[np.ndarray, np.ndarray]:
        """The first factor, and its derivative by p."""
        power, log_variances = self.whitening.value, self.log_variances
        whitened = np.exp((1 - power) * log_variances)
        gains = np.exp(-power / 2 * log_variances) * np.sqrt(np.exp(log_variances).sum() / whitened.sum())
        slopes = gains * (np.average(log_variances, weights=whitened) - log_variances) / 2
        return self.axes * gains @ self.axes.T, self.axes * slopes @ self.axes.T

    def matrix(self) -> np.ndarray:
        whitener, _ = self._whitener()
        return whitener + whitener @ self.free.value

    def gradients(self, by_matrix: np.ndarray) -> Gradients:
        whitener, by_power = self._whitener()
        by_whitener = by_matrix + by_matrix @ self.free.value.T
        return {self.free: whitener @ by_matrix, self.whitening: np.vdot(by_whitener, by_power)}
