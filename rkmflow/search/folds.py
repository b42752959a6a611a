"""The rows that a search trains and scores on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.training import TrainingData
from rkmflow.rows.blocks import Block
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace

Fold = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, data: TrainingData, y: np.ndarray, groups: Any, used: Any, seed: int) -> list[Fold]:
    """Folds over the stored rows. A user's splitter sees all rows, also those of weight zero."""
    if cv is None and groups is None:
        return stratified_folds(data.labels, 5, seed)
    from sklearn.model_selection import StratifiedGroupKFold, check_cv

    try:
        if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
            # Plain folds would ignore the groups, and leak.
            cv = StratifiedGroupKFold(cv or min(5, len(np.unique(groups))), shuffle=True, random_state=seed)
        numbers = np.arange(len(y))
        splits = check_cv(cv, y, classifier=True).split(numbers[:, None], y, groups)
        folds = [(numbers[train], numbers[test]) for train, test in splits]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv={cv!r} cannot split these rows: {error}") from None
    return restricted(folds, np.arange(len(y)) if used is None else used)


def restricted(folds: list[Fold], rows: np.ndarray) -> list[Fold]:
    """The same folds over some of the rows (ascending), renumbered. Empty folds are dropped."""
    kept = [tuple(np.searchsorted(rows, side[np.isin(side, rows)]) for side in fold) for fold in folds]
    if not (usable := [(train, test) for train, test in kept if len(train) and len(test)]):
        raise InputError("cv gives no fold that has both training and test rows.")
    return usable


def stratified_sample(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """About ``size`` rows, ascending, with up to ten of even the rarest class."""
    random = np.random.default_rng(seed)
    chosen = []
    for c, count in enumerate(np.bincount(labels)):
        share = min(count, max(10, round(count * size / len(labels))))
        chosen.append(random.choice(np.flatnonzero(labels == c), share, replace=False))
    return np.sort(np.concatenate(chosen))


@dataclass
class Portable:
    """Training data without its rows, to go with a task."""

    data: TrainingData
    memory: int

    @classmethod
    def of(cls, data: TrainingData, memory: int) -> "Portable":
        return cls(replace(data, rows=None, workspace=None, summaries={}), memory)  # type: ignore[arg-type]

    def with_rows(self, block: Block) -> TrainingData:
        return replace(
            self.data, rows=RowStore.of(block), workspace=Workspace.open(self.memory), summaries={}
        )
