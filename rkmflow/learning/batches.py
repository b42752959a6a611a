"""The batches of rows on which each step of the learning looks.

A batch is a neighbourhood, so that a few hundred rows show the kernel the detail that all the rows have.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from rkmflow.rows.blocks import Block, cut, dense

ROWS_PER_STEP = 2048
MOST_BATCHES_PER_STEP = 4
STEPS_PER_SPLIT = 3
"""Neighbourhoods follow the scales that are being learned, so they are not kept for longer than this."""


def batches_per_step(batch_rows: int) -> int:
    return min(ROWS_PER_STEP // batch_rows, MOST_BATCHES_PER_STEP)


def _along_a_long_axis(points: Block, random: np.random.Generator) -> np.ndarray:
    """Each row's position on the line between two random rows, after one step of the power method."""
    first, second = random.integers(points[0].shape[0], size=2)
    positions = np.sum([view @ dense(view[[first]] - view[[second]]).ravel() for view in points], axis=0)
    positions -= positions.mean()
    return np.sum([view @ (view.T @ positions) for view in points], axis=0)


def neighbourhoods(
    points: Block, rows: np.ndarray, count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """The rows in ``count`` nearly equal cells, by halving. With no ``points``, they are cut as they come."""
    if count == 1 or not points:
        return np.array_split(rows, count)
    ordered = rows[np.argsort(_along_a_long_axis(cut(points, rows), random), kind="stable")]
    lower_count = count // 2
    lower, upper = np.split(ordered, [len(rows) * lower_count // count])
    return [
        *neighbourhoods(points, lower, lower_count, random),
        *neighbourhoods(points, upper, count - lower_count, random),
    ]


def batches_of_steps(
    points: Callable[[], Block], groups: np.ndarray, batch_rows: int, seed: int
) -> Iterator[list[np.ndarray]]:
    """The batches of one step after another. Each holds at most one row of each of the ``groups``.

    ``points`` gives the rows' present coordinates.
    """
    random, n_groups = np.random.default_rng(seed), int(groups.max()) + 1
    count = max(1, round(n_groups / batch_rows))
    per_step = batches_per_step(batch_rows)
    draws = max(1, min(per_step // count, len(groups) // n_groups))
    while True:
        cells, coordinates = [], points() if count > 1 else []
        for _ in range(draws):
            shuffled = random.permutation(len(groups))
            rows = shuffled[np.sort(np.unique(groups[shuffled], return_index=True)[1])]
            cells += neighbourhoods(coordinates, rows, count, random)
        del coordinates
        waiting = iter([cells[c] for c in random.permutation(len(cells))])
        for _ in range(np.clip(count // per_step, 1, STEPS_PER_SPLIT)):
            yield list(islice(waiting, per_step))
