"""One Dataset from the parts that its files contribute, with notes on all that was decided."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from rkmflow.data.coded import has_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import same_classes, simple_array
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.preprocessing.scaling import moments
from rkmflow.data.readers.identifiers import id_values
from rkmflow.data.readers.parts import Part
from rkmflow.errors import InputError
from rkmflow.rows import lazy


def assemble(parts: list[Part], target: str, *, training: bool) -> Dataset:
    data = [part for part in parts if not part.holds_only_labels]
    views = [view.data for part in data for view in part.views]
    one_each = [len(data) > 1 == len(part.views) for part in data]
    titles = [
        part.stem if one else view.name
        for part, one in zip(data, one_each, strict=True)
        for view in part.views
    ]
    labels, label_name = _labels(parts)
    scaling = ["none" if _holds_counts(view) else "standard" for view in views]
    name = listing((part.name for part in data), 3)
    dataset = Dataset(
        views,
        labels,
        name,
        titles,
        label_name,
        scaling,
        notes=_notes(parts),
        training=training,
        target=target,
    )
    if keyed := next((part for part in data if part.id_name), None):
        dataset.ids = id_values(keyed.content, keyed.id_name)
        unnamed = str(keyed.id_name).isdigit() or str(keyed.id_name).startswith(("unnamed", "__"))
        dataset.id_name = "id" if unnamed else keyed.id_name
    if grouped := next((part for part in parts if part.group_name), None):
        dataset.groups = id_values(grouped.content, grouped.group_name)
        dataset.group_name = grouped.group_name
    return dataset


def _holds_counts(view: Any) -> bool:
    """Whether a view is like a bag of words: wide, mostly zeros, and with no column on a scale of its own.

    Unit variance would let its rarest columns outweigh all the others.
    """
    if has_columns(view) or lazy.is_lazy(view) or view.shape[1] < 100:
        return False
    values = view.data if lazy.is_sparse(view) else view
    if np.count_nonzero(values) > 0.1 * view.shape[0] * view.shape[1] or values.min(initial=0) < 0:
        return False
    variance = moments(view.tocsr() if lazy.is_sparse(view) else view).variance
    return bool(variance.max() < variance.sum() / 4)


def _labels(parts: list[Part]) -> tuple[np.ndarray | None, str | None]:
    """The labels and where they are from. Files that each carry labels must agree."""
    found = []
    for part in sorted(parts, key=lambda part: not part.holds_only_labels):
        if part.labels is not None:
            found.append((part, simple_array(part.labels)))
    if not found:
        return None, None
    first, labels = found[0]
    for other, others in found[1:]:
        if len(others) != len(labels):
            raise InputError(
                f"{first.name} has {len(labels)} rows but {other.name} has {len(others)}. Each file is one "
                "view of the same rows; a test file goes in data.test."
            )
        if not same_classes(labels, others):
            row = int(np.argmax(labels.astype(str) != others.astype(str)))
            raise InputError(
                f"The labels in {first.name} and {other.name} differ, first in data row {row + 1}. The files "
                "must hold the same rows in the same order, or have an id column (data.id) to match them by. "
                "If a column is not the label, leave it out with data.drop."
            )
    if first.holds_only_labels:
        return labels, first.name
    return labels, f"column {first.label_name}" if str(first.label_name).isdigit() else first.label_name


def _notes(parts: list[Part]) -> list[str]:
    """What is true of every file, said once; then each file's own notes."""
    notes = []
    for part in parts:
        reasons = defaultdict(list)
        for column, reason in part.left_out.items():
            reasons[reason].append(column)
        left_out = [f"not a feature: {listing(columns)} ({reason})" for reason, columns in reasons.items()]
        notes.append([*getattr(part.content, "notes", []), *part.notes, *left_out])
    common = [line for line in notes[0] if all(line in lines for lines in notes)]
    own = zip(parts, notes, strict=True)
    return common + [f"{part.name}: {line}" for part, lines in own for line in lines if line not in common]
