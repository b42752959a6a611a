"""Multiview kernel principal component analysis."""

from typing import ClassVar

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
    >>> A, B = [[0.0], [1.0], [5.0]], [[0.0], [2.0], [10.0]]
    >>> model = MvKPCA(n_components=1, kernel="linear").fit([A, B])
    >>> model.transform([[[3.0]], [[4.0]]]).round(3)
    array([[0.447]])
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
        pairs = self.fit_scores(self.operator(data), Eigenproblem(self.n_components), data)
        self.explained_variance_ratio_ = pairs.values / (pairs.trace if pairs.trace > 0 else 1)
