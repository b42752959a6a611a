"""Reading the labels that a layout points to, and joining those of several files."""

import numpy as np
import pyarrow as pa

from rkmflow.data.labels import (
    FEW_CLASSES,
    MAX_CLASSES,
    same_classes,
    same_labels,
    simple_array,
    unlabelled,
    why_not_names,
)
from rkmflow.data.readers.cells import Cells, TypedColumn, as_levels, has_codes, is_string
from rkmflow.data.readers.label_variables import label_values
from rkmflow.data.readers.opening import DataFile
from rkmflow.data.readers.options import as_list
from rkmflow.data.readers.parsing import parse
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.variables import matrix_columns, matrix_of
from rkmflow.data.wording import as_text, listing, option
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.blocks import dense
from rkmflow.rows.events import as_flags
from rkmflow.rows.schema import Kind


def read_labels(file: DataFile, as_words: bool | None = None) -> np.ndarray | None:
    """A file's labels in its own order, with gaps. ``as_words`` says whether training's were text."""
    if file.labels is None:
        file.labels = _labels(file, as_words)
    return file.labels


def _labels(file: DataFile, as_words: bool | None) -> np.ndarray | None:
    layout = file.layout
    keys = as_list(file.layout.label)
    if layout.label_position is not None:
        matrix = matrix_of(file.variables, str(layout.views[0].variable), layout.views[0].transposed)
        blocks = lazy.blocks(matrix_columns(matrix, as_list(layout.label_position)))
        return simple_array(np.concatenate([dense(block) for block in blocks]))
    if not keys:
        return None
    if not file.table:
        found = [np.asarray(label_values(file.variables[key], several=True)) for key in keys]
        return simple_array(np.column_stack(found) if keys[1:] else found[0])
    if keys[1:]:
        return np.column_stack([_numbers_or_flags(file.table, key) for key in keys])
    return _column_labels(file, file.table, keys[0], as_words)


def _numbers_or_flags(table: RawTable, name: str) -> np.ndarray:
    """One of several label columns. Words that say yes and no, such as 1:DECEASED, become 1 and 0."""
    column = table.column(name)
    if column.is_worded and (flags := as_flags(column.levels)) is not None:
        return np.append(flags, np.nan)[column.places]
    return _numeric_labels(table, name, Kind.DURATION if column.kind is Kind.DURATION else Kind.NUMBER)


def _column_labels(file: DataFile, table: RawTable, name: str, as_words: bool | None) -> np.ndarray:
    cells = table.raw(name)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_boolean(cells.type) and not cells.null_count and file.format == "frame" and not as_words:
        return cells.to_numpy(zero_copy_only=False)
    column = parse(cells, table.notation)
    if as_words is False and column.kind is not Kind.DURATION and not column.is_worded:
        return _numeric_labels(table, name, Kind.NUMBER)
    if not as_words and not _are_words(file, cells, column):
        return _numeric_labels(table, name, column.kind)
    column = as_levels(cells, table.notation)
    if column.distinct > MAX_CLASSES:  # known before each row is given the room of the longest
        raise InputError(
            f"The labels in '{name}' of {table.name} {why_not_names(column.distinct, table.n_rows)}. Choose "
            f"another column with {option('label')}."
        )
    _refuse_cut_label(table, name, column)
    return _respelled(file, column).as_array()


def _are_words(file: DataFile, cells: Cells, column: TypedColumn) -> bool:
    """Whether labels name classes, and must be given back as they were written."""
    if column.kind in (Kind.CATEGORY, Kind.DATE, Kind.TIME):
        return True
    if not is_string(cells.type):
        return False
    # A caller who gave "1" expects "1" back, and a file "01" or "10%".
    is_worded = (
        file.format == "frame" or column.is_text or column.kind is Kind.DURATION or column.units is not None
    )
    return (is_worded and column.distinct <= FEW_CLASSES) or (has_codes(cells) and column.strays is None)


