"""Cox's proportional hazards, with a restricted kernel machine for the risk."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rkmflow import Likelihood, ReweightedModel, SurvivalModel, SurvivalTarget, TrainingData


@dataclass(eq=False)
class Hazards(Likelihood):
    """log p = event f - H exp(f), where H is the baseline cumulative hazard at the row's time.

    With Breslow's H for the present f, its slope is that of Cox's partial likelihood.
    """

    time: np.ndarray
    event: np.ndarray
    hazard: np.ndarray

    def log_density(self, f: np.ndarray) -> np.ndarray:
        return self.event * f - self.hazard * np.exp(f)

    def derivatives(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = self.hazard * np.exp(f)
        return self.event - expected, expected

    def given(self, f: np.ndarray, weights: np.ndarray) -> Self:
        hazard = SurvivalTarget(self.time[:, 0], self.event[:, 0]).baseline_hazard(f[:, 0], weights)
        return replace(self, hazard=hazard.at(self.time))


class CoxRKM(ReweightedModel, SurvivalModel):
    """Multiview restricted kernel machine for right-censored times, with Breslow's rule for ties.

        hazard(t | x) = h(t) exp(risk(x)),   risk(x) = k(x)'alpha + beta

    It maximises Cox's partial log-likelihood, less rho / 2 times the squared norm of the risk.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> dose = random.uniform(-1, 1, (300, 1))
    >>> time = random.exponential(np.exp(-2 * dose[:, 0]))
    >>> model = CoxRKM(kernel="linear").fit(dose, np.c_[np.minimum(time, 3), time < 3])
    >>> model.coef_.round(), model.predict_survival([[-1.0], [1.0]], times=[1]).round(1).tolist()
    (array([[2.]]), [[0.9], [0.0]])
    """

    def likelihood(self, target: SurvivalTarget) -> Hazards:  # type: ignore[override]
        return Hazards(target.time[:, None], target.event[:, None], np.ones((len(target), 1)))

    def learn(self, data: TrainingData) -> None:
        super().learn(data)
        # The baseline hazard absorbs any constant, so beta is set to give the average row a risk of 0.
        risks = np.concatenate(list(self.decide_rows(data.rows, data.workspace)))
        self.biases_ = self.biases_ - np.average(risks, axis=0, weights=data.weights)
