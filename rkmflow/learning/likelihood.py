"""The likelihood of each row's outcome given a latent value f, as a model or a plugin states it."""

from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit

DIFFERENCE_STEP = 1e-3
BIAS_STEPS = 50
LONGEST_BIAS_STEP = 2.0


@dataclass(eq=False)
class Likelihood:
    """log p(y | f) for each row and column. Only :meth:`log_density` has to be written.

    A subclass is a dataclass. Each of its array fields has one row for each training row, and the shape
    (n, k) or (n, 1). The model fits one latent function for each of the k columns.

    Examples
    --------
    >>> @dataclass
    ... class Counts(Likelihood):
    ...     y: np.ndarray
    ...
    ...     def log_density(self, f):
    ...         return self.y * f - np.exp(f)
    >>> counts = Counts(np.array([[1.0], [3.0]]))
    >>> np.exp(counts.best_constant(weights=np.ones(2))).round(3)
    array([2.])
    """

    has_dispersion: ClassVar[bool] = False
    """Whether the outcomes' variance is the density's times a factor, which is learned with the kernel."""

    def log_density(self, f: np.ndarray) -> np.ndarray:
        """Elementwise, concave in f, and up to a constant. The last two axes of f are (n, k)."""
        raise NotImplementedError

    def derivatives(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of :meth:`log_density`, and its curvature: minus the second derivative."""
        below, at, above = (self.log_density(f + step) for step in (-DIFFERENCE_STEP, 0, DIFFERENCE_STEP))
        return (above - below) / (2 * DIFFERENCE_STEP), (2 * at - above - below) / DIFFERENCE_STEP**2

    def given(self, f: np.ndarray, weights: np.ndarray) -> Self:
        """The likelihood to use for the next step, if it depends on the present f of all the rows.

        Cox's model recomputes its baseline hazard here. ``weights`` has the shape (n,).
        """
        return self

    def _arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @property
    def shape(self) -> tuple[int, ...]:
        """(n, k): the shape of f."""
        return np.broadcast_shapes(*(array.shape for array in self._arrays().values()))

    def take(self, rows: np.ndarray) -> Self:
        """The likelihood of some of the rows."""
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def column(self, column: int) -> Self:
        """The likelihood of one latent function."""
        wide = {name: array for name, array in self._arrays().items() if array.shape[1] > 1}
        return replace(self, **{name: array[:, [column]] for name, array in wide.items()})

    def best_constant(self, weights: np.ndarray) -> np.ndarray:
        """Shape (k,): the likeliest f that is the same for all rows."""
        constant = np.zeros(self.shape[1])
        for _ in range(BIAS_STEPS):
            f = np.broadcast_to(constant, self.shape)
            slopes, curvatures = self.given(f, weights).derivatives(f)
            step = weights @ slopes / np.maximum(weights @ curvatures, np.finfo(float).tiny ** 0.5)
            constant = constant + step.clip(-LONGEST_BIAS_STEP, LONGEST_BIAS_STEP)
            if abs(step).max() < 1e-4:
                break
        return constant


@dataclass(eq=False)
class Bernoulli(Likelihood):
    """p(y | f) = 1 / (1 + exp(-y f)), for ``signs`` y of +1 and -1. So f is the log odds of +1.

    Examples
    --------
    >>> np.exp(Bernoulli(np.array([[1.0], [-1.0]])).log_density(np.log(3)))
    array([[0.75],
           [0.25]])
    """

    signs: np.ndarray

    def log_density(self, f: np.ndarray) -> np.ndarray:
        return log_expit(self.signs * f)

    def derivatives(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wrong = expit(-self.signs * f)
        return self.signs * wrong, wrong * (1 - wrong)
