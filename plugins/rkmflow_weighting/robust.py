"""Weights from held-out predictions: how likely each row's label is to be right."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from rkmflow import POSITIVE, BorderedSystem, Problem, Rule, Weighting, integer, one_of

RHOS = (0.1, 1.0, 10.0)
"""The pilot's regularisation is the best of these, times the mean of K_ii and the mean weight."""
MANY_ROWS = 4000
PILOT_TOL = 1e-3
"""With more rows, the pilot is solved only this far, and its first fold chooses the regularisation."""
FLOOR = 1e-6
PRIOR = 0.01
"""The precision of the prior on the slope and intercepts, which keeps them finite on separable classes."""


def held_out_values(problem: Problem, rhos: list[float], folds: int) -> np.ndarray:
    """Each row's RKM decision values from a fit without its fold, at the rho of least squared error."""
    n, targets = len(problem), problem.signs()
    if n > MANY_ROWS:
        problem = replace(problem, solver=replace(problem.solver, tol=max(problem.solver.tol, PILOT_TOL)))
    values = np.zeros((n, len(rhos), targets.shape[1]))

    def best(rows: np.ndarray) -> int:
        errors = np.sum((values[rows] - targets[rows, None]) ** 2, axis=2)
        return int(np.argmin(problem.weights[rows] @ errors))

    for rows, tested in problem.folds(folds):
        part, alpha, beta = problem.subset(rows), np.zeros_like(values), np.zeros_like(values[0])
        for r, rho in enumerate(rhos):
            solution = part.solve(BorderedSystem(targets[rows], rho))
            alpha[rows, r], beta[r] = solution.alpha, solution.beta
        del part, solution  # frees this fold's tiles
        values[tested] = (problem.kernel @ alpha.reshape(n, -1)).reshape(alpha.shape)[tested] + beta
        if n > MANY_ROWS and len(rhos) > 1:
            chosen = best(tested)
            rhos, values = [rhos[chosen]], values[:, [chosen]]
    return values[:, best(np.arange(n))]


def chance_of_right_label(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The posterior under this model, fitted by maximum likelihood:

    the true class has probabilities p = softmax(slope z + intercepts), with z the standardised values,
    and with probability e the label is swapped for one of the other classes.
    """
    from scipy.optimize import minimize

    z = (values - values.mean(axis=0)) / max(values.std(axis=0).mean(), 1e-12)
    z = np.hstack([-z, z]) / 2 if z.shape[1] == 1 else z
    own, others, weights = (np.arange(len(z)), labels), z.shape[1] - 1, weights / weights.mean()

    def parts(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = softmax(t[1] * z + t[2:], axis=1)
        return p, (1 - t[0]) * p[own] + t[0] * (1 - p[own]) / others

    def loss(t: np.ndarray) -> tuple[float, np.ndarray]:
        p, likelihood = parts(t)
        by_e = weights @ ((p[own] - (1 - p[own]) / others) / likelihood)
        pull = weights * (1 - t[0] - t[0] / others) * p[own] / likelihood
        p[own] -= 1
        gradient = np.append(pull @ np.sum(p * z, axis=1), pull @ p) + PRIOR * t[1:]
        return PRIOR * t[1:] @ t[1:] / 2 - weights @ np.log(likelihood), np.append(by_e, gradient)

    # Without this bound, a small class that is hard to predict could be explained wholly as errors.
    most = min(0.4, 0.75 * others * np.bincount(labels, weights).min() / len(z))
    bounds = [(most / 4000, most), (0, None)] + [(None, None)] * (others + 1)
    start = np.append([most / 4, 2], np.zeros(others + 1))
    t = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    p, likelihood = parts(t)
    return (1 - t[0]) * p[own] / likelihood


class Robust(Weighting):
    """The chance that a row's label is right, given what the other rows predict for it, to a ``power``.

    The share of wrong labels is estimated too, so where labels look clean the weights stay near 1.

    Parameters
    ----------
    power : float, default=3.0
        A larger power silences doubtful rows more.
    folds : int, default=5
        The predictions come from this many RKM fits, with the model's kernel and solver.
    rho : float, default=None
        Those fits' regularisation. None tries three values.

    Examples
    --------
    >>> from rkmflow import RKM
    >>> X = np.linspace(-1, 1, 40)[:, None]
    >>> y = X[:, 0] > 0
    >>> y[3] = True
    >>> int(RKM(weighting=Robust()).fit(X, y).weights_.argmin())
    3
    """

    power: float = 3.0
    folds: int = 5
    rho: float | None = None

    rules: ClassVar[dict[str, Rule]] = {
        "power": POSITIVE,
        "folds": integer(2),
        "rho": POSITIVE | one_of(None),
    }

    def weights(self, problem: Problem) -> np.ndarray:
        if len(problem) == problem.n_classes:  # no row has another to vouch for it
            return np.ones(len(problem))
        scale = float(problem.kernel.diagonal().mean() * problem.weights.mean()) or 1.0
        values = held_out_values(
            problem, [self.rho] if self.rho else [scale * rho for rho in RHOS], self.folds
        )
        return np.maximum(chance_of_right_label(values, problem.labels, problem.weights) ** self.power, FLOOR)
