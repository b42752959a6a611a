"""Randomised networks: ridge regression on a hidden layer whose weights are drawn, not trained."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from rkmflow import (
    POSITIVE,
    Block,
    InputError,
    KernelClassifier,
    Ladder,
    Matrix,
    Rule,
    Space,
    TrainingData,
    Weighting,
    dense,
    integer,
    one_of,
)
from rkmflow_baselines.reuse import KERNEL_PARAMETERS, kernel_and_weights, reused
from rkmflow_baselines.ridge import Ridge
from rkmflow_weighting import IntuitionisticFuzzy

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda t: np.maximum(t, 0),
    "sigmoid": expit,
    "sin": np.sin,
    "tanh": np.tanh,
    "tribas": lambda t: np.maximum(1 - np.abs(t), 0),
    "radbas": lambda t: np.exp(-(t**2)),
}
Layers = dict[str, Any]


class RVFL(KernelClassifier):
    """Random vector functional link network: ridge regression on Z = [X, activation(X W + b), 1].

    Parameters
    ----------
    C : float, default=0.1
        The inverse of the ridge penalty.
    n_hidden : int, default=103
        The number of hidden nodes.
    activation : "relu", "sigmoid", "sin", "tanh", "tribas" or "radbas", default="relu"
        The hidden nodes' function.
    kernel : str or Kernel, default="rbf"
        Like ``sigma``, used only by a weighting scheme, and refused without one.

    Attributes
    ----------
    layers_ : dict
        The random weights.
    coef_ : ndarray of shape (columns of Z, n_classes)
        The output weights.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["a", "a", "b", "b"]
    >>> RVFL(n_hidden=20).fit(X, y).predict([[1.5]]).tolist()
    ['b']
    """

    C: float = 0.1
    n_hidden: int = 103
    activation: str = "relu"

    multiview = False
    rules: ClassVar[dict[str, Rule]] = {
        "C": POSITIVE,
        "n_hidden": integer(1),
        "activation": one_of(*ACTIVATIONS),
    }
    record: ClassVar[tuple[str, ...]] = ("layers_", "coef_")

    def check_parameters(self) -> None:
        super().check_parameters()
        for name in () if self.schemes() else KERNEL_PARAMETERS:
            if not np.array_equal(getattr(self, name), getattr(KernelClassifier, name)):
                raise InputError(
                    f"{type(self).__name__} has no kernel of its own, so {name} would do nothing. "
                    "Leave it unset, or set a weighting, which uses it."
                )

    def draw(self, data: TrainingData, random: np.random.Generator) -> Layers:
        W = random.uniform(-1, 1, (data.widths[0], self.n_hidden))
        return {"W": W, "b": random.uniform(0, 1, self.n_hidden), "activation": self.activation}

    @staticmethod
    def features(layers: Layers, X: Matrix) -> np.ndarray:
        return np.hstack([dense(X), ELM.features(layers, X)])

    def learn(self, data: TrainingData) -> None:
        if self.schemes():
            weights = kernel_and_weights(self, data, ("C", "n_hidden", "activation", "n_rules"))
        else:
            weights = data.weights
            self.row_weights_ = None if (weights == 1).all() else np.asarray(weights)

        def make() -> tuple[Layers, Ridge]:
            data.require_memory(8 * data.widths[0] * self.n_hidden, f"A layer of {self.n_hidden:,} nodes")
            layers = self.draw(data, np.random.default_rng(data.seed))
            features = partial(self.features, layers)
            return layers, Ridge(data, weights, features, features(np.zeros((1, data.widths[0]))).shape[1])

        self.layers_, ridge = reused("ridge", self, data, ["C"], make)
        self.coef_ = ridge.solve(self.C)

    def decide(self, views: Block) -> np.ndarray:
        return self.features(self.layers_, views[0]) @ self.coef_

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        space = super().search_space(mode, fixed) if self.schemes() else {}
        if mode == "paper":
            return space | {"n_hidden": list(range(3, 204, 20)), "C": Ladder(10, -5, 5)}
        return space | {"n_hidden": [23, 103, 203], "C": Ladder(10, -3, 2, reach=3)}

    def smoothness(self) -> tuple[float, ...]:
        return (-self.C, -self.n_hidden, *super().smoothness())


class ELM(RVFL):
    """Extreme learning machine: RVFL without the direct links, Z = [activation(X W + b), 1].

    Examples
    --------
    >>> X, y = [[-2.0], [-1.0], [1.0], [2.0]], ["a", "a", "b", "b"]
    >>> ELM(n_hidden=20).fit(X, y).predict([[1.5]]).tolist()
    ['b']
    """

    @staticmethod
    def features(layers: Layers, X: Matrix) -> np.ndarray:
        hidden = ACTIVATIONS[layers["activation"]](X @ layers["W"] + layers["b"])
        return np.hstack([hidden, np.ones((len(hidden), 1))])


class IFRVFL(RVFL):
    """Intuitionistic-fuzzy RVFL (Malik et al. 2022): each row's weight is the square of its fuzzy score.

    The scores use ``kernel`` and ``sigma``. The paper's width is sqrt(2) sigma.

    Examples
    --------
    >>> X, y = [[-2.0], [-1.5], [-1.0], [1.0], [1.5], [2.0]], ["a", "a", "a", "b", "b", "b"]
    >>> IFRVFL(n_hidden=20).fit(X, y).predict([[1.5]]).tolist()
    ['b']
    """

    def schemes(self) -> list[Weighting]:
        asked = super().schemes()
        if any(isinstance(scheme, IntuitionisticFuzzy) for scheme in asked):
            raise InputError(
                "IFRVFL already applies the intuitionistic-fuzzy weights. Leave weighting unset."
            )
        return [IntuitionisticFuzzy(power=2), *asked]

    def search_space(self, mode: str, fixed: Collection[str]) -> Space:
        space = super().search_space(mode, fixed)
        return space | ({"sigma": Ladder(2, -5.5, 4.5)} if "sigma" in space else {})
