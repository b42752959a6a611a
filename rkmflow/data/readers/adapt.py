"""Finding the training layout in test rows, or in rows to predict.

The new files may lack labels and whole views, and may be in another format than the training files.
"""

import dataclasses
from collections.abc import Iterable

from rkmflow.data.layout import FileLayout, Layout, ViewLayout
from rkmflow.data.readers import identifiers, label_columns, matrices
from rkmflow.data.readers.amounts import is_number
from rkmflow.data.readers.counterparts import counterparts
from rkmflow.data.readers.infer import find_separate_labels
from rkmflow.data.readers.kinds import kind_of
from rkmflow.data.readers.matching import match_by_id
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list, one_or_list
from rkmflow.data.readers.row_values import ROW_ROLES, name_column
from rkmflow.data.readers.selection import select_places
from rkmflow.data.readers.table import RawTable
from rkmflow.data.readers.transposing import transpose_new_tables
from rkmflow.data.wording import fold, listing
from rkmflow.errors import InputError
from rkmflow.rows.schema import Column, Kind, Schema


def as_in_training(options: Options, layout: Layout) -> Options:
    """The options with which to open new files."""
    known = {fold(name) for file in layout.files if file.named for name in file.columns or ()}
    lists = [view.columns or [] for view in layout.views if view.of_lists]
    lists += [file.word_lists for file in layout.files]
    return dataclasses.replace(
        options,
        target=layout.target,
        missing=[*options.missing, *layout.missing],
        default_missing=options.default_missing and layout.default_missing,
        known_columns=frozenset(name for name in known if not is_number(name) or len(known) > 8),
        known_decimal="," if any(file.decimal == "," for file in layout.files) else None,
        known_sheets=as_list(layout.sheet),
        known_lists=frozenset().union(*lists),
        date_order=options.date_order or layout.date_order,
    )


def adapt_layout(files: list[DataFile], layout: Layout, options: Options) -> None:
    """Give each new file a layout of its own, with the views of ``layout`` that it holds."""
    transpose_new_tables(files, layout, options)
    trained = counterparts(with_role(files, "views"), layout)
    for file, table in with_tables(list(trained)):
        _name_columns(file, table, trained[file])
        if trained[file].padding:
            table.add_zeros(trained[file].padding)
    for role in ROW_ROLES:
        asked = getattr(options, role)
        name_column(files, role, layout.first(role) if asked is None else asked)
    for file, table in with_tables(list(trained)):
        _declare_dates(table, trained[file])
    labels = as_list(layout.first("label"))
    spared: set[str] = set()
    for file, table in with_tables([file for file in files if file.role not in ROW_ROLES]):
        own = trained.get(file, FileLayout(id=layout.first("id")))
        known = _found(table, [*own.features, *labels])
        spared |= known
        file.layout.id = table.find(own.id) if options.id is None else None
        if file.layout.id:
            identifiers.set_aside(file, table, options, table.columns)
        elif len(table.columns) > (len(own.features) or sum(view.width for view in own.views)):
            identifiers.set_aside(file, table, options, known)
    match_by_id(files, options, spared)

    if separate := find_separate_labels(files, options):
        options = dataclasses.replace(options, label=None)
    for file, own in trained.items():
        if file.table:
            _adapt_table(file, file.table, own, options)
        else:
            matrices.adapt_views(file, own, options)
        if separate:
            file.layout.label = file.layout.label_position = None
    given = {view.number for file in trained for view in file.layout.views}
    if layout.needs_every_view and (absent := [view for view in layout.views if view.number not in given]):
        lacking = listing(name for view in absent for name in view.columns or [view.variable or view.name])
        raise InputError(
            f"The new data lacks columns that the model was trained on: {lacking}. This model is from a "
            "release that needed every view; train it again to predict without some."
        )


def _declare_dates(table: RawTable, trained: FileLayout) -> None:
    """A column that held dates does so still, even if it now has them as numbers."""
    for view in trained.views:
        dates = [name for name, kind, *_ in view.schema or () if kind is Kind.DATE]
        table.kinds |= dict.fromkeys(_found(table, dates), Kind.DATE)


