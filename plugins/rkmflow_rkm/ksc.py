"""Multiview kernel spectral clustering."""

import numpy as np

from rkmflow import Eigenproblem, KernelClusterer, Operator


class MvKSC(KernelClusterer):
    """Multiview kernel spectral clustering: the k - 1 leading solutions of M K M' h = lambda D h.

    Here D = diag(K 1), and M = I - 1 1' D^-1 / (1' D^-1 1) removes a weighted mean. The scores are
    clustered, and a new row joins the cluster that its own scores point to. No label is ever used.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(300, noise=0.04, factor=0.5, random_state=0)
    >>> model = MvKSC().fit(X)
    >>> model.n_clusters_, len(set(zip(ring, model.labels_)))
    (2, 2)
    >>> inner, outer = model.predict([[0.0, 0.5], [0.0, 1.0]])
    >>> bool(inner != outer)
    True
    """

    def eigenproblem(self, kernel: Operator, count: int) -> Eigenproblem:
        return Eigenproblem(count, degrees=kernel @ np.ones(kernel.n))
