"""Tables that have their samples in columns, as tables of genes and species often do."""

import numpy as np
import pyarrow as pa

from rkmflow.data.readers import names
from rkmflow.data.readers.cells import Cells, as_strings, clean
from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.identifiers import has_distinct_values
from rkmflow.data.readers.label_variables import label_values
from rkmflow.data.readers.layout import Layout
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError

_MOST_SAMPLES = 10**6  # that a header could name
_SEARCHED = 20  # columns in which a table's ids are looked for


def asked_turns(files: list[DataFile], options: Options) -> dict[DataFile, bool | None]:
    """The option ``transpose`` for each file of features. Empty if all hold matrices, which it counts."""
    data = with_role(files, "views")
    turns = dict(zip(data, options.turns(len(data)), strict=True)) if with_tables(data) else {}
    for file in data:
        if file.format in ("arff", "libsvm") and turns.get(file, True in as_list(options.transpose)):
            raise InputError(
                f"{option('transpose')} cannot apply to {file.name}: in its format a line is a sample."
            )
    return turns


def turn_training_tables(files: list[DataFile], options: Options) -> None:
    """Turn the tables whose header has the labels' ids, or whose columns are as many as the labels."""
    turns = asked_turns(files, options)
    tables = [(file, table) for file, table in with_tables(list(turns)) if file.format != "arff"]
    for file, table in tables:
        if turns[file]:
            _turn(file, table)
    if len(files) < 2:
        return
    labelled = with_role(files, "labels") or [file for file in files if _has_label(file, options)]
    ids = set().union(*map(_ids, labelled))
    count = next(filter(None, map(_label_count, with_role(files, "labels"))), None)
    for file, table in tables:
        if turns[file] is None and file not in labelled:
            header = {names.letters(name) for name in table.columns} if table.named else set()
            if len(header & ids) >= max(2, min(len(header), count or len(ids)) / 2):
                in_columns = len(_ids(file) & ids) < len(header & ids) / 2  # a kernel has them on both sides
            else:
                fits = count not in (None, table.n_rows) and len(_sample_columns(table)) == count
                in_columns = fits and len(_ids(file) & ids) < min(table.n_rows, count or 0) / 2
            if in_columns:
                _turn(file, table)


def turn_new_tables(files: list[DataFile], layout: Layout, options: Options) -> None:
    """Turn the tables that have the training features in rows, whichever way the training files had them."""
    turns = asked_turns(files, options)
    features = {names.letters(name) for file in layout.files if file.named for name in file.features}
    narrowest = min(view.width for view in layout.views)
    turned_before = {view.width for view in layout.views if view.turned and view.variable is None}
    for file, table in with_tables(list(turns)):
        if turns[file] is not None:
            in_columns = turns[file]
        elif features and table.named:
            in_header = sum(names.letters(name) in features for name in table.columns)
            in_columns = in_header < narrowest / 2 and len(_ids(file) & features) >= narrowest / 2
        else:
            in_columns = table.n_rows in turned_before
        if in_columns:
            _turn(file, table)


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
                found.append(table.column(name, "text").texts)
    return {names.letters(str(value)) for cells in found if cells is not None for value in cells.to_pylist()}


def _sample_columns(table: RawTable) -> list[str]:
    """The columns less those that name or describe the features, which stand at either end."""
    columns = table.columns

    def has_words(name: str) -> bool:
        return (sample := table.sample(name)).is_text and sample.stray is None

    of_numbers = not has_words(columns[len(columns) // 2])

    def describes(name: str) -> bool:
        if table.header and (
            name.startswith("unnamed") or names.is_id(name) or not len(table.sample(name).present)
        ):
            return True
        if name != columns[0]:
            return of_numbers and has_words(name)
        if not of_numbers:
            return table.column(name).distinct == table.n_rows
        # Genes may be named by numbers, under a heading that is unlike the samples' own.
        unlike = names.family(name) is None and all(map(names.family, columns[1:]))
        return has_words(name) or (table.named and unlike and has_distinct_values(table, name))

    start = next((j for j, name in enumerate(columns) if not describes(name)), 0)
    stop = next((j for j in range(len(columns), start, -1) if not has_words(columns[j - 1])), len(columns))
    return columns[start : stop if of_numbers else None]


def _turn(file: DataFile, table: RawTable) -> None:
    """Each row becomes a column, named by its first cell. The turned table is held in memory."""
    samples = _sample_columns(table)
    check_size(file.name, 8 * table.n_rows * len(samples))
    titles = _text_index(table) if samples[0] == table.columns[0] else table.raw(table.columns[0])
    features = [str(j) for j in range(table.n_rows)]
    if titles is not None:
        features = [clean(title or "") for title in as_strings(titles).to_pylist()]
    cells: list[Cells]
    if not any(table.column(name).is_text for name in samples):
        cells = [pa.array(row) for row in np.column_stack([table.numbers(name) for name in samples])]
    else:
        flat = pa.concat_arrays(
            [pa.chunked_array(as_strings(table.raw(name))).combine_chunks() for name in samples]
        )
        cells = [flat.take(np.arange(row, len(flat), table.n_rows)) for row in range(table.n_rows)]
    named = titles is not None
    file.table = RawTable(table.name, features, cells, table.notation, named, named, notes=table.notes)
    file.table.row_names = pa.array(samples) if table.named else None
    file.turned = True
    file.notes.append(f"samples are in columns ({option('transpose', False)} overrides)")
    if others := sorted(set(table.columns[1:]).difference(samples), key=table.places.__getitem__):
        file.notes.append(f"not samples: {listing(others)}")
