"""Working out the layout of training files: their ids, groups, labels and views."""

from rkmflow.data.layout import Layout
from rkmflow.data.readers import (
    grouping,
    identifiers,
    kinds,
    label_columns,
    matrices,
    row_values,
    table_views,
)
from rkmflow.data.readers.file_labels import read_labels
from rkmflow.data.readers.follow_up import check_follow_up
from rkmflow.data.readers.label_copies import set_aside_copies
from rkmflow.data.readers.label_variables import find_labels, label_places
from rkmflow.data.readers.matching import match_by_id
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.row_values import ROW_ROLES
from rkmflow.data.readers.selection import pick
from rkmflow.data.readers.table import RawTable, with_gaps
from rkmflow.data.readers.transposing import transpose_training_tables
from rkmflow.data.readers.variables import contents, lookup
from rkmflow.data.targets import NUMERIC_TARGETS
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows.events import as_flags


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
    n_labels = _compare_with_labels(files, options)
    for file, table in with_tables(data):
        table_views.find_views(file, table, options)
    check_follow_up(files, options)
    matrices.find_views(files, n_labels, options)
    time_stated = _is_time_stated(files, options)
    if time_stated is None:
        row_values.find_time(files)

    for file in data:
        file.layout.stem = file.stem
        if len(data) > 1 and len(file.layout.views) == 1:
            file.layout.views[0].name = file.stem
    layout = Layout(
        [file.layout for file in data],
        "classes" if options.target == "auto" and any(map(_declares_classes, files)) else options.target,
        time_stated=time_stated,
        missing=options.missing,
        default_missing=options.default_missing,
        date_order=options.date_order,
        unreadable=options.unreadable,
        sheet=options.sheet,
    )
    for number, view in enumerate(layout.views):
        view.number = number
    return layout


def _declares_classes(file: DataFile) -> bool:
    """Whether a table's label is categorical by its type or by an option, whatever numbers it holds."""
    table, name = file.table, file.layout.label
    return table is not None and isinstance(name, str) and table.declares_categories(name)


def _is_time_stated(files: list[DataFile], options: Options) -> bool | None:
    if options.time is not None:
        return options.time is not False
    return True if with_role(files, "time") else None


def _compare_with_labels(files: list[DataFile], options: Options) -> int | None:
    """Settle what depends on the labels: repeating ids and copies. Returns the number of labels, if any."""
    labelled = next((file for file in files if file.layout.label is not None), None)
    own_labels = (
        read_labels(labelled, False if options.target in NUMERIC_TARGETS else None) if labelled else None
    )
    labels = None if labelled is None or own_labels is None else with_gaps(own_labels, labelled.rows)
    has_groups = options.groups is not None or bool(with_role(files, "groups"))
    grouping.settle_repeating_ids(files, labels, find_groups=not has_groups)
    if labelled is None or own_labels is None:
        return None
    for file, table in with_tables(with_role(files, "views")):
        set_aside_copies(file, table, labels, list(map(str, as_list(labelled.layout.label))))
    return len(own_labels)


def _find_identifiers(files: list[DataFile], options: Options) -> None:
    """Apply the options that pick columns, leave out what is no feature, and pair the files' rows."""
    tables = with_tables([file for file in files if file.role not in ROW_ROLES])
    has_id = any(table.find(options.id) for _, table in tables)
    if not has_id and options.id is not None and options.id is not False:
        tables[0][1].require(options.id, "id")
    for file, name in _picked(tables, options.drop, "drop"):
        file.left_out[name] = option("drop")
    for role in ROW_ROLES:
        row_values.require_column(files, role, getattr(options, role))
    stated = {
        picked: kind for name, keys, kind in options.stated_kinds for picked in _picked(tables, keys, name)
    }
    for file, table in tables:
        own_kinds = {name: kind for (owner, name), kind in stated.items() if owner is file}
        table.kinds |= own_kinds
        by_name = [] if file.transposed else kinds.declare_by_name(table)
        identifiers.set_aside(file, table, options, [*own_kinds, *by_name])
    match_by_id(files, options)
    identifiers.keep_dates(with_role(files, "views"), options)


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
    if options.target in ("labels", "survival"):
        return columns
    if named or not (file.format == "frame" or options.target == "numbers"):
        return named
    worded = [table.column(name).levels for name in columns if table.holds_text(name)]
    return columns if all(as_flags(levels) is not None for levels in worded) else None


def _find_labels(files: list[DataFile], options: Options) -> None:
    """Find the labels: as told or by name, in tables and then among variables; failing that, by position."""
    data = with_role(files, "views")
    tables = with_tables(data)
    stores = [file for file in data if not file.table]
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
        rest = {name: value for name, value in file.variables.items() if name not in file.layout.row_values}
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
