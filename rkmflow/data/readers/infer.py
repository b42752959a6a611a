"""Working out the layout of training files: their ids, groups, labels and views."""

from __future__ import annotations

import itertools

import numpy as np
import pyarrow as pa

from rkmflow.advice import setting
from rkmflow.data.coded import check_categories
from rkmflow.data.readers import identifiers, label_columns, matrices
from rkmflow.data.readers.file_labels import read_labels
from rkmflow.data.readers.label_variables import find_labels, label_places
from rkmflow.data.readers.layout import Layout, ViewLayout
from rkmflow.data.readers.matching import match_by_id
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.selection import pick, select_columns
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.turning import turn_training_tables
from rkmflow.data.readers.variables import contents
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError


def infer_layout(files: list[DataFile], options: Options) -> Layout:
    """Fill in each file's layout, and return the whole."""
    data = with_role(files, "views")
    if absent := [file.name for file in data if file.format == "absent"]:
        raise InputError(f"{absent[0]} is None, but every view needs rows to train on. Leave it out.")
    if options.views is not None and len(data) > 1 and not (options.variables and not with_tables(data)):
        raise InputError(
            f"{option('views')} divides one file into views. With several files, each is one view."
        )
    turn_training_tables(files, options)
    _find_identifiers(files, options)
    _find_labels(files, options)

    labelled = next((file for file in files if file.layout.label is not None), None)
    n_rows = None
    if labelled and (labels := read_labels(labelled)) is not None:
        n_rows = len(labels)
        for file, table in with_tables(data) if labels.ndim == 1 else ():
            label_columns.set_aside_copies(file, table, with_gaps(labels, labelled.rows))
    ids = next((file.ids for file in files if file.ids is not None), None)
    for file, table in with_tables(data):
        _find_views(file, table, options, ids)
    matrices.find_views(files, n_rows, options)

    layout = Layout([file.layout for file in data], options.target)
    layout.missing, layout.default_missing, layout.sheet = (
        options.missing,
        options.default_missing,
        options.sheet,
    )
    for file in data:
        file.layout.stem = file.stem
        if len(data) > 1 == len(file.layout.views):
            file.layout.views[0].name = file.stem
    for number, view in enumerate(layout.views):
        view.number = number
    return layout


def _find_identifiers(files: list[DataFile], options: Options) -> None:
    tables = with_tables([file for file in files if file.role != "groups"])
    if (
        options.id is not None
        and options.id is not False
        and not any(table.find(options.id) for _, table in tables)
    ):
        tables[0][1].require(options.id, "id")
    for file, name in _picked(tables, options.drop, "drop"):
        file.left_out[name] = option("drop")
    categorical = _picked(tables, options.categorical, "categorical")
    if options.groups is not None:
        identifiers.require_groups(files, options.groups)
    for file, table in tables:
        spared = [name for own, name in categorical if own is file]
        table.kinds |= dict.fromkeys(spared, "text")
        identifiers.set_aside(file, table, options, spared)
    match_by_id(files, options)
    if options.groups is None and not with_role(files, "groups"):
        identifiers.find_groups(files)


def _picked(tables: list[tuple[DataFile, RawTable]], keys: object, name: str) -> list[tuple[DataFile, str]]:
    """The columns that an option's names, positions or patterns pick. Each must be in at least one table."""
    found = []
    for key in as_list(keys):
        errors = []
        for file, table in tables:
            try:
                found += [(file, column) for column in pick(file.name, table.columns, [key], name)]
            except InputError as error:
                errors.append(error)
        if len(errors) == len(tables):
            raise errors[0]
    return found


def find_separate_labels(files: list[DataFile], options: Options) -> bool:
    """Find the labels in each file that holds nothing else, and say whether there was one."""
    for file in (separate := with_role(files, "labels")):
        if table := file.table:
            columns = file.features or table.columns
            lone = columns[0] if len(columns) == 1 else None
            # The option may name a column of the files of features, where this one has no names.
            asks = (
                lone is None or (table.named and file.format != "frame") or not isinstance(options.label, str)
            )
            label = label_columns.asked_label(table, options, required=asks) or lone
            label = label or label_columns.named_label(table, columns, options.target)
            several = file.format == "frame" or options.target == "numbers"
            if label is None and several and not any(map(table.holds_text, columns)):
                label = columns
            found = listing(table.columns)
        elif len(file.variables) == 1 or file.format == "libsvm":
            label, found = (
                find_labels(file.name, file.variables, list(file.variables)[-1], options.target),
                "",
            )
        else:
            label, found = (
                find_labels(file.name, file.variables, options.label, options.target),
                contents(file.variables),
            )
        if label is None:
            raise InputError(
                f"Cannot tell where the labels are in {file.name}: it has {found}. Set {option('label')}."
            )
        file.layout.label = label
    return bool(separate)


