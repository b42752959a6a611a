"""Reading files by their layouts into one Dataset. Training, test and new files all come through here."""

import dataclasses
from collections import defaultdict
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.coded import stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import suspected_marker, unlabelled
from rkmflow.data.layout import Layout
from rkmflow.data.readers.cells import as_strings
from rkmflow.data.readers.file_labels import join_labels, label_names, read_labels
from rkmflow.data.readers.matching import pair_by_position
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import as_list
from rkmflow.data.readers.row_values import add_row_values
from rkmflow.data.readers.table import Unreadable, with_gaps
from rkmflow.data.readers.variables import shape_of
from rkmflow.data.readers.views import absent_view, holds_counts, read_view
from rkmflow.data.wording import as_text, listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

Purpose = Literal["train", "test", "predict"]
_CONTENTS = {
    Kind.NUMBER: "plain numbers",
    Kind.DATE: "dates",
    Kind.TIME: "times of day",
    Kind.DURATION: "durations",
}
_FAULTS_SHOWN = 20
_FIXED_WIDTH_BYTES = 2**25  # ids that would take more are stored each at its own length


def apply_layout(files: list[DataFile], layout: Layout, purpose: Purpose) -> Dataset:
    """The files' rows. Only when predicting are those with no label kept."""
    files = [file for file in files if file.format != "absent"]
    data = with_role(files, "views")
    training = purpose == "train"
    as_words = None if training else layout.text_labels
    found = {file: labels for file in files if (labels := read_labels(file, as_words)) is not None}
    pair_by_position({file: _height(file, found.get(file)) for file in files})

    given = {view.number: read_view(file, view, training) for file in data for view in file.layout.views}
    n_rows = next(iter(given.values())).shape[0]
    views = [
        given[view.number] if view.number in given else absent_view(view, n_rows) for view in layout.views
    ]
    dataset = Dataset(views, None, listing((file.name for file in data), 3))
    dataset.view_names = [view.name for view in layout.views]
    dataset.labels, dataset.label_name = join_labels(found) if found else (None, None)
    dataset.label_names = label_names(files) or as_list(layout.first("label")) or None
    add_row_values(dataset, files, layout)
    if purpose == "predict" and dataset.weights is not None and np.isnan(dataset.weights).any():
        dataset.weights = None
    _refuse_unreadable(files, layout)
    dataset.notes = _notes(files)
    dataset.left_out = {name: reason for file in data for name, reason in file.left_out.items()}
    dataset.precomputed = [view.number for file in data if file.layout.kernel for view in file.layout.views]
    _add_ids(dataset, files)
    if training:
        dataset.scaling = ["none" if holds_counts(view) else "standard" for view in views]

    dataset = _without_unlabelled(dataset, purpose, needed=purpose != "predict" and layout.target != "none")
    if purpose != "predict":
        dataset = _without_blank_rows(dataset)
    if training and dataset.labels is not None:
        dataset.notes += _marker_notes(dataset.labels)
    if as_words and dataset.labels is not None and dataset.labels.dtype.kind != "U":
        dataset.labels = np.array([as_text(label) for label in dataset.labels.tolist()])
    dataset = dataclasses.replace(dataset, target=layout.target, training=training)  # which checks the labels
    if dataset.target == "counts" and layout.target == "auto":
        dataset.notes.append(f"the labels are taken as counts ({option('target', 'classes')} overrides)")
    return dataset


def _without_unlabelled(dataset: Dataset, purpose: Purpose, *, needed: bool) -> Dataset:
    """Leave out the rows with no label or, where labels are not ``needed``, the labels."""
    if dataset.labels is None or not (gaps := unlabelled(dataset.labels)).any():
        return dataset
    summary = f"{gaps.sum():,} of {len(gaps):,} rows have no label ({dataset.label_name})"
    if gaps.all() and needed and purpose == "train":
        raise InputError(f"In {dataset.name}, {summary}. Choose another column with {option('label')}.")
    if gaps.all() or not needed:
        dataset.notes.append(f"{summary}, so the labels are not used")
        dataset.labels = None
        return dataset
    dataset.notes.append(f"{summary}, and are left out; {np.count_nonzero(~gaps):,} remain")
    return dataset.take(~gaps)


def _marker_notes(labels: np.ndarray) -> list[str]:
    if (marker := suspected_marker(labels)) is None:
        return []
    return [
        f"{np.count_nonzero(labels == marker):,} labels are {marker:g}, far from all the others; if that "
        f"marks a missing value, set {option('missing', [int(marker)])}"
    ]


