"""Multiview kernel principal component analysis."""

from typing import ClassVar

import numpy as np

from rkmflow import Eigenproblem, InputError, KernelTransformer, Rule, TrainingData, integer


class MvKPCA(KernelTransformer):
    """Multiview kernel PCA: the leading eigenvectors of C K C, with K = sum_v c_v K_v and C = I - 11'/n.

    A row's scores are its coordinates along the principal directions in feature space, as in
    scikit-learn's ``KernelPCA``. Components beyond the kernel's rank are zero.

    Parameters
    ----------
    n_components : int, default=2
        The number of components.

    Attributes
    ----------
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's share of the variance in feature space.

    Examples
    --------
    >>> A, B = np.array([[0.0], [1.0], [5.0]]), np.array([[0.0], [1.0], [5.0]])
    >>> model = MvKPCA(n_components=1, kernel="linear").fit([A, B])
    >>> model.transform([[[2.0], [3.0]], [[2.0], [3.0]]]).round(3).tolist()[1]
    [1.414]
    >>> model.explained_variance_ratio_.round(6)
    array([1.])
    """

    n_components: int = 2

    rules: ClassVar[dict[str, Rule]] = {"n_components": integer(1)}
    record: ClassVar[tuple[str, ...]] = ("explained_variance_ratio_",)

    def learn(self, data: TrainingData) -> None:
        if self.n_components > len(data):
            raise InputError(
                f"n_components={self.n_components} is more than the {len(data)} sample(s) can give. "
                "Lower n_components."
            )
        self.fit_kernel(data)
        kernel = self.operator(data)
        self.fit_scores(kernel, Eigenproblem(self.n_components), data)
        variance = kernel.diagonal().sum() - (kernel @ np.ones(kernel.n)).mean()  # the trace of C K C
        self.explained_variance_ratio_ = self.eigenvalues_ / (variance if variance > 0 else 1)
