"""Reading files by their layouts into one Dataset. Training, test and new files all come through here."""

from __future__ import annotations

import dataclasses
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from rkmflow.data.coded import CodedTable, has_columns, stays_on_disk, text_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.labels import simple_array, unlabelled
from rkmflow.data.readers.cells import as_strings
from rkmflow.data.readers.file_labels import join_labels, read_labels
from rkmflow.data.readers.layout import Layout, ViewLayout
from rkmflow.data.readers.opening import DataFile, with_role
from rkmflow.data.readers.pairing import pair_by_position
from rkmflow.data.readers.table import with_gaps
from rkmflow.data.readers.variables import matrix_columns, matrix_of, shape_of
from rkmflow.data.wording import as_text, listing, match_categories, option
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.checks import absent_rows
from rkmflow.rows.lazy import AnyView

_FIXED_WIDTH_BYTES = 2**25  # ids that would take more are stored each at its own length


def apply_layout(files: list[DataFile], layout: Layout, purpose: str) -> Dataset:
    """``purpose`` is "train", "test" or "predict". Only the last keeps rows that have no label."""
    files = [file for file in files if file.format != "absent"]
    data, training = with_role(files, "views"), purpose == "train"
    own_labels = {file: read_labels(file, None if training else layout.text_labels) for file in files}
    found = {file: labels for file, labels in own_labels.items() if labels is not None}
    pair_by_position({file: _height(file, found.get(file)) for file in files})

    given = {view.number: _view(file, view, training) for file in data for view in file.layout.views}
    n_rows = next(iter(given.values())).shape[0]
    views = [given[view.number] if view.number in given else _absent(view, n_rows) for view in layout.views]
    labels, label_name = join_labels(found) if found else (None, None)
    dataset = Dataset(
        views, None, listing((file.name for file in data), 3), [view.name for view in layout.views]
    )
    dataset.notes, dataset.label_name = _notes(files), label_name
    dataset.precomputed = [view.number for file in data if file.layout.kernel for view in file.layout.views]
    _add_ids(dataset, files)
    if training:
        dataset.scaling = ["none" if _holds_counts(view) else "standard" for view in views]
    groups = _groups(dataset, files)

    keep = np.ones(n_rows, bool)
    if labels is not None and (gaps := unlabelled(labels)).any():
        summary = f"{gaps.sum():,} of {n_rows:,} rows have no label ({label_name})"
        if purpose == "predict" or layout.target == "none" or (gaps.all() and not training):
            labels = None
            dataset.notes.append(f"{summary}, so it is not used")
        elif gaps.all():
            raise InputError(
                f"In {dataset.name}, all {summary}. Choose another column with {option('label')}."
            )
        else:
            keep &= ~gaps
            dataset.notes.append(f"{summary}, and are left out; {keep.sum():,} remain")
    if purpose != "predict" and len(views) > 1 and not any(map(stays_on_disk, views)):
        if blank := np.count_nonzero(keep & ~(filled := dataset.presence().any(axis=1))):
            dataset.notes.append(f"{blank:,} rows have no features at all, and are left out")
        keep &= filled
    if not keep.all():
        dataset = dataset.take(keep)
        labels, groups = (None if values is None else values[keep] for values in (labels, groups))
    if labels is not None and not training and layout.text_labels and labels.dtype.kind != "U":
        labels = np.array([as_text(label) for label in labels.tolist()])
    return dataclasses.replace(dataset, labels=labels, groups=groups, target=layout.target, training=training)


def _height(file: DataFile, labels: np.ndarray | None) -> int:
    if file.table:
        return file.table.n_rows
    if file.role != "views":
        return len(labels if labels is not None else file.variables[file.stem])
    heights = {
        str(view.variable): shape_of(file.variables, str(view.variable), view.turned)[0]
        for view in file.layout.views
    }
    heights |= {} if labels is None else {"its labels": len(labels)}
    if len(set(heights.values())) > 1:
        sizes = listing(f"{name} has {height}" for name, height in heights.items())
        raise InputError(f"In {file.name}, every view needs one row for each label, but {sizes}.")
    return next(iter(heights.values()))


def _view(file: DataFile, view: ViewLayout, training: bool) -> AnyView | pd.DataFrame | CodedTable:
    if not (table := file.table):
        matrix = matrix_of(file.variables, str(view.variable), view.turned)
        return _with_absent_rows(
            matrix if view.places is None else matrix_columns(matrix, view.places), file.rows
        )
    assert view.columns is not None
    own = {name: str(table.find(name)) for name in view.columns}
    data = table.view(
        list(own.values()), {own[name]: known for name, known in view.categories.items()}, file.rows
    )
    data.columns = view.columns
    if not training:
        file.notes += _novelties(data, view.categories)
    return data


