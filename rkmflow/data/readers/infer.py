"""Working out the layout of training files: their ids, groups, labels and views."""

import itertools

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.readers import grouping, identifiers, label_columns, matrices, names
from rkmflow.data.readers.file_labels import read_labels
from rkmflow.data.readers.label_copies import set_aside_copies
from rkmflow.data.readers.label_variables import find_labels, label_places
from rkmflow.data.readers.layout import Layout, ViewLayout
from rkmflow.data.readers.matching import match_by_id
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.selection import pick, select_columns
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.transposing import transpose_training_tables
from rkmflow.data.readers.variables import contents, is_symmetric, lookup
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
    transpose_training_tables(files, options)
    _find_identifiers(files, options)
    _find_labels(files, options)

    n_rows = labels = None
    labelled = next((file for file in files if file.layout.label is not None), None)
    if labelled and (own_labels := read_labels(labelled)) is not None:
        n_rows = len(own_labels)
        labels = with_gaps(own_labels, labelled.rows)
    has_groups = options.groups is not None or bool(with_role(files, "groups"))
    grouping.settle_repeating_ids(files, labels, find_groups=not has_groups)
    if labelled:
        for file, table in with_tables(data):
            set_aside_copies(file, table, labels, str(labelled.layout.label))
    for file, table in with_tables(data):
        _find_views(file, table, options)
    matrices.find_views(files, n_rows, options)

    layout = Layout([file.layout for file in data], options.target, sheet=options.sheet)
    layout.missing, layout.default_missing = options.missing, options.default_missing
    for file in data:
        file.layout.stem = file.stem
        if len(data) > 1 == len(file.layout.views):
            file.layout.views[0].name = file.stem
    for number, view in enumerate(layout.views):
        view.number = number
    return layout


def _find_identifiers(files: list[DataFile], options: Options) -> None:
    tables = with_tables([file for file in files if file.role != "groups"])
    has_id = any(table.find(options.id) for _, table in tables)
    if not has_id and options.id is not None and options.id is not False:
        tables[0][1].require(options.id, "id")
    for file, name in _picked(tables, options.drop, "drop"):
        file.left_out[name] = option("drop")
    categorical = _picked(tables, options.categorical, "categorical")
    if options.groups is not None:
        grouping.require_groups(files, options.groups)
    for file, table in tables:
        spared = [name for own, name in categorical if own is file]
        places = [name for name in table.columns if names.is_place(name) and not names.is_id(name)]
        numbered = [name for name in places if not table.sample(name).is_fractional]
        table.kinds |= dict.fromkeys(spared + numbered, "text")
        identifiers.set_aside(file, table, options, spared)
    match_by_id(files, options)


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
        if file.table:
            file.layout.label = _label_in_own_table(file, file.table, options)
        else:
            alone = len(file.variables) == 1 or file.format == "libsvm"
            asked = list(file.variables)[-1] if alone else options.label
            file.layout.label = find_labels(file.name, file.variables, asked, options.target)
        if file.layout.label is None:
            found = listing(file.table.columns) if file.table else contents(file.variables)
            raise InputError(
                f"Cannot tell where the labels are in {file.name}: it has {found}. Set {option('label')}."
            )
    return bool(separate)


def _label_in_own_table(file: DataFile, table: RawTable, options: Options) -> str | list[str] | None:
    columns = file.features or table.columns
    # A lone column is the labels, whatever the option calls them, unless the file's header says otherwise.
    must_match = len(columns) > 1 or (table.named and file.format != "frame")
    if asked := label_columns.asked_label(table, options, required=must_match):
        return asked
    if len(columns) == 1:
        return columns[0]
    named = label_columns.named_label(table, columns, options.target)
    may_be_several = file.format == "frame" or options.target == "numbers"
    return named or (columns if may_be_several and not any(map(table.holds_text, columns)) else None)


