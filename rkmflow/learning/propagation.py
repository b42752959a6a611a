"""The marginal likelihood under any :class:`Likelihood`, by expectation propagation.

Each row's likelihood is replaced by a Gaussian site, with a precision tau and a working target t. A batch is
then a weighted regression with the covariance

    C = K / rho + c 11' + kappa S + diag(1 / tau),    Q = C^-1,    alpha = Q t.

Without row i, its latent value has the mean t_i - alpha_i / Q_ii and the variance 1 / Q_ii - 1 / tau_i. Its
site is chosen so that this Gaussian times the site has the moments that it has times the true likelihood.
Once the sites have settled, the gradient of -2 log(likelihood) by C is Q - alpha alpha'.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rkmflow.learning.descent import Gradients, Parameter
from rkmflow.learning.evidence import LEAST_RHO, NOISE_PRIOR, Objective, mean_gradients
from rkmflow.learning.inverse import Inverse
from rkmflow.learning.likelihood import Likelihood
from rkmflow.learning.term_sum import TermSum
from rkmflow.runtime.engine import Call, Engine
from rkmflow.runtime.lapack import add_gram, mirror_upper

OFFSET_VARIANCE = 1.5
"""c: it lets a batch have an offset of its own."""
LEAST_AMPLITUDE, MOST_AMPLITUDE = 0.05, 150.0
"""The range of 1 / rho, the variance of the latent function."""
AMPLITUDE_PACE = 1.5
DAMPING = 0.7
"""The share of a site that an update replaces."""
STALE_SHARE = 0.25
"""Sites from another batch and an older kernel look like noise. A batch with more of them settles first."""
SLIGHT_AMPLITUDE = 5.0
"""Below this a site hardly depends on the other rows, and does not go stale."""
MOST_OVERSHOOT = 1.8
"""A step may be so many times the best one. From twice, it would lose more than it gains."""
LEAST_PRECISION = 1e-4
LEAST_VARIANCE = 1e-12
MODE_STEPS, LONGEST_MODE_STEP = 8, 2.0
NEAR_THE_MODE = 0.05
"""In standard deviations."""
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


class Sites(NamedTuple):
    """Gaussian factors exp(pull f - precision f^2 / 2), each of shape (rows, columns)."""

    precision: np.ndarray
    pull: np.ndarray


class Cavity(NamedTuple):
    """The Gaussian of each row's latent value, without the row's own outcome."""

    mean: np.ndarray
    variance: np.ndarray


def tilted_moments(
    likelihood: Likelihood, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of N(f; mean, variance) p(y | f)^weights, by Gauss-Hermite quadrature.

    The nodes lie around the product's mode, since a likelihood may be far narrower than the Gaussian.
    """
    mode = mean
    for _ in range(MODE_STEPS):
        slopes, curvatures = likelihood.derivatives(mode)
        precision = weights * np.maximum(curvatures, 0) + 1 / variance
        step = (weights * slopes - (mode - mean) / variance) / precision
        mode = mode + step.clip(-LONGEST_MODE_STEP, LONGEST_MODE_STEP)
        if np.max(step**2 * precision) < NEAR_THE_MODE**2:
            break
    nodes = NODES[:, None, None]
    f = mode + nodes / np.sqrt(precision)
    with np.errstate(over="ignore"):
        log_product = weights * likelihood.log_density(f) - (f - mean) ** 2 / (2 * variance)
    masses = softmax(log_product + nodes**2 / 2 + np.log(NODE_WEIGHTS)[:, None, None], axis=0)
    tilted_mean = (masses * f).sum(axis=0)
    return tilted_mean, (masses * (f - tilted_mean) ** 2).sum(axis=0)


