"""Tables that have their samples in columns, as tables of genes and species often do."""

import itertools

import numpy as np
import pyarrow as pa

from rkmflow.data.layout import Layout
from rkmflow.data.readers import names
from rkmflow.data.readers.cells import Cells, as_strings, clean, plain_numbers
from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.identifiers import has_distinct_values
from rkmflow.data.readers.label_variables import label_values
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

_MOST_SAMPLES = 10**6  # that a header could name
_MOST_WORDED = 0.7  # the share of columns that can hold words, in a table whose samples are numbers
_SEARCHED = 20  # columns in which a table's ids are looked for


def asked_transposes(files: list[DataFile], options: Options) -> dict[DataFile, bool | None]:
    """The option ``transpose`` for each file of features. Empty if all hold matrices, which it counts."""
    data = with_role(files, "views")
    flags = dict(zip(data, options.transposes(len(data)), strict=True)) if with_tables(data) else {}
    for file in data:
        if file.format in ("arff", "libsvm") and flags.get(file, True in as_list(options.transpose)):
            raise InputError(
                f"{option('transpose')} cannot apply to {file.name}: in its format a line is a sample."
            )
    return flags


def transpose_training_tables(files: list[DataFile], options: Options) -> None:
    """Transpose the tables whose header has the labels' ids, or whose columns are as many as the labels."""
    flags = asked_transposes(files, options)
    tables = [(file, table) for file, table in with_tables(list(flags)) if file.format != "arff"]
    for file, table in tables:
        if flags[file]:
            _transpose(file, table)
    if len(files) < 2:
        return
    labelled = with_role(files, "labels") or [file for file in files if _has_label(file, options)]
    ids = set().union(*map(_ids, labelled))
    count = next(filter(None, map(_label_count, with_role(files, "labels"))), None)
    for file, table in tables:
        if flags[file] is None and file not in labelled:
            header = {names.letters(name) for name in table.columns} if table.named else set()
            if len(header & ids) >= max(2, min(len(header), count or len(ids)) / 2):
                in_columns = len(_ids(file) & ids) < len(header & ids) / 2  # a kernel has them on both sides
            else:
                fits = count not in (None, table.n_rows) and len(_sample_columns(table)) == count
                in_columns = fits and len(_ids(file) & ids) < min(table.n_rows, count or 0) / 2
            if in_columns:
                _transpose(file, table)


def transpose_new_tables(files: list[DataFile], layout: Layout, options: Options) -> None:
    """Transpose the tables that have the training features in rows, however the training files had them."""
    flags = asked_transposes(files, options)
    features = {names.letters(name) for file in layout.files if file.named for name in file.features}
    narrowest = min(view.width for view in layout.views)
    transposed_widths = {view.width for view in layout.views if view.transposed and view.variable is None}
    for file, table in with_tables(list(flags)):
        if flags[file] is not None:
            in_columns = flags[file]
        elif features and table.named:
            in_header = sum(names.letters(name) in features for name in table.columns)
            in_columns = in_header < narrowest / 2 and len(_ids(file) & features) >= narrowest / 2
        else:
            in_columns = table.n_rows in transposed_widths
        if in_columns:
            _transpose(file, table)


def _has_label(file: DataFile, options: Options) -> bool:
    if not (table := file.table):
        return False
    asked = [key for key in as_list(options.label) if isinstance(key, str)]
    return any(map(table.find, asked)) if asked else any(map(names.suggests_label, table.columns))


def _label_count(file: DataFile) -> int | None:
    if file.table:
        return file.table.n_rows
    labels = label_values(*file.variables.values()) if len(file.variables) == 1 else None
    return None if labels is None else len(labels)


def _text_index(table: RawTable) -> Cells | None:
    return None if table.row_names is None or pa.types.is_integer(table.row_names.type) else table.row_names


def _ids(file: DataFile) -> set[str]:
    """Every value that could name one of a file's rows."""
    table = file.table
    found = [_text_index(table) if table else file.row_names]
    if table and table.n_rows <= _MOST_SAMPLES and len(table.columns) > 1:
        for name in table.columns[:_SEARCHED]:
            if table.is_nested(name) or (sample := table.sample(name)).is_fractional:
                continue
            as_an_id = (
                sample.is_text or name == table.columns[0] or names.is_id(name) or names.is_likely_id(name)
            )
            if as_an_id and sample.distinct > len(sample.values) / 2:
                found.append(table.levels(name).texts)
    return {names.letters(str(value)) for cells in found if cells is not None for value in cells.to_pylist()}


def _sample_columns(table: RawTable) -> list[str]:
    """The columns of a table with its samples in columns, less those that name or describe the features."""
    worded = {name for name in table.columns if _has_words(table, name)}
    is_numeric = len(worded) <= _MOST_WORDED * len(table.columns)
    columns = list(itertools.dropwhile(lambda name: _names_features(table, name, is_numeric), table.columns))
    if is_numeric:  # words between or after the samples annotate them, as a microarray's calls do
        columns = [name for name in columns if name not in worded]
    return columns or table.columns


def _has_words(table: RawTable, name: str) -> bool:
    return table.is_nested(name) or table.sample(name).kind is not Kind.NUMBER


def _names_features(table: RawTable, name: str, is_numeric: bool) -> bool:
    """Whether a leading column names or describes the features. ``is_numeric`` is said of the samples."""
    is_empty = not table.is_nested(name) and not len(table.sample(name).present)
    if table.header and (name.startswith("unnamed") or names.is_id(name) or is_empty):
        return True
    first, *others = table.columns
    if not is_numeric:
        return name == first and table.column(name).distinct == table.n_rows
    if _has_words(table, name):
        return True
    # Genes may be named by numbers, under a heading that is unlike the samples' own.
    unlike_samples = name == first and names.family(name) is None and all(map(names.family, others))
    return table.named and unlike_samples and has_distinct_values(table, name)


def _transpose(file: DataFile, table: RawTable) -> None:
    """Each row becomes a column, named by its first cell. The transposed table is held in memory."""
    samples = _sample_columns(table)
    check_size(file.name, 8 * table.n_rows * len(samples))
    titles = _text_index(table) if samples[0] == table.columns[0] else table.raw(table.columns[0])
    features = [str(j) for j in range(table.n_rows)]
    if titles is not None:
        features = [clean(title or "") for title in as_strings(titles).to_pylist()]
    cells: list[Cells]
    if all(plain_numbers(table.raw(name), table.notation) is not None for name in samples):
        cells = [pa.array(row) for row in np.column_stack([table.numbers(name) for name in samples])]
    else:
        flat = pa.concat_arrays(
            [pa.chunked_array(as_strings(table.raw(name))).combine_chunks() for name in samples]
        )
        cells = [flat.take(np.arange(row, len(flat), table.n_rows)) for row in range(table.n_rows)]
    named = titles is not None
    file.table = RawTable(table.name, features, cells, table.notation, named, named, notes=table.notes)
    file.table.row_names = pa.array(samples) if table.named else None
    file.transposed = True
    file.notes.append(f"samples are in columns ({option('transpose', False)} overrides)")
    if others := sorted(set(table.columns[1:]).difference(samples), key=table.places.__getitem__):
        file.notes.append(f"not samples: {listing(others)}")
