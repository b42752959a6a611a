"""``solver="adaptive"``: a trial on the training rows chooses between the exact fit and Nystrom's."""

import numpy as np

from rkmflow.advice import setting
from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.operator.on_rows import RowOperator
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.progress import inside_task, log, trial
from rkmflow.solvers.approximation import TrialSystem, choose_approximation

TESTED_ROWS = 4000
LARGEST_SHARE = 0.2
"""Of the rows, to be left out of the trial."""


def cheapest_operator(exact: RowOperator, stated: TrialSystem, data: TrainingData) -> RowOperator:
    """The exact operator, or Nystrom's where that is as good or all that can be afforded. It says which."""
    try:
        left_out = data.hold_out(min(LARGEST_SHARE, TESTED_ROWS / len(data)))
    except InputError:  # the groups leave no rows to test on
        return exact
    rows = np.flatnonzero(left_out)
    tested = rows[sample_rows(len(rows), TESTED_ROWS, data.seed)]
    strata = data.target.strata if data.target.needs_every_stratum else None
    chosen, loss = choose_approximation(exact, stated, left_out, tested, data.seed, strata)
    if not (inside_task.get() or trial.get()):
        if chosen is exact:
            log.info(f"Solving exactly: Nystrom would add about {loss:.1%} to the squared error.")
        else:
            log.info(
                f"Nystrom with {len(chosen.support):,} centres adds about {loss:.1%} to the squared "
                f"error, by a trial on {len(tested):,} rows, and is used. "
                f"{setting('solver', 'cg')} is exact."
            )
    return chosen
