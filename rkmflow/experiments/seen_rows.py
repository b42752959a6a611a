"""Recognising a model's own training rows among rows to predict, which are not scored, and their groups."""

import hashlib
from itertools import product

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.fingerprints import row_hashes
from rkmflow.data.splitting import group_keys
from rkmflow.data.wording import as_text
from rkmflow.estimator.model import Model
from rkmflow.rows.hashes import ABSENT, joined_hashes
from rkmflow.rows.view import sample_rows

MOST_KEPT, MOST_KEPT_BY_NYSTROM = 200_000, 4000
"""Beyond these a sample is kept. A Nystrom model's file does not grow with the rows."""
NEGLIGIBLE = 0.01
"""The share of the rows to score that may be training rows which the sample does not name."""
IDENTIFYING = 0.95
"""Some views identify a row if this share of the training rows differ in them."""

Fingerprints = dict[str, np.ndarray]


def fingerprints(model: Model, train: Dataset) -> Fingerprints:
    """What identifies the training rows: a hash of each view, the position in the data, and the group."""
    most = MOST_KEPT_BY_NYSTROM if getattr(model, "solver", None) == "nystrom" else MOST_KEPT
    kept = train if train.n_rows <= most else train.take(sample_rows(train.n_rows, most, 0))
    found = {
        "rounded_hashes": np.ascontiguousarray(kept.view_hashes.T),
        "rows": kept.row_numbers,
        "groups": np.unique(kept.row_numbers if kept.groups is None else kept.groups, return_inverse=True)[1],
        "share": np.array([kept.n_rows / train.n_rows]),
    }
    if train.group_keys is not None and len(names := np.unique(train.group_keys)) <= MOST_KEPT:
        found["group_hashes"] = _key_hashes(names)
    return found


def returning(known: Fingerprints, new: Dataset) -> np.ndarray | None:
    """Which of the new rows belong to a group that trained the model. None if there are no groups."""
    keys = group_keys(new)
    if keys is None or "group_hashes" not in known:
        return None
    names, codes = np.unique(keys, return_inverse=True)
    return np.isin(_key_hashes(names), known["group_hashes"])[codes]


def _key_hashes(keys: np.ndarray) -> np.ndarray:
    """Hashes of the groups' names, so that a model file does not list them."""
    digests = (hashlib.blake2b(as_text(key).encode(errors="replace"), digest_size=8) for key in keys.tolist())
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8").copy()


def trained_on(known: Fingerprints, new: Dataset) -> np.ndarray | None:
    """Which of the new rows are training rows. None if many are, and they cannot all be told."""
    present = new.view_hashes.T != ABSENT
    if "rounded_hashes" in known:
        old_by_view = known["rounded_hashes"]
        by_view = new.view_hashes.T
    else:  # format 2 holds hashes of the exact values
        old_by_view = known["hashes"]
        by_view = np.array([row_hashes([view]) for view in new.views])
    given = present.any(axis=1)
    old = joined_hashes(old_by_view[given])
    hashes = joined_hashes(by_view[given])
    matched = np.isin(hashes, old) | _same_in_shared_views(old_by_view, by_view, present)
    if chance := _chance_of_a_repeat(old, known["groups"]):
        # Among few discrete values equal rows prove nothing, but the training file itself can be known.
        in_place = np.isin(new.row_numbers, known["rows"])
        if np.array_equal(hashes[in_place], old):
            matched = in_place
        elif matched.mean() <= chance + 3 * np.sqrt(chance * (1 - chance) * (1 / len(hashes) + 1 / len(old))):
            matched[:] = False
    unnamed = matched.mean() * (1 / known["share"][0] - 1)
    return None if unnamed > NEGLIGIBLE else matched


def _same_in_shared_views(old: np.ndarray, new: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Which new rows equal a training row that lacks other views, in all the views that both have."""
    matched = np.zeros(new.shape[1], bool)
    had = old != ABSENT
    if present.all() and had.all():
        return matched
    old_patterns, old_codes = np.unique(had, axis=1, return_inverse=True)
    new_patterns, new_codes = np.unique(present, axis=1, return_inverse=True)
    for (i, old_views), (j, new_views) in product(enumerate(old_patterns.T), enumerate(new_patterns.T)):
        shared = old_views & new_views
        # Views that many samples share, as a shop's customers do, identify no row.
        if (
            shared.any()
            and len(np.unique(joined_hashes(old[shared]))) > IDENTIFYING * had[shared].all(0).sum()
        ):
            rows = new_codes.ravel() == j
            candidates = joined_hashes(old[shared][:, old_codes.ravel() == i])
            matched[rows] |= np.isin(joined_hashes(new[shared][:, rows]), candidates)
    return matched


def _chance_of_a_repeat(hashes: np.ndarray, groups: np.ndarray) -> float:
    """The share of training rows that equal a row of another group. Copies are in one group."""
    _, values = np.unique(hashes, return_inverse=True)
    groups_by_value = np.bincount(np.unique(np.column_stack([values, groups]), axis=0)[:, 0])
    return float(np.mean(groups_by_value[values] > 1))
