"""Splits and folds of a dataset: stratified with related rows on one side, or else by time."""

from __future__ import annotations

import copy
from numbers import Real

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.copies import column_names, copies_of_training_rows, copies_within
from rkmflow.data.dataset import Dataset
from rkmflow.data.times import earliest_of_group, has_a_future, splits_by_time, time_note
from rkmflow.errors import InputError
from rkmflow.estimator.target import Target
from rkmflow.rows.duplicates import Copies
from rkmflow.rows.folds import Fold, hold_out, make_folds
from rkmflow.rows.forward import forward_folds, latest_rows
from rkmflow.rows.groups import merge_groups


def strata_of(dataset: Dataset) -> np.ndarray:
    """The codes that splits keep in proportion: the target's strata, or all alike without labels."""
    if dataset.labels is None:
        return np.zeros(dataset.n_rows, np.int32)
    if dataset.has_classes:  # without sorting a copy of millions of labels
        return np.searchsorted(dataset.classes(), dataset.labels).astype(np.int32)
    return Target.named(dataset.target).read(dataset.labels).strata


def _classes_of(dataset: Dataset) -> np.ndarray | None:
    """The codes that every training set must hold."""
    return strata_of(dataset) if Target.named(dataset.target).needs_every_stratum else None


def grouped(dataset: Dataset, on: bool = True) -> Dataset:
    """The dataset with all settled that its splits and folds must respect. ``notes`` says what that is.

    ``groups`` become codes that join the dataset's own groups, a repeating id and rows that are copies of
    one another. Test rows of its own that copy a training row are left out. With ``on=False`` neither is
    done. ``split_times`` is set if splits go by time, and rows of no weight are left out. A second call
    changes nothing.
    """
    if dataset.groups_settled:
        return dataset
    own, name = _own_groups(dataset) if on else (None, None)
    copies = copies_within(dataset) if on else Copies()
    result = copy.copy(dataset)
    result.groups_settled = True
    result.notes = list(dataset.notes)
    result.group_keys = None if own is None else group_keys(dataset)
    merged = merge_groups(own, copies.groups)
    result.groups = np.arange(dataset.n_rows, dtype=np.int32) if merged is None else merged

    if dataset.times is not None:
        result.time_stated = splits_by_time(dataset, own, _classes_of(dataset))
        if result.time_stated:
            result.notes.append(time_note(dataset, _classes_of(dataset)))
        if copies.groups is not None:
            result.times = earliest_of_group(dataset.times, copies.groups)

    together = []
    if own is not None and result.split_times is None:
        source = f" in '{name}'" if name else ""
        together.append(f"the rows of each of {len(np.unique(own)):,} groups{source}")
    if copies.groups is not None:
        together.append(_describe(copies, dataset))
    if together:
        result.notes.append(
            f"kept on one side of every split and fold: {'; '.join(together)} "
            f"({setting('keep_together', False)} splits by row)"
        )
    if dataset.test is not None and on:
        result.test = _new_test_rows(dataset, copies, dataset.test)
        if left_out := dataset.test.n_rows - result.test.n_rows:
            result.notes.append(
                f"{left_out:,} of {dataset.test.n_rows:,} test rows are not scored, as they copy a training "
                f"row ({setting('keep_together', False)} scores them)"
            )
    if dataset.weights is not None:
        source = f" in '{dataset.weight_name}'" if dataset.weight_name else ""
        result.notes.append(f"rows count by their weights{source}, in fits and scores")
    return _with_weight(result)


def _with_weight(dataset: Dataset) -> Dataset:
    """The dataset without the rows, and test rows, whose weight is 0."""
    kept = copy.copy(dataset)
    if dataset.weights is not None and not dataset.weights.all():
        kept = dataset.take(dataset.weights > 0)
        kept.notes = [*dataset.notes, f"{dataset.n_rows - kept.n_rows:,} row(s) of weight 0 are left out"]
    kept.test = dataset.test and _with_weight(dataset.test)
    return kept


def _describe(copies: Copies, dataset: Dataset) -> str:
    """The copied rows, in the words of a note."""
    text = f"{dataset.n_rows - len(np.unique(np.asarray(copies.groups))):,} copied row(s) and their originals"
    if copies.mixed:
        text += ", of which some may be equal only by chance"
    if copies.differing:
        text += f", whatever they hold in {' and '.join(column_names(dataset, copies.differing))}"
    if copies.coincidences:
        text += f", but not {copies.coincidences:,} more row(s) that may equal another by chance"
    return text