def _find_labels(files: list[DataFile], options: Options) -> None:
    data = with_role(files, "views")
    separate = find_separate_labels(files, options)
    asked = None if separate else options.label
    for file in data:
        if file.table:
            continue
        if len(data) == 1 and (places := label_places(file.variables, asked)) is not None:
            file.layout.label_position = places
            return
        own = asked if len(data) == 1 or any(str(key) in file.variables for key in as_list(asked)) else None
        if len(file.variables) > 1 or own is not None:
            rest = {name: value for name, value in file.variables.items() if name != file.layout.groups}
            found = find_labels(file.name, rest, own, options.target, guess=not separate)
            file.layout.label = None if separate else found
            file.variables = {
                name: value for name, value in file.variables.items() if not (separate and name == found)
            }

    known = any(file.layout.label for file in files)
    tables = with_tables(data)
    for file, table in tables:
        if asked is not None:
            file.layout.label = label_columns.asked_label(table, options)
        elif separate and options.label is not None:
            file.layout.label = (
                label_columns.asked_label(table, options)
                if isinstance(options.label, str) and options.label not in ("first", "last")
                else None
            )
        else:
            file.layout.label = label_columns.named_label(
                table, file.features, options.target, likely=not known
            )
    if any(file.layout.label for file in files):
        return
    if tables and asked is not None:
        label_columns.asked_label(tables[0][1], options, required=True)
    elif asked is not None:
        find_labels(data[0].name, data[0].variables, asked, options.target)
    elif unturned := [file for file, _ in tables if not file.turned]:
        label_columns.take_by_position(unturned, options.target)


def _find_views(file: DataFile, table: RawTable, options: Options, ids: pa.Array | None) -> None:
    if not (features := file.features):
        raise InputError(f"{file.name} has no feature columns besides its label and identifiers.")
    if options.views is None:
        groups = {file.stem: _in_order_of_samples(file, table, features, ids)}
    else:
        groups = select_columns(file.name, table.columns, features, options.views)
    used = set(itertools.chain(*groups.values()))
    if given_away := used.intersection(as_list(file.layout.label)):
        raise InputError(
            f"{option('views')} includes the label '{min(given_away)}', which would give it away."
        )
    file.left_out = {name: reason for name, reason in file.left_out.items() if name not in used}
    file.left_out |= {name: f"not in {option('views')}" for name in features if name not in used}

    layout = file.layout
    for title, columns in groups.items():
        texts = [name for name in columns if table.holds_text(name)]
        for name in texts:
            check_categories(name, table.column(name).distinct, file.name)
        layout.views.append(
            ViewLayout(title, len(columns), 0, columns, {name: [] for name in texts}, turned=file.turned)
        )
    layout.columns = [name for name in table.columns if name not in layout.padding]
    layout.named, layout.decimal = table.named, table.notation.decimal
    numeric = (name for name in features if name in used and not table.sample(name).is_text)
    doubtful = (
        [] if file.turned else [name for name in numeric if identifiers.has_distinct_values(table, name)]
    )
    if doubtful and table.n_rows >= identifiers.ENOUGH_ROWS:
        file.notes.append(
            f"features, though all different whole numbers: {listing(doubtful)} ({option('drop')} leaves "
            "them out)"
        )


def _in_order_of_samples(
    file: DataFile, table: RawTable, features: list[str], ids: pa.Array | None
) -> list[str]:
    """The features; but if they are the samples themselves, as in a kernel matrix, in the rows' order."""
    if len(features) != table.n_rows:
        return features
    names = table.column(file.layout.id, "text").cells() if file.layout.id else file.row_names
    own = [] if names is None else [table.find(str(name)) for name in names.to_pylist()]
    if set(own) == set(features) and table.named:
        features = [str(name) for name in own]
        file.notes.append(
            "has a column for each sample; if it is a kernel matrix, set "
            f"{setting('model.kernel', 'precomputed')}"
        )
    elif file.rows is None or not _is_symmetric(table, features):
        return features
    if file.rows is None:
        return features
    lacking = np.flatnonzero(file.rows < 0).tolist()
    if lacking and not table.disk:
        file.layout.padding = [f"sample {row + 1 if ids is None else ids[row]}" for row in lacking]
        table.add_zeros(file.layout.padding)
    padding = iter(file.layout.padding)
    ordered = [features[row] if row >= 0 else next(padding, "") for row in file.rows.tolist()]
    return list(dict.fromkeys(filter(None, ordered)))


def _is_symmetric(table: RawTable, features: list[str]) -> bool:
    corner = np.array([table.sample(name).values[:50] for name in features[:50]])
    return corner.shape[0] == corner.shape[1] and np.allclose(corner, corner.T, rtol=1e-3)
