"""The weighted sum of all the views' terms, while their shares are learned."""

from collections.abc import Sequence

import numpy as np

from rkmflow.learning.descent import Gradients, Parameter
from rkmflow.learning.trainable import BatchValues, Trainable

SHARE_PRIOR = 2.0


class TermSum:
    """K = sum_t c_t K_t, with weights c that add up to 1.

    Parameters
    ----------
    pools : ndarray of shape (terms,)
        Terms with the same number here share that entry of ``pool_weights`` among them.
    """

    def __init__(self, terms: Sequence[Trainable], pools: np.ndarray, pool_weights: np.ndarray) -> None:
        self.terms, self.pools = terms, pools
        self.pool_weights = pool_weights / pool_weights.sum()
        self.log_shares = [Parameter(0.0, SHARE_PRIOR) for _ in terms]

    @property
    def weights(self) -> np.ndarray:
        shares = np.exp([share.value for share in self.log_shares])
        return shares * (self.pool_weights / np.bincount(self.pools, shares))[self.pools]

    def drop_last(self) -> None:
        """Go on without the last term. The others of its pool take its weight."""
        self.terms, self.pools, self.log_shares = self.terms[:-1], self.pools[:-1], self.log_shares[:-1]

    def values(self, batch: np.ndarray) -> BatchValues:
        """K on these rows of the sample, as an array that the caller may overwrite."""
        weights = self.weights
        each = [term.values(batch) for term in self.terms]
        matrix = np.zeros_like(each[0].matrix)
        for weight, own in zip(weights.tolist(), each, strict=True):
            matrix += weight * own.matrix

        def gradients(by_matrix: np.ndarray) -> Gradients:
            by_log_weight = weights * [np.vdot(by_matrix, own.matrix) for own in each]
            pool_means = np.bincount(self.pools, by_log_weight) / self.pool_weights
            by_share = by_log_weight - weights * pool_means[self.pools]
            found: Gradients = dict(zip(self.log_shares, by_share, strict=True))
            for weight, own in zip(weights, each, strict=True):
                found |= {key: weight * value for key, value in own.gradients(by_matrix).items()}
            return found

        return BatchValues(matrix, gradients)
