"""The seeded, stratified split into training and test rows."""

from __future__ import annotations

import copy
import math
from numbers import Real

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import class_counts
from rkmflow.errors import InputError


def split(dataset: Dataset, test_size: float = 0.3, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Training and test rows, each in their original order, with every class in its proportion.

    Every class keeps at least one training row. A dataset with its own test rows is not split.
    """
    if dataset.labels is None:
        raise InputError(
            f"{dataset.name} has no labels to train on. Name the label column with data.label, or a file "
            "of labels with data.labels."
        )
    classes, counts = class_counts(dataset.labels)
    if len(classes) < 2:
        source = f" in '{dataset.label_name}'" if dataset.label_name else ""
        raise InputError(f"{dataset.name} has only one class{source}: {classes[0]}. At least two are needed.")
    if dataset.test is not None:
        train = copy.copy(dataset)
        train.test = None
        return train, dataset.test
    if not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise InputError(f"test_size must be a fraction between 0 and 1, not {test_size!r}.")
    quotas = _quotas(counts, test_size)
    if not quotas.any():
        raise InputError(f"{dataset.name} has one row in each class, so none can be held out. Add more rows.")

    rng = np.random.default_rng(seed)
    held_out = np.empty(dataset.n_rows, bool)
    for label, count, quota in zip(classes, counts, quotas, strict=True):
        chosen = np.zeros(count, bool)
        chosen[:quota] = True
        rng.shuffle(chosen)
        held_out[dataset.labels == label] = chosen
    index = np.int32 if dataset.n_rows < 2**31 else np.int64
    return (
        dataset.take(np.flatnonzero(~held_out).astype(index)),
        dataset.take(np.flatnonzero(held_out).astype(index)),
    )


def _quotas(counts: np.ndarray, test_size: float) -> np.ndarray:
    """Test rows for each class: its share rounded down, then the rest by largest remainder."""
    shares = counts * test_size
    quotas = np.minimum(np.floor(shares + 1e-9).astype(np.int64), counts - 1)
    spare = math.ceil(counts.sum() * test_size - 1e-6) - quotas.sum()
    order = np.argsort(quotas - shares, kind="stable")
    quotas[order[quotas[order] < counts[order] - 1][: max(spare, 0)]] += 1
    return quotas