class _Regression:
    """A batch's weighted regression on the sites of one column."""

    def __init__(self, prior: np.ndarray, sites: Sites) -> None:
        self.noise = 1 / sites.precision
        self.inverse = Inverse(prior, self.noise[:, 0])
        self.diagonal = self.inverse.diagonal()[:, None].astype(np.float64)
        most = prior.diagonal()[:, None]
        self.variance = np.clip(1 / self.diagonal - self.noise, LEAST_RHO * most, most)
        self.targets = sites.pull * self.noise
        self.alpha = self.inverse.times(self.targets)

    @property
    def cavity(self) -> Cavity:
        return Cavity(self.targets - self.alpha / self.diagonal, self.variance)

    @property
    def loss(self) -> float:
        return self.inverse.log_determinant + float(np.vdot(self.alpha, self.targets))

    def follow(self, sites: Sites) -> None:
        """Move the targets so that the means come nearer to these sites' own, without a new factor."""
        mean, variance = self.cavity
        wanted_alpha = (sites.pull - sites.precision * mean) / (1 + sites.precision * variance)
        target_step = mean + wanted_alpha * (variance + self.noise) - self.targets
        alpha_step = self.inverse.times(target_step)
        f = self.targets - self.noise * self.alpha
        f_step = target_step - self.noise * alpha_step
        # Where rows all pull one way, a whole step would pass far beyond the peak of the sites' posterior.
        slope = np.vdot(sites.pull - sites.precision * f - self.alpha, f_step)
        curvature = np.vdot(sites.precision * f_step + alpha_step, f_step)
        length = np.clip(MOST_OVERSHOOT * slope / curvature, 0, 1) if curvature > 0 else 0.0
        self.targets = self.targets + length * target_step
        self.alpha = self.alpha + length * alpha_step


class _Step(NamedTuple):
    """What one batch found."""

    sites: Sites
    left_out: np.ndarray
    loss: float
    gradients: Gradients


