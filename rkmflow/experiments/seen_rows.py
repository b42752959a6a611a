"""Recognising a model's own training rows among rows to predict, so that they are not scored."""

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.fingerprints import row_hashes
from rkmflow.estimator.model import Model
from rkmflow.rows.groups import joined_hashes
from rkmflow.rows.view import sample_rows

MOST_KEPT, MOST_KEPT_BY_NYSTROM = 200_000, 4000
"""Beyond these a sample is kept. A Nystrom model's file does not grow with the rows."""
NEGLIGIBLE = 0.01
"""The share of the rows to score that may be training rows which the sample does not name."""

Fingerprints = dict[str, np.ndarray]


def fingerprints(model: Model, train: Dataset) -> Fingerprints:
    """Of the training rows: a hash of each view, the position in the data, and the group."""
    most = MOST_KEPT_BY_NYSTROM if getattr(model, "solver", None) == "nystrom" else MOST_KEPT
    kept = train if train.n_rows <= most else train.take(sample_rows(train.n_rows, most, 0))
    return {
        "hashes": np.array([row_hashes([view]) for view in kept.views]),
        "rows": kept.row_numbers,
        "groups": np.unique(kept.row_numbers if kept.groups is None else kept.groups, return_inverse=True)[1],
        "share": np.array([kept.n_rows / train.n_rows]),
    }


def trained_on(known: Fingerprints, new: Dataset) -> np.ndarray | None:
    """Which of the new rows are training rows. None if many are, and they cannot all be told."""
    given = np.flatnonzero(new.presence().any(axis=0)) if len(new.views) > 1 else [0]
    old = joined_hashes([known["hashes"][v] for v in given])
    hashes = joined_hashes([row_hashes([new.views[v]]) for v in given])
    matched = np.isin(hashes, old)
    if chance := _chance_of_a_repeat(old, known["groups"]):
        # Among few discrete values equal rows prove nothing, but the training file itself can be known.
        in_place = np.isin(new.row_numbers, known["rows"])
        if np.array_equal(hashes[in_place], old):
            matched = in_place
        elif matched.mean() <= chance + 3 * np.sqrt(chance * (1 - chance) * (1 / len(hashes) + 1 / len(old))):
            matched[:] = False
    unnamed = matched.mean() * (1 / known["share"][0] - 1)
    return None if unnamed > NEGLIGIBLE else matched


def _chance_of_a_repeat(hashes: np.ndarray, groups: np.ndarray) -> float:
    """The share of training rows that equal a row of another group. Copies are in one group."""
    _, values = np.unique(hashes, return_inverse=True)
    groups_by_value = np.bincount(np.unique(np.column_stack([values, groups]), axis=0)[:, 0])
    return float(np.mean(groups_by_value[values] > 1))
