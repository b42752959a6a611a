"""The rows that a search trains and scores on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rkmflow.errors import InputError
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.target import ClassTarget, Target
from rkmflow.rows.blocks import Block
from rkmflow.rows.folds import Fold
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace


class Unscorable(InputError):
    """The rows are too few, or too few of a class, to hold any out and score them."""


def seeded_folds(data: TrainingData, count: int, seed: int, every_class: bool) -> list[Fold]:
    """Stratified folds that keep groups whole. With ``every_class``, no more than can each test them all."""
    if every_class:
        sizes = np.bincount(data.target.strata)
        count = min(count, int(sizes[sizes > 1].min(initial=count)))
    data.settle_groups()  # looks for copied rows here, since an error in that is not for want of rows
    try:
        return data.folds(count, seed)
    except InputError as error:
        raise Unscorable(str(error)) from None


def splitter_folds(
    cv: Any, target: Target, groups: ArrayLike | None, used: np.ndarray | None = None
) -> list[Fold]:
    """GridSearchCV's folds. The splitter sees all rows, also those that are not ``used``."""
    from sklearn.model_selection import check_cv

    numbers = np.arange(len(target))
    y = target.y
    try:
        splitter = check_cv(cv, y, classifier=isinstance(target, ClassTarget))
        splits = splitter.split(numbers[:, None], y, groups)
        folds = [(numbers[train], numbers[test]) for train, test in splits]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv={cv!r} cannot split these rows: {error}") from None
    return restricted(folds, numbers if used is None else used)


def restricted(folds: list[Fold], rows: np.ndarray) -> list[Fold]:
    """The same folds over some of the rows (ascending), renumbered. Empty folds are dropped."""
    kept = [tuple(np.searchsorted(rows, side[np.isin(side, rows)]) for side in fold) for fold in folds]
    if not (usable := [(train, test) for train, test in kept if len(train) and len(test)]):
        raise InputError("cv gives no fold that has both training and test rows.")
    return usable


def comparable_folds(labels: np.ndarray, folds: list[Fold]) -> np.ndarray:
    """Which folds test every class, as a metric that averages over classes or ranks them needs.

    Where none does, those with two classes come nearest, and failing those, all that test both between them.
    """
    tested = [np.unique(labels[test]) for _, test in folds]
    counts = np.array([len(own) for own in tested])
    in_all = len(np.unique(np.concatenate(tested)))
    if in_all < 2:
        return np.zeros(len(folds), bool)
    return next(chosen for chosen in (counts == in_all, counts >= 2, counts >= 1) if chosen.any())


@dataclass
class Portable:
    """Training data without its rows, to go with a task."""

    data: TrainingData
    memory: int

    @classmethod
    def of(cls, data: TrainingData, memory: int) -> Self:
        data.settle_groups()  # copies are looked for while the rows are here
        return cls(replace(data, rows=None, workspace=None, layout=None, summaries={}), memory)  # type: ignore[arg-type]

    def with_rows(self, block: Block) -> TrainingData:
        """The training data again, within a task."""
        workspace = Workspace.open(self.memory)
        return replace(self.data, rows=RowStore.of(block), workspace=workspace, summaries={})