def _with_absent_rows(matrix: AnyView, rows: np.ndarray | None) -> AnyView:
    if rows is None or isinstance(matrix, np.ndarray):
        return with_gaps(matrix, rows)
    absent = rows < 0
    if lazy.is_sparse(matrix):
        return sparse.vstack([matrix, _blank_sparse(1, matrix.shape[1])], format="csr")[rows]
    taken = matrix[np.where(absent, 0, rows)]
    return taken + np.where(absent, np.nan, 0)[:, None] if absent.any() else taken


def _blank_sparse(n_rows: int, width: int) -> sparse.csr_array:
    return sparse.csr_array(
        (np.full(n_rows, np.nan), np.zeros(n_rows, int), np.arange(n_rows + 1)), (n_rows, width)
    )


def _absent(view: ViewLayout, n_rows: int) -> AnyView | pd.DataFrame:
    """A view that no new file has."""
    blank = np.broadcast_to(np.nan, (n_rows, view.width))
    if view.columns and view.variable is None:
        return pd.DataFrame(blank, columns=view.columns, copy=False)
    return blank if blank.nbytes <= lazy.BLOCK_BYTES else _blank_sparse(n_rows, view.width)


def _novelties(view: pd.DataFrame | CodedTable, categories: dict[str, list[str]]) -> list[str]:
    """Notes on the cells that preprocessing will have to fill in or pass over."""
    gaps = []
    if isinstance(view, pd.DataFrame):
        missing = view.isna().to_numpy()
        counts = missing[~missing.all(axis=1)].sum(axis=0)
        gaps = [f"{view.columns[j]} ({counts[j]})" for j in np.flatnonzero(counts)]
    unseen = [
        f"{name}={text}"
        for name, texts in (text_columns(view) if categories else {}).items()
        for text, match in zip(texts, match_categories(texts, categories[name]), strict=True)
        if match is None and categories[name]
    ]
    titles = {"missing cells, to be imputed": gaps, "categories not seen in training, taken as none": unseen}
    return [f"{title}: {listing(found)}" for title, found in titles.items() if found]


def _add_ids(dataset: Dataset, files: list[DataFile]) -> None:
    """Ids are text, so that long or zero-padded numbers stay as they were written."""
    for file in sorted(with_role(files, "views"), key=lambda file: file.ids is None):
        name, row_names = file.layout.id, file.row_names
        if file.ids is not None:
            dataset.ids = _text_array(file.ids)
        elif file.table and name:
            dataset.ids = with_gaps(_text_array(file.table.column(name, "text").cells()), file.rows)
        elif row_names is not None and _tell_rows_apart(row_names):
            dataset.ids = with_gaps(_text_array(row_names), file.rows)
        else:
            continue
        dataset.id_name = "id" if not name or name.isdigit() or name.startswith(("unnamed", "__")) else name
        return


def _tell_rows_apart(row_names: pa.Array) -> bool:
    """A frame's index names the rows unless it repeats, as after pandas.concat, or only counts them."""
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


def _groups(dataset: Dataset, files: list[DataFile]) -> np.ndarray | None:
    """Each row's group, from the first file that gives it one."""
    groups = None
    for file in with_role(files, "groups") or [file for file in files if file.layout.groups]:
        name = file.layout.groups or (file.table.columns[-1] if file.table else file.stem)
        own = (
            file.table.column(name, "text").as_array()
            if file.table
            else simple_array(np.squeeze(file.variables[name]))
        )
        own = with_gaps(own, file.rows)
        groups = own if groups is None else np.where(unlabelled(groups), own, groups)
        dataset.group_name = dataset.group_name or name
    return groups


def _holds_counts(view: AnyView) -> bool:
    """Whether a view is like a bag of words: wide, mostly zeros, and with no column on a scale of its own.

    Unit variance would let its rarest columns outweigh all the others.
    """
    if has_columns(view) or lazy.is_lazy(view) or view.shape[1] < 100:
        return False
    view = view[~absent] if (absent := absent_rows(view)).any() else view
    values = view.data if lazy.is_sparse(view) else view
    if np.count_nonzero(values) > 0.1 * view.shape[0] * view.shape[1] or values.min(initial=0) < 0:
        return False
    from rkmflow.rows.moments import moments

    variance = moments(view).variance
    return bool(variance.max() < variance.sum() / 4)


def _notes(files: list[DataFile]) -> list[str]:
    """What is true of every file, said once; then each file's own notes."""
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
