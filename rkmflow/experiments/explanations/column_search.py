"""Spending a fixed number of predictions on the columns, however many there are."""

import numpy as np

from rkmflow.experiments.explanations.losses import LossMeter

FEWEST_ROWS, MOST_DRAWS = 64, 6
"""For one measurement: held-out rows, and donors for each."""
LEADING = 8
"""The most columns that are measured again, with more rows."""
_FIRST_LOOK = 0.7
_BRANCHES = 3
_NEGLIGIBLE = 0.01


def rows_and_draws(allowed: float, available: int) -> tuple[int, int]:
    """The rows and donors for a measurement of about ``allowed`` predictions. More rows come first."""
    size = int(min(max(allowed, FEWEST_ROWS), available))
    return size, int(np.clip(allowed // size, 1, MOST_DRAWS))


def leading(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values that are not NaN, largest first."""
    return np.argsort(-values, kind="stable")[: min(count, np.count_nonzero(~np.isnan(values)))]


def column_losses(meter: LossMeter, order: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
    """The loss of each column in ``order``, likeliest first, and its variance, in ``budget`` predictions.

    Where that cannot measure every column, the likeliest are measured singly and the rest in blocks. The
    blocks that move the answers most are then divided, which finds a column that no guess pointed to.
    The columns of a block that stays whole share its loss, the likelier getting more, and have no variance.
    """
    count = len(meter.probe.columns)
    available = len(meter.strata)
    lost, variances, changes, shares = np.full((4, count), np.nan)
    if not len(order):
        return lost, variances
    shares[order] = 1 / np.arange(1, len(order) + 1)
    size, draws = rows_and_draws(_FIRST_LOOK * budget / len(order), available)
    allowed = max(int(_FIRST_LOOK * budget / (size * draws)), LEADING)
    sets = _first_sets(meter, order, allowed)
    blocks: list[tuple[float, np.ndarray]] = []
    while sets:
        for own, loss in zip(sets, meter.measure(sets, size, draws), strict=True):
            lost[own] = loss.lost * shares[own] / shares[own].sum()
            if len(own) == 1:
                variances[own] = loss.variance
                changes[own] = loss.change
            else:  # many columns that each do a little are no reason to divide
                blocks.append((loss.change / np.sqrt(len(own)), own))
        allowed -= len(sets)
        blocks.sort(key=lambda block: block[0])
        sets = []
        while blocks and len(sets) < allowed / _BRANCHES and len(sets) + _BRANCHES <= allowed:
            sets += [part for part in np.array_split(blocks.pop()[1], _BRANCHES) if len(part)]

    best = leading(changes, LEADING)
    best = best[changes[best] >= _NEGLIGIBLE * changes[best[0]]]
    finer_size, finer_draws = rows_and_draws((1 - _FIRST_LOOK) * budget / len(best), available)
    if finer_size * finer_draws > 1.5 * size * draws:
        for column, loss in zip(
            best, meter.measure(list(best[:, None]), finer_size, finer_draws), strict=True
        ):
            lost[column] = loss.lost
            variances[column] = loss.variance
    return lost, variances


def _first_sets(meter: LossMeter, order: np.ndarray, allowed: int) -> list[np.ndarray]:
    """The sets of columns to measure first: half are single, and a quarter blocks that grow in each view."""
    if len(order) <= allowed:
        return list(order[:, None])
    likeliest, rest = np.split(order, [allowed // 2])
    sets = list(likeliest[:, None])
    n_views = len(meter.probe.block)
    for v in range(n_views):
        own = rest[np.isin(rest, meter.probe.columns.of_view(v))]
        ends = np.geomspace(1, len(own) + 1, max(allowed // 4 // n_views, 1) + 1)[1:-1]
        sets += [block for block in np.split(own, np.unique(ends.astype(int))) if len(block)]
    return sets