def _numeric_labels(table: RawTable, name: str, kind: Kind) -> np.ndarray:
    column = table.read(name, kind)
    if len(units := column.unit_names) > 1:
        raise InputError(
            f"The labels in '{name}' of {table.name} have several units: {listing(units)}. Use one."
        )
    return column.values


def _refuse_cut_label(table: RawTable, name: str, column: TypedColumn) -> None:
    assert column.texts is not None
    code = column.values[-1]
    if table.lines is None or name != table.columns[-1] or table.n_rows <= 20 or np.isnan(code):
        return
    last = column.texts[int(code)].as_py()
    longer = [
        text for text in column.texts.to_pylist() if text.startswith(last) and text not in (last, f"{last}.")
    ]
    if longer and code not in column.values[:-1]:
        raise InputError(
            f"{table.name} seems cut short: its last label is '{last}', where other rows have '{longer[0]}'. "
            f"Copy it again, or correct {table.line(table.n_rows - 1)}."
        )


def _respelled(file: DataFile, column: TypedColumn) -> TypedColumn:
    """Labels that differ only in case or by a full stop are one class, in its commonest spelling.

    Case still tells apart labels of one or two letters, such as handwritten letters and genotypes.
    """
    texts = column.levels
    counts = column.level_counts

    def key(text: str) -> str:
        text = text.removesuffix(".")
        return text.casefold() if len(text) > 2 else text

    preferred = sorted(zip(texts, counts, strict=True), key=lambda pair: (not pair[0].endswith("."), pair[1]))
    spellings = {key(text): text for text, _ in preferred}  # the last of each wins
    if changed := [f"'{text}' as '{spellings[key(text)]}'" for text in texts if spellings[key(text)] != text]:
        file.notes.append(
            f"labels that differ only in case or by a full stop are one class: read {listing(changed)}"
        )
    return column._replace(texts=pa.array([spellings[key(text)] for text in texts], pa.string()))


def join_labels(found: dict[DataFile, np.ndarray]) -> tuple[np.ndarray, str | None]:
    """One label for each of the dataset's rows, and what to call them. Files must agree on a row's label."""
    first, *others = sorted(found, key=lambda file: file.role != "labels")
    labels = with_gaps(found[first], first.rows)
    for file in others:
        own = with_gaps(found[file], file.rows)
        gaps, own_gaps = unlabelled(labels), unlabelled(own)
        both, adds = ~gaps & ~own_gaps, gaps & ~own_gaps
        renamed = not adds.any() and labels.ndim == own.ndim == 1 and same_classes(labels[both], own[both])
        if not (renamed or not both.any() or same_labels(labels, own)):
            differing = both & (_texts(labels) != _texts(own)).reshape(len(own), -1).any(axis=1)
            raise InputError(
                f"The labels in {first.name} and {file.name} differ, first in data row "
                f"{differing.argmax() + 1}. The files must hold the same rows in the same order, or have an "
                f"id column ({option('id')}) to match them by. If a column is not the label, leave it out "
                f"with {option('drop')}."
            )
        if adds.any():
            if "U" in (labels.dtype.kind, own.dtype.kind):
                labels, own = _texts(labels), _texts(own)
            labels = np.where(adds if own.ndim == 1 else adds[:, None], own, labels)
    return labels, _label_name(first)


def _texts(labels: np.ndarray) -> np.ndarray:
    return np.where(labels != labels, "", np.vectorize(as_text, [object])(labels)).astype(str)


def label_names(files: list[DataFile]) -> list[str] | None:
    """The names of the label columns, in a file of labels if there is one."""
    labelled = sorted((file for file in files if file.layout.label), key=lambda file: file.role != "labels")
    return as_list(labelled[0].layout.label) if labelled else None


def _label_name(file: DataFile) -> str:
    keys = as_list(file.layout.label) or as_list(file.layout.label_position)
    name = ", ".join(f"column {key}" if str(key).lstrip("-").isdigit() else key for key in keys)
    if file.role == "views" or file.format == "frame":
        return name
    several = len(file.table.columns if file.table else file.variables) > 1
    return f"{name} in {file.name}" if several else file.name
