"""The target of a time to an event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError
from rkmflow.estimator.event_times import Steps, breslow, concordance
from rkmflow.estimator.target.base import Target
from rkmflow.rows.events import survival_array


@dataclass(eq=False)
class SurvivalTarget(Target):
    """A right-censored time for each row. A model's value is its risk: the log of its relative hazard.

    Attributes
    ----------
    time : ndarray of shape (n,)
        When the event happened, or the follow-up ended.
    event : ndarray of shape (n,)
        1 if the event happened, and 0 if the row was censored.

    Examples
    --------
    >>> target = SurvivalTarget.read([[5, "1:DECEASED"], [9, "0:LIVING"]])
    >>> target.y.tolist(), target.score(np.array([1.0, -1.0]), np.ones(2))
    ([[5.0, 1.0], [9.0, 0.0]], 1.0)
    """

    time: np.ndarray
    event: np.ndarray

    kind = "survival"
    task = "survival"
    metrics = ("concordance", "integrated_brier")
    baseline = "giving every row the same survival curve"
    scorer = "concordance"

    @classmethod
    def read(cls, y: ArrayLike | None) -> Self:
        return cls(*survival_array(np.asarray(y)).T)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def y(self) -> np.ndarray:
        return np.column_stack([self.time, self.event])

    @property
    def strata(self) -> np.ndarray:
        return np.unique(self.event, return_inverse=True)[1]

    @property
    def n_columns(self) -> int:
        return 1

    def baseline_hazard(self, risk: np.ndarray, weights: np.ndarray) -> Steps:
        """Breslow's cumulative hazard of a row of risk 0, given these rows' risks."""
        return breslow(self.time, self.event, risk, weights)

    def _residuals(self) -> np.ndarray:
        """The martingale residuals of the model that knows nothing: events seen less events expected."""
        expected = self.baseline_hazard(np.zeros(len(self)), np.ones(len(self))).at(self.time)
        return (self.event - expected)[:, None]

    def matrix(self) -> np.ndarray:
        residuals = self._residuals()
        return residuals / (residuals.std() or 1)

    def on_value_scale(self) -> np.ndarray:
        """One Newton step from risks of 0."""
        return self._residuals() / (self.event.mean() or 1)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, time=self.time[rows], event=self.event[rows])

    def score(self, values: np.ndarray, weights: np.ndarray) -> float:
        """Harrell's concordance."""
        return concordance(self.time, self.event, values.ravel(), weights)

    def loss(self, values: np.ndarray, weights: np.ndarray) -> float:
        """Cox's negative partial log-likelihood, up to a term that no risk affects."""
        risk = values.ravel() - values.max()
        hazard = self.baseline_hazard(risk, weights)
        happened = self.event == 1
        jumps = hazard.at(self.time[happened]) - hazard.just_before(self.time[happened])
        return float(-weights[happened] @ (risk[happened] + np.log(jumps)) / weights.sum())

    def for_training(self) -> Self:
        if not self.event.any():
            raise InputError(
                f"None of the {len(self)} rows has an event, so nothing can be learned. The event column "
                "must say 1, True or yes where the event happened."
            )
        return self
