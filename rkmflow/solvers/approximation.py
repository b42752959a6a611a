"""Whether Nystrom's approximation would lose accuracy on these rows, and how many centres keep it.

One cheap Nystrom fit leaves some rows out. What the exact kernel adds to it is local: it corrects each row by
its neighbours' residuals. So the loss is estimated as the share of the left-out rows' squared error that
their neighbours' residuals explain. That share grows with the rows' density, so it is measured among many
of them. It falls about in inverse proportion to the centres.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from rkmflow.operator.factory import nystrom_operator
from rkmflow.operator.nystrom import most_centres
from rkmflow.operator.on_rows import RowOperator
from rkmflow.operator.similar import most_similar
from rkmflow.rows.view import sample_rows
from rkmflow.solvers.solve import Attempt, Solver
from rkmflow.solvers.system import BorderedSystem

FEWEST_ROWS = 10_000
EXACT_PASSES = 20
"""About how many float64 products an exact fit costs."""
QUICK = 4e9
"""Nanoseconds of one core for an exact fit, under which no trial would repay itself."""
TRIAL_CENTRES = (500, 1000)
"""The fewest and the most."""
ROWS_PER_TRIAL_CENTRE = 40
TRIAL_TOL = 3e-3
LEFT_OUT_WEIGHT = 1e-6
RINGS = (0, 1, 4, 16, 64)
"""Neighbours by rank. Each ring's mean residual gets a coefficient of its own."""
NEGLIGIBLE_LOSS = 0.005
"""Of the squared error."""
PRICE_OF_LOSS = 6e12
"""Nanoseconds of one core that the whole squared error is worth: a minute for each per cent."""
ROWS_PER_CENTRE = 20
"""With more centres than this allows, the exact fit is about as quick."""
MOST_CENTRES, LONGEST_PASS = 4000, 2.5e9
"""The most centres, and the most nanoseconds of one core for a pass over their values."""
MOST_TRIED_ROWS = 150_000


class TrialSystem(NamedTuple):
    """A system like the model's own. ``has_link`` says that only the order of its values matters."""

    system: BorderedSystem
    weights: np.ndarray
    has_link: bool


class Approximation(NamedTuple):
    """The operator to fit with, and the share of the squared error that the best Nystrom fit would add."""

    operator: RowOperator
    loss: float


def _exact_cost(operator: RowOperator) -> float:
    return EXACT_PASSES * operator.n**2 / 2 * operator.cost / operator.speedup


def is_worth_a_trial(operator: RowOperator) -> bool:
    """Whether the exact fit takes long enough for Nystrom's to be considered."""
    return operator.n >= FEWEST_ROWS and _exact_cost(operator) > QUICK


def _calibrated(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The targets' best rising function of the values, column by column.

    A smooth function cannot follow a link, or the step between two classes. That error is local too, but
    the real fit does not pay for it.
    """
    from scipy.optimize import isotonic_regression

    calibrated = np.empty(values.shape)
    for column, order in enumerate(np.argsort(values, axis=0).T):
        calibrated[order, column] = isotonic_regression(targets[order, column]).x
    return calibrated


def _explained_share(residuals: np.ndarray, weights: np.ndarray, rows: np.ndarray, near: np.ndarray) -> float:
    """Of these rows' weighted squared residuals, by those of their neighbours ``near``."""
    from scipy.optimize import nnls

    roots = np.sqrt(weights[rows])[:, None]
    own = (roots * residuals[rows]).ravel()
    rings = [(roots * residuals[near[:, start:stop]].mean(axis=1)).ravel() for start, stop in pairwise(RINGS)]
    unexplained = nnls(np.column_stack(rings), own)[1] ** 2
    return max(0.0, float(1 - unexplained / (own @ own))) if own.any() else 0.0


def _trial_loss(
    exact: RowOperator,
    trial: RowOperator,
    stated: TrialSystem,
    left_out: np.ndarray,
    tested: np.ndarray,
    seed: int,
) -> float:
    """The share of the squared error that the ``trial`` operator adds to that of the ``exact`` one."""
    system, weights, has_link = stated
    if exact.n > MOST_TRIED_ROWS:
        rows = np.union1d(sample_rows(exact.n, MOST_TRIED_ROWS, seed), tested)
        exact, trial = (cast(RowOperator, own.subset(rows)) for own in (exact, trial))
        system = BorderedSystem(system.targets[rows], system.rho)
        weights, left_out, tested = weights[rows], left_out[rows], np.searchsorted(rows, tested)
    trial_weights = np.where(left_out, LEFT_OUT_WEIGHT * weights, weights)
    fitted = Attempt(Solver("nystrom", TRIAL_TOL, seed=seed), trial, system, trial_weights).fitted()
    if has_link:
        fitted = _calibrated(fitted, system.targets)
    near = most_similar(exact, tested, ~left_out, RINGS[-1])
    return _explained_share(system.targets - fitted, weights, tested, near)


def choose_approximation(
    exact: RowOperator,
    stated: TrialSystem,
    left_out: np.ndarray,
    tested: np.ndarray,
    seed: int,
    strata: np.ndarray | None,
) -> Approximation:
    """``left_out`` is a mask of rows, and ``tested`` numbers some of them. Centres cover the ``strata``."""
    n = exact.n
    wanted = int(np.clip(n // ROWS_PER_TRIAL_CENTRE, *TRIAL_CENTRES))
    tried = max(1, most_centres(wanted, exact.rows, exact.budget))
    with_centres = partial(
        nystrom_operator, exact.rows, exact.kernel, exact.workspace, seed=seed, strata=strata
    )
    trial = with_centres(tried)
    loss = _trial_loss(exact, trial, stated, left_out, tested, seed)

    most = min(n // ROWS_PER_CENTRE, MOST_CENTRES, int(LONGEST_PASS * exact.speedup / (n * exact.cost)))
    needed = tried * round(loss / NEGLIGIBLE_LOSS)
    centres = max(tried, most_centres(min(needed, most), exact.rows, exact.budget))
    loss *= tried / centres
    if needed > centres and loss * PRICE_OF_LOSS > _exact_cost(exact):
        return Approximation(exact, loss)
    return Approximation(trial if centres == tried else with_centres(centres), loss)