def _without_blank_rows(dataset: Dataset) -> Dataset:
    """Leave out the rows that lack every one of several views."""
    if len(dataset.views) == 1 or any(map(stays_on_disk, dataset.views)):
        return dataset
    if (filled := dataset.presence().any(axis=1)).all():
        return dataset
    dataset.notes.append(f"{np.count_nonzero(~filled):,} rows have no features at all, and are left out")
    return dataset.take(filled)


def _height(file: DataFile, labels: np.ndarray | None) -> int:
    if file.table:
        return file.table.n_rows
    if file.role != "views":
        return len(labels if labels is not None else file.variables[file.stem])
    heights = {
        str(view.variable): shape_of(file.variables, str(view.variable), view.transposed)[0]
        for view in file.layout.views
    }
    heights |= {} if labels is None else {"its labels": len(labels)}
    if len(set(heights.values())) > 1:
        sizes = listing(f"{name} has {height}" for name, height in heights.items())
        raise InputError(f"In {file.name}, every view needs one row for each label, but {sizes}.")
    return next(iter(heights.values()))


def _add_ids(dataset: Dataset, files: list[DataFile]) -> None:
    """Give the dataset the first file's ids. They are text, so that 007 stays as it was written."""
    for file in sorted(with_role(files, "views"), key=lambda file: file.ids is None):
        name, row_names = file.layout.id, file.row_names
        if file.ids is not None:
            dataset.ids = _text_array(file.ids)
        elif file.table and name:
            dataset.ids = with_gaps(_text_array(file.table.levels(name).cells()), file.rows)
        elif row_names is not None and _tell_rows_apart(row_names):
            dataset.ids = with_gaps(_text_array(row_names), file.rows)
        else:
            continue
        dataset.id_name = "id" if not name or name.isdigit() or name.startswith(("unnamed", "__")) else name
        return


def _tell_rows_apart(row_names: pa.Array) -> bool:
    """Whether an index names the rows: it does not repeat, as after pandas.concat, or only count them."""
    counts = pa.types.is_integer(row_names.type) and np.array_equal(row_names, np.arange(len(row_names)))
    return not counts and len(row_names.unique()) == len(row_names)


def _text_array(cells: pa.Array) -> np.ndarray:
    cells = as_strings(cells).fill_null("")
    if 4 * len(cells) * pc.max(pc.binary_length(cells)).as_py() <= _FIXED_WIDTH_BYTES:
        return np.array(cells.to_pylist())
    texts = np.empty(len(cells), np.dtypes.StringDType())
    for start in range(0, len(cells), 2**16):
        texts[start : start + 2**16] = cells[start : start + 2**16].to_pylist()
    return texts


def _refuse_unreadable(files: list[DataFile], layout: Layout) -> None:
    """Name every column with unreadable cells in one message, or in a note if those are to be blank."""
    faults = []
    for file, table in with_tables(files):
        if layout.unreadable == "missing" and table.unreadable:
            counts = listing(f"{name} ({cells.n_cells})" for name, cells in table.unreadable.items())
            file.notes.append(f"unreadable cells, taken as missing: {counts}")
        elif table.unreadable:
            columns = [_fault(name, cells) for name, cells in table.unreadable.items()]
            n_hidden = len(columns) - _FAULTS_SHOWN
            more = f"; and {n_hidden} more columns" if n_hidden > 0 else ""
            faults.append(f"In {table.name}, {'; '.join(columns[:_FAULTS_SHOWN])}{more}.")
    if faults:
        raise InputError(
            f"{' '.join(faults)} Correct the cells, remove a row of units, or read all such cells as missing "
            f"with {option('unreadable', 'missing')}. If a column is of another kind, train with it in "
            f"{option('categorical')} or {option('drop')}."
        )


def _fault(name: str, cells: Unreadable) -> str:
    content = _CONTENTS[cells.kind]
    if cells.trained_units:
        content = f"numbers with {listing(cells.trained_units)}, as in training"
    others = f" (and {cells.n_cells - 1:,} more)" if cells.n_cells > 1 else ""
    return f"column '{name}' should hold {content}, but {cells.example}{others}"


def _notes(files: list[DataFile]) -> list[str]:
    """The notes that hold for every file, and then each file's own."""
    notes = {}
    for file in files:
        reasons = defaultdict(list)
        for column, reason in file.left_out.items():
            reasons[reason].append(column)
        left_out = [f"not a feature: {listing(columns)} ({reason})" for reason, columns in reasons.items()]
        lines = [
            *(file.table.notes if file.table else []),
            *file.notes,
            *(left_out if file.role == "views" else []),
        ]
        if lines or file.role == "views":
            notes[file] = lines
    common = [line for line in notes[files[0]] if all(line in lines for lines in notes.values())]
    return common + [
        f"{file.name}: {line}" for file, lines in notes.items() for line in lines if line not in common
    ]