def _find_labels(files: list[DataFile], options: Options) -> None:
    """As told or as named, in tables and then among variables; only failing that, by a guess."""
    data = with_role(files, "views")
    tables, stores = with_tables(data), [file for file in data if not file.table]
    separate = find_separate_labels(files, options)
    asked = None if separate else options.label
    if stores and len(data) == 1 and (places := label_places(stores[0].variables, asked)) is not None:
        if stores[0].format == "libsvm":
            raise InputError(
                f"{option('label')} cannot apply to {stores[0].name}: its lines start with their label."
            )
        stores[0].layout.label_position = places
        return

    def found() -> bool:
        return any(file.layout.label for file in files)

    def in_variables(file: DataFile, key: object, guess: bool) -> str | list[str] | None:
        rest = {name: value for name, value in file.variables.items() if name != file.layout.groups}
        return find_labels(file.name, rest, key, options.target, guess=guess)

    for file in stores:
        has_asked = any(lookup(file.variables, str(key)) for key in as_list(asked))
        if has_asked or (asked is None and len(file.variables) > 1):
            name = in_variables(file, asked, guess=False)
            if separate:
                file.variables = {key: value for key, value in file.variables.items() if key != name}
            else:
                file.layout.label = name
    known = found()
    for file, table in tables:
        # Beside a file of labels, a position counts that file's columns and says nothing of these.
        if asked is not None or (separate and label_places({}, options.label) is None and options.label):
            file.layout.label = label_columns.asked_label(table, options)
        else:
            file.layout.label = label_columns.named_label(
                table, file.features, options.target, likely=not known
            )

    if asked is not None and not found():  # either call refuses it, and lists what the file has
        if tables:
            label_columns.asked_label(tables[0][1], options, required=True)
        in_variables(stores[0], asked, guess=False)
    for file in stores:
        if not found() and len(file.variables) > 1:
            file.layout.label = in_variables(file, None, guess=True)
    if not found() and (upright := [file for file, _ in tables if not file.transposed]):
        label_columns.take_by_position(upright, options.target)


def _find_views(file: DataFile, table: RawTable, options: Options) -> None:
    if not (features := file.features):
        reasons = listing(f"{name} ({reason})" for name, reason in file.left_out.items())
        raise InputError(
            f"{file.name} has no feature columns besides its label. Left out: {reasons or 'none'}."
        )
    if options.views is None:
        groups = {file.stem: _in_order_of_samples(file, table, features)}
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
        layout.views.append(
            ViewLayout(
                title, len(columns), 0, columns, {name: [] for name in texts}, transposed=file.transposed
            )
        )
    layout.columns = [name for name in table.columns if name not in layout.padding]
    layout.named, layout.decimal = table.named, table.notation.decimal
    if file.transposed or table.n_rows < identifiers.ENOUGH_ROWS:
        return
    numeric = (name for name in features if name in used and not table.sample(name).is_text)
    if doubtful := [name for name in numeric if identifiers.has_distinct_values(table, name)]:
        file.notes.append(
            f"features, though all different whole numbers: {listing(doubtful)} ({option('drop')} leaves "
            "them out)"
        )


def _in_order_of_samples(file: DataFile, table: RawTable, features: list[str]) -> list[str]:
    """The features; but if they are the samples themselves, as in a kernel matrix, in the rows' order."""
    if len(features) != table.n_rows:
        return features
    ids = table.column(file.layout.id, "text").cells() if file.layout.id else file.row_names
    by_id = [] if ids is None else [str(table.find(str(name))) for name in ids.to_pylist()]
    if named_for_rows := table.named and set(by_id) == set(features):
        features, remedy = by_id, setting("model.kernel", "precomputed")
        file.notes.append(f"has a column for each sample; if it is a kernel matrix, set {remedy}")
    if file.rows is None:
        return features
    if not (
        named_for_rows or is_symmetric(np.array([table.sample(name).values[:50] for name in features[:50]]))
    ):
        return features
    ordered = [
        features[row] if row >= 0 else f"absent sample {i}" for i, row in enumerate(file.rows.tolist())
    ]
    if not table.disk:
        file.layout.padding = [name for name in ordered if name not in table.places]
        table.add_zeros(file.layout.padding)
    return [name for name in dict.fromkeys(ordered) if name in table.places]