def group_keys(dataset: Dataset) -> np.ndarray | None:
    """The user's own name for each row's group: its stated group, or else its id."""
    if dataset.groups_settled:
        return dataset.group_keys
    return dataset.ids if dataset.groups is None else dataset.groups


def _own_groups(dataset: Dataset) -> tuple[np.ndarray | None, str | None]:
    """The stated groups, joined by an id that repeats; and the column that gives them."""
    if dataset.ids is None or len(np.unique(dataset.ids)) == dataset.n_rows:
        return dataset.groups, dataset.group_name
    return merge_groups(dataset.groups, dataset.ids), dataset.group_name or dataset.id_name


def _new_test_rows(train: Dataset, copies: Copies, test: Dataset) -> Dataset:
    """The test rows that copy no training row."""
    seen = copies_of_training_rows(train, copies, test)
    if seen.all():
        raise InputError(
            f"Every test row in {test.name} is also in the training data, {train.name}, so a score would not "
            f"be held out. Give other rows as {setting('data.test')}, or leave it out for a random split."
        )
    return by_own_groups(test.take(~seen) if seen.any() else test)


def by_own_groups(rows: Dataset) -> Dataset:
    """Rows to score, with ``groups`` set to codes that join their stated groups and their ids."""
    result = copy.copy(rows)
    result.group_keys = group_keys(rows)
    result.groups = merge_groups(rows.groups, rows.ids)
    result.groups_settled = True
    return result


def split(
    dataset: Dataset, test_size: float = 0.3, seed: int = 0, keep_together: bool = True
) -> tuple[Dataset, Dataset]:
    """Training and test rows, each in their original order, with every class in its proportion.

    Every class keeps at least one training row. Groups, a repeating id and copied rows stay on one side
    unless ``keep_together`` is False. A dataset in time order holds out its latest rows instead. One with
    its own test rows is not split.

    Examples
    --------
    >>> data = Dataset([np.arange(8.0)[:, None]], [0, 1] * 4, groups=np.repeat(list("abcd"), 2))
    >>> train, test = split(data, test_size=0.25)
    >>> train.n_rows, test.n_rows, set(train.groups) & set(test.groups)
    (6, 2, set())
    """
    check_trainable(dataset)
    if dataset.test is None and not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise InputError(f"test_size must be a fraction between 0 and 1, not {test_size!r}.")
    dataset = grouped(dataset, keep_together)
    if dataset.test is not None:
        train = copy.copy(dataset)
        train.test = None
        return train, dataset.test
    if dataset.split_times is not None:
        return latest_split(dataset, test_size)
    try:
        return _divided(dataset, hold_out(strata_of(dataset), test_size, seed, dataset.groups))
    except InputError as error:
        raise InputError(f"Cannot split {dataset.name}. {error}") from None


def latest_split(dataset: Dataset, test_size: float) -> tuple[Dataset, Dataset]:
    """The earlier rows and the latest rows of a dataset that has times."""
    past, future = _divided(dataset, latest_rows(np.asarray(dataset.times), test_size, _classes_of(dataset)))
    past.time_stated = True
    return past, future


def may_differ_later(dataset: Dataset) -> bool:
    """Whether the dataset is split at random, although it has dates by which it could be."""
    return (
        dataset.split_times is None and dataset.test is None and has_a_future(dataset, _classes_of(dataset))
    )


def _divided(dataset: Dataset, held_out: np.ndarray) -> tuple[Dataset, Dataset]:
    if not held_out.any():
        raise InputError(f"Cannot split {dataset.name}: each of its latest rows is the first of its class.")
    index = np.int32 if dataset.n_rows < 2**31 else np.int64
    return (
        dataset.take(np.flatnonzero(~held_out).astype(index)),
        dataset.take(np.flatnonzero(held_out).astype(index)),
    )


def folds_of(dataset: Dataset, count: int, seed: int) -> list[Fold]:
    """At most ``count`` folds that train on the past, or else are stratified and keep groups whole."""
    times = dataset.split_times
    forward = [] if times is None else forward_folds(times, count, _classes_of(dataset))
    return forward or make_folds(strata_of(dataset), count, seed, dataset.groups)


def check_trainable(dataset: Dataset) -> None:
    """Refuse a dataset that has nothing for a supervised model to learn."""
    if dataset.labels is None:
        raise InputError(
            f"{dataset.name} has no labels to train on. Name the label column with {setting('data.label')}, "
            f"or a file of labels with {setting('data.labels')}."
        )
    if dataset.has_classes and len(classes := dataset.classes()) < 2:
        source = f" in '{dataset.label_name}'" if dataset.label_name else ""
        raise InputError(f"{dataset.name} has only one class{source}: {classes[0]}. At least two are needed.")