class PropagatedEvidence(Objective):
    """The objective of a likelihood. Each evaluation updates the sites of its rows.

    Latent values are held as differences from ``offset``, the best constant.
    """

    def __init__(
        self,
        kernel: TermSum,
        likelihood: Likelihood,
        weights: np.ndarray,
        groups: np.ndarray | None,
        amplitude: float,
    ) -> None:
        super().__init__(kernel, weights, groups)
        lowest, highest = -np.log([MOST_AMPLITUDE, LEAST_AMPLITUDE])
        start = np.clip(-np.log(amplitude), lowest, highest)
        self.log_rho = Parameter(start, NOISE_PRIOR, AMPLITUDE_PACE, lowest, highest)
        self.offset = likelihood.best_constant(weights)
        self.left_out = np.zeros(likelihood.shape)
        """Each row's latent mean without its own outcome, when it was last in a batch."""
        self.likelihood = likelihood.given(self.offset + self.left_out, weights)
        self.sites = Sites(np.zeros(likelihood.shape), np.zeros(likelihood.shape))
        self._in_last_step = np.zeros(len(weights), bool)
        self.dispersion = self._dispersion(np.arange(len(weights)))
        """The log-likelihood is divided by it."""

    def _dispersion(self, rows: np.ndarray) -> float:
        """Pearson's estimate, from these rows' left-out values: the slopes' variance over the curvature."""
        if not self.likelihood.has_dispersion:
            return 1.0
        slopes, curvatures = self.likelihood.take(rows).derivatives(self.offset + self.left_out[rows])
        weights = self.weights[rows]
        return float(np.sum(weights @ slopes**2) / np.sum(weights @ curvatures)) or 1.0

    @property
    def mean_precision(self) -> float:
        """The sites' precision for each unit of weight: the inverse of the noise that they stand for."""
        seen = self.sites.precision[:, 0] > 0
        return float(self.sites.precision[seen].mean() / self.weights[seen].mean()) if seen.any() else 1.0

    @property
    def noise(self) -> float:
        return self.rho * (1 / self.mean_precision + self.kappa)

    def _matched_sites(self, outcomes: Likelihood, rows: np.ndarray, offset: float, cavity: Cavity) -> Sites:
        """The sites that match the outcomes of these rows, in one column."""
        mean, variance = cavity
        weights = self.weights[rows, None]
        moments = tilted_moments(outcomes, weights / self.dispersion, mean + offset, variance)
        tilted_mean, tilted_variance = moments[0] - offset, np.maximum(moments[1], LEAST_VARIANCE)
        precision = np.clip(
            1 / tilted_variance - 1 / variance, LEAST_PRECISION * weights, self.rho / LEAST_RHO
        )
        return Sites(precision, tilted_mean * (precision + 1 / variance) - mean / variance)

    def _update(self, prior: np.ndarray, rows: np.ndarray, column: int) -> tuple[_Regression, Sites]:
        """The regression on one column's sites, and the sites that follow from it."""
        outcomes = self.likelihood.take(rows).column(column)
        match = partial(self._matched_sites, outcomes, rows, self.offset[column])
        sites = Sites(*(part[rows, column, None] for part in self.sites))
        is_new = sites.precision == 0
        if is_new.any():
            first = match(Cavity(np.zeros(is_new.shape), np.ones(is_new.shape)))
            sites = Sites(*np.where(is_new, first, sites))

        is_stale = np.mean(~self._in_last_step[rows]) > STALE_SHARE and 1 / self.rho > SLIGHT_AMPLITUDE
        if is_stale:
            regression = _Regression(prior, sites)
            regression.follow(match(regression.cavity))
            sites = match(regression.cavity)
            del regression
        regression = _Regression(prior, sites)
        matched = match(regression.cavity)
        if is_stale:
            regression.follow(matched)
        damped = (old + DAMPING * (new - old) for old, new in zip(sites, matched, strict=True))
        return regression, Sites(*damped)

    def _step(self, rows: np.ndarray) -> _Step:
        values = self.kernel.values(rows)
        prior = values.matrix
        prior /= self.rho
        prior += OFFSET_VARIANCE
        if (same_group := self.same_group(rows)) is not None:
            prior[same_group] += self.kappa

        loss, by_prior = 0.0, np.zeros_like(prior)
        precision, pull, left_out = np.empty((3, len(rows), len(self.offset)))
        for column in range(len(self.offset)):
            regression, sites = self._update(prior, rows, column)
            precision[:, [column]], pull[:, [column]] = sites
            left_out[:, [column]] = regression.cavity.mean
            loss += regression.loss
            by_prior += regression.inverse.upper()
            add_gram(regression.alpha.T, by_prior, factor=-1)
            del regression
        mirror_upper(by_prior)

        gradients = {key: value / self.rho for key, value in values.gradients(by_prior).items()}
        if same_group is not None:
            gradients[self.log_kappa] = self.kappa * by_prior[same_group].sum()
            prior[same_group] -= self.kappa
        prior -= OFFSET_VARIANCE
        gradients[self.log_rho] = -np.vdot(by_prior, prior)
        return _Step(Sites(precision, pull), left_out, loss, gradients)

    def evaluate(self, batches: Sequence[np.ndarray], engine: Engine) -> tuple[float, Gradients]:
        """The loss is that of the regression on the sites. The true one has the same gradient."""
        steps = list(engine.run(Call(self._step, [], rows) for rows in batches))
        for rows, step in zip(batches, steps, strict=True):
            self.sites.precision[rows], self.sites.pull[rows] = step.sites
            self.left_out[rows] = step.left_out
        self.likelihood = self.likelihood.given(self.offset + self.left_out, self.weights)
        seen = np.concatenate(batches)
        self._in_last_step = np.bincount(seen, minlength=len(self.weights)) > 0
        self.dispersion = self._dispersion(seen)
        mass = sum(self.weights[rows].sum() for rows in batches)
        return sum(step.loss for step in steps) / mass, mean_gradients(
            [step.gradients for step in steps], mass
        )