def _found(table: RawTable, names: Iterable[str]) -> set[str]:
    """The table's own spelling of those of these columns that it has."""
    return {own for name in names if (own := table.find(name))}


def _name_columns(file: DataFile, table: RawTable, trained: FileLayout) -> None:
    """Name a table's columns by position, where it or the training file has no names."""
    if not trained.columns or (table.named and trained.named):
        return
    labels = as_list(trained.label)
    features = set(trained.features).difference(trained.padding)
    if table.header and {name for name in table.columns if name.isdigit()}.difference(labels) == features:
        return  # both files number their features alike, whatever stands before and after
    ways = {
        "": trained.columns,
        ", without the label": [name for name in trained.columns if name not in labels],
        ", features only": [name for name in trained.columns if name in features],
    }
    for how, names in ways.items():
        if len(names) == len(table.columns):
            table.rename(names)
            file.notes.append(f"columns matched to the training file by position{how}")
            return
    raise InputError(
        f"{file.name} has {len(table.columns)} columns, but the training file had {len(trained.columns)}"
        f"{' with its label' * bool(labels)}. Without names, columns are matched by position."
    )


def _adapt_table(file: DataFile, table: RawTable, trained: FileLayout, options: Options) -> None:
    if trained.features:
        _adapt_by_name(file, table, trained, options)
    else:
        _adapt_by_width(file, table, trained, options)
    used = _found(table, [*file.layout.features, *as_list(file.layout.label)])
    file.left_out = {name: "not used in training" for name in table.columns if name not in used}


def _adapt_by_name(file: DataFile, table: RawTable, trained: FileLayout, options: Options) -> None:
    """Find the training views and the label among a table's columns."""
    layout = file.layout
    layout.views = [view for view in trained.views if all(map(table.find, view.columns or ()))]
    used = _found(table, layout.features)
    if not layout.views or _found(table, trained.features) != used:  # a view may be left out, but only whole
        raise InputError(
            f"{file.name} lacks columns that the model was trained on: "
            f"{listing(name for name in trained.features if table.find(name) is None)}. It has "
            f"{listing(table.columns, 20)}."
        )
    rest = [name for name in table.columns if name not in used]
    if keys := as_list(trained.label if options.label is None else options.label):
        found = [name for key in keys if (name := table.find(key)) and name not in used]
        if len(found) == len(keys):
            layout.label = one_or_list(found)
    elif rest:
        layout.label = label_columns.named_label(table, rest, "none")


def _adapt_by_width(file: DataFile, table: RawTable, trained: FileLayout, options: Options) -> None:
    """Divide a table into the views of a model that was trained on arrays, and so knows only widths."""
    widths = [view.width for view in trained.views]
    width = trained.width or sum(widths)
    columns = table.columns if len(table.columns) <= width else file.features
    if len(columns) > width:
        columns = [name for name in columns if kind_of(table, name) in (Kind.NUMBER, Kind.CATEGORY)]
    if len(columns) > width:
        if options.label is None:
            options = dataclasses.replace(options, label=trained.label_position)
        label = label_columns.asked_label(table, options)
        label = label or label_columns.named_label(table, columns, options.target)
        if label is None and len(columns) == width + 1:
            label = label_columns.placed_label(table, columns, options.target)
        file.layout.label = label
        columns = [name for name in columns if name not in as_list(label)]
    if len(columns) != width:
        raise InputError(
            f"{file.name} has {len(columns)} feature columns, but the model was trained on {width}."
        )
    groups = select_places(file.name, list(range(width)), trained.cuts or widths).values()
    for view, places in zip(trained.views, groups, strict=True):
        names = [columns[j] for j in places]
        schema = Schema(tuple(map(Column, names)))
        file.layout.views.append(ViewLayout(view.name, view.width, view.number, names, schema))
