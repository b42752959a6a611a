"""The seeded, stratified split into training and test rows, with related rows on one side."""

from __future__ import annotations

import copy
from numbers import Real

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.copies import column_names, copies_of_training_rows, copies_within
from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import class_counts
from rkmflow.errors import InputError
from rkmflow.rows.duplicates import Copies
from rkmflow.rows.folds import hold_out, number_strata
from rkmflow.rows.groups import merge_groups


def strata_of(dataset: Dataset) -> np.ndarray:
    """The codes that splits keep in proportion: classes, bins of a numeric label, or all alike."""
    if dataset.labels is None:
        return np.zeros(dataset.n_rows, np.int32)
    if dataset.target == "numbers":
        return number_strata(dataset.labels)
    return np.searchsorted(class_counts(dataset.labels)[0], dataset.labels).astype(np.int32)


def grouped(dataset: Dataset, on: bool = True) -> Dataset:
    """The dataset with ``groups`` set to codes that every split and fold must keep whole.

    They join the dataset's own groups, a repeating id and rows that are copies of one another. Test rows
    of the dataset's own that copy a training row are left out. ``notes`` says what was done. With
    ``on=False`` each row is a group of its own. A second call changes nothing.
    """
    if dataset.groups_settled:
        return dataset
    result = copy.copy(dataset)
    result.groups_settled = True
    result.groups = np.arange(dataset.n_rows, dtype=np.int32)
    if not on:
        return result
    own, name = _own_groups(dataset)
    copies = copies_within(dataset)
    reasons = []
    if own is not None:
        result.group_keys = group_keys(dataset)
        reasons.append(f"the rows of each of {len(np.unique(own)):,} groups" + f" in '{name}'" * bool(name))
    if copies.groups is not None:
        reasons.append(_describe(copies, dataset))
    result.notes = list(dataset.notes)
    if reasons:
        result.groups = merge_groups(own, copies.groups)
        result.notes.append(
            f"kept on one side of every split and fold: {'; '.join(reasons)} "
            f"({setting('keep_together', False)} splits by row)"
        )
    if dataset.test is not None:
        result.test = _new_test_rows(dataset, copies, dataset.test)
        if left_out := dataset.test.n_rows - result.test.n_rows:
            result.notes.append(
                f"{left_out:,} of {dataset.test.n_rows:,} test rows are not scored, as they copy a training "
                f"row ({setting('keep_together', False)} scores them)"
            )
    return result


def _describe(copies: Copies, dataset: Dataset) -> str:
    text = f"{dataset.n_rows - len(np.unique(np.asarray(copies.groups))):,} copied row(s) and their originals"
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
    unless ``keep_together`` is False. A dataset with its own test rows is not split.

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
    try:
        held_out = hold_out(strata_of(dataset), test_size, seed, dataset.groups)
    except InputError as error:
        raise InputError(f"Cannot split {dataset.name}. {error}") from None
    index = np.int32 if dataset.n_rows < 2**31 else np.int64
    return (
        dataset.take(np.flatnonzero(~held_out).astype(index)),
        dataset.take(np.flatnonzero(held_out).astype(index)),
    )


def check_trainable(dataset: Dataset) -> None:
    """Refuse a dataset that has nothing for a supervised model to learn."""
    if dataset.labels is None:
        raise InputError(
            f"{dataset.name} has no labels to train on. Name the label column with {setting('data.label')}, "
            f"or a file of labels with {setting('data.labels')}."
        )
    if dataset.target == "classes" and len(classes := class_counts(dataset.labels)[0]) < 2:
        source = f" in '{dataset.label_name}'" if dataset.label_name else ""
        raise InputError(f"{dataset.name} has only one class{source}: {classes[0]}. At least two are needed.")
