"""Finding the training layout in test rows, or in rows to predict.

The new files may lack labels and whole views, and may be in another format than the training files.
"""

from __future__ import annotations

import dataclasses
import itertools

from rkmflow.advice import either
from rkmflow.data.readers import identifiers, label_columns, matrices
from rkmflow.data.readers.cells import is_number
from rkmflow.data.readers.infer import find_separate_labels
from rkmflow.data.readers.layout import FileLayout, Layout, ViewLayout
from rkmflow.data.readers.matching import match_by_id
from rkmflow.data.readers.opening import DataFile, with_role, with_tables
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.selection import select_places
from rkmflow.data.readers.table import RawTable
from rkmflow.data.readers.turning import turn_new_tables
from rkmflow.data.wording import fold, listing
from rkmflow.errors import InputError


def as_in_training(options: Options, layout: Layout) -> Options:
    """The options with which to open new files."""
    known = {fold(name) for file in layout.files if file.named for name in file.columns or ()}
    return dataclasses.replace(
        options,
        target=layout.target,
        missing=[*options.missing, *layout.missing],
        default_missing=options.default_missing and layout.default_missing,
        known_columns=frozenset(name for name in known if not is_number(name) or len(known) > 8),
        known_decimal="," if any(file.decimal == "," for file in layout.files) else None,
        known_sheets=as_list(layout.sheet),
    )


def adapt_layout(files: list[DataFile], layout: Layout, options: Options) -> None:
    """Give each new file a layout of its own, with the views of ``layout`` that it holds."""
    turn_new_tables(files, layout, options)
    trained = _counterparts(with_role(files, "views"), layout)
    for file, table in with_tables(list(trained)):
        _name_columns(file, table, trained[file])
    groups = options.groups if options.groups is not None else _first(layout, "groups")
    if groups is not None:
        identifiers.name_groups(files, groups)
    labels = as_list(_first(layout, "label"))
    spared = set()
    for file, table in with_tables([file for file in files if file.role != "groups"]):
        own = trained.get(file, FileLayout(id=_first(layout, "id")))
        passed = {*map(table.find, [*_features(own), *labels]), *filter(table.is_nested, table.columns)}
        file.layout.id = table.find(own.id) if options.id is None else None
        if file.layout.id or len(table.columns) > sum(view.width for view in own.views):
            identifiers.set_aside(file, table, options, set(table.columns) if file.layout.id else passed)
        spared |= passed - {None}
    match_by_id(files, options, spared)

    labelled = not find_separate_labels(files, options)
    options = options if labelled else dataclasses.replace(options, label=None)
    for file, own in trained.items():
        if file.table:
            _adapt_table(file, file.table, own, options)
            file.layout.label = file.layout.label if labelled else None
        else:
            matrices.adapt_views(file, own, options, labelled=labelled)
    given = {view.number for file in trained for view in file.layout.views}
    if layout.needs_every_view and (absent := [view for view in layout.views if view.number not in given]):
        lacking = listing(name for view in absent for name in view.columns or [view.variable or view.name])
        raise InputError(
            f"The new data lacks columns that the model was trained on: {lacking}. This model is from a "
            "release that needed every view; train it again to predict without some."
        )


def _first(layout: Layout, role: str) -> str | None:
    return next(filter(None, (getattr(file, role) for file in layout.files)), None)


def _features(trained: FileLayout) -> list[str]:
    """The names of the feature columns, if the training file had any."""
    columns = [view.columns or [] for view in trained.views]
    return list(dict.fromkeys(itertools.chain(*columns))) if all(columns) else []


def _counterparts(files: list[DataFile], layout: Layout) -> dict[DataFile, FileLayout]:
    """For each file, the training file in its place; or one that is made of the views that it stands for."""
    views = layout.views

    def made_of(own: list[ViewLayout]) -> FileLayout:
        same = next((file for file in layout.files if file.views == own), None)
        return same or FileLayout(own, label=_first(layout, "label"), id=_first(layout, "id"))

    by_name = [_named_views(file, layout) for file in files]
    by_columns = [[view for view in views if _has_columns(file, view)] for file in files]
    if len(files) > 1 and len(layout.files) == 1 and all(own == views for own in by_columns):
        raise InputError(
            f"{listing((file.name for file in files), 3)} each hold all the model's columns, but several "
            "files are read as views of the same rows. Give one file at a time, or join them into one."
        )
    column_sets = [frozenset(_features(file)) for file in layout.files]
    alike = any(column_sets) and len(set(column_sets)) < len(column_sets)  # so names cannot tell files apart
    if any(file.keyed for file in files) and _each_its_own(by_name):
        shares = by_name
    elif any(file.keyed for file in files) and not alike and _each_its_own(by_columns):
        shares = by_columns
    elif any(file.keyed for file in files) and any(by_name):
        raise InputError(
            f"The views are named {listing(file.stem for file in files)}, but the model's are "
            f"{listing(view.name for view in views)}."
        )
    elif len(files) == len(layout.files):
        shares = [file.views for file in layout.files]
    elif len(files) == len(views):
        shares = [[view] for view in views]
    elif len(files) > 1 and not alike and _each_its_own(by_columns):
        shares = by_columns
    elif (alike or not any(by_columns)) and _each_its_own(by_name):
        shares = by_name
    elif len(files) == 1 and not alike:
        shares = [views]
    else:
        raise InputError(
            f"The model was trained on {len(views)} views ({listing(view.name for view in views)}), but "
            f"{len(files)} were given. Put {either('null', 'None')} in the list for each that is missing."
        )
    return {file: made_of(own) for file, own in zip(files, shares, strict=True) if file.format != "absent"}


def _named_views(file: DataFile, layout: Layout) -> list[ViewLayout]:
    """The views that a dict's key names, or a file's name such as lab_new.csv where training had lab.csv."""
    if file.keyed:
        return [view for view in layout.views if view.name == file.stem]
    words = f"_{fold(file.stem).replace('-', '_')}_"
    found = [own for own in layout.files if f"_{fold(own.stem).replace('-', '_')}_" in words]
    return found[0].views if len(found) == 1 else []


def _has_columns(file: DataFile, view: ViewLayout) -> bool:
    return bool(file.table and file.table.named and view.columns and all(map(file.table.find, view.columns)))


def _each_its_own(shares: list[list[ViewLayout]]) -> bool:
    numbers = [view.number for own in shares for view in own]
    return all(shares) and len(set(numbers)) == len(numbers)


def _name_columns(file: DataFile, table: RawTable, trained: FileLayout) -> None:
    """Where either file has no names, columns go by position: with the label, or without it."""
    if trained.columns and not (table.named and trained.named):
        labels, features = (
            as_list(trained.label),
            [name for name in _features(trained) if name not in trained.padding],
        )
        numbered = {name for name in table.columns if name.isdigit()}.difference(labels)
        if not (table.header and numbered == set(features)):  # or both files number their features alike
            unlabelled = [name for name in trained.columns if name not in labels]
            in_order = list(filter(set(features).__contains__, trained.columns))
            ways = {"": trained.columns, ", without the label": unlabelled, ", features only": in_order}
            if (
                how := next((how for how, names in ways.items() if len(names) == len(table.columns)), None)
            ) is None:
                raise InputError(
                    f"{file.name} has {len(table.columns)} columns, but the training file had "
                    f"{len(trained.columns)}{' with its label' * bool(labels)}. Without names, columns are "
                    "matched by position."
                )
            table.rename(ways[how])
            file.notes.append(f"columns matched to the training file by position{how}")
    if trained.padding:
        table.add_zeros(trained.padding)


def _adapt_table(file: DataFile, table: RawTable, trained: FileLayout, options: Options) -> None:
    layout = file.layout
    if features := _features(trained):
        layout.views = [view for view in trained.views if all(map(table.find, view.columns or ()))]
        used = {name for view in layout.views for name in view.columns or ()}
        # A view may be left out, but only as a whole.
        if not layout.views or any(table.find(name) for name in features if name not in used):
            raise InputError(
                f"{file.name} lacks columns that the model was trained on: "
                f"{listing(name for name in features if table.find(name) is None)}. It has "
                f"{listing(table.columns, 20)}."
            )
        used = set(map(table.find, used))
        if options.label is None and trained.label is None:
            rest = [name for name in table.columns if name not in used]
            label = label_columns.named_label(table, rest, "none") if rest else None
        else:
            keys = as_list(trained.label if options.label is None else options.label)
            label = (
                label_columns.asked_label(table, dataclasses.replace(options, label=keys))
                if all(map(table.find, keys))
                else None
            )
        layout.label = None if used.intersection(as_list(label)) else label
    else:
        _adapt_by_width(file, table, trained, options)
        used = {name for view in layout.views for name in view.columns or ()}
    known = {*used, *as_list(layout.label)}
    file.left_out = {name: "not used in training" for name in table.columns if name not in known}


def _adapt_by_width(file: DataFile, table: RawTable, trained: FileLayout, options: Options) -> None:
    """For a model that was trained on arrays, and so knows only widths."""
    widths = [view.width for view in trained.views]
    width = trained.width or sum(widths)
    columns = table.columns if len(table.columns) <= width else file.features
    if len(columns) > width:
        options = dataclasses.replace(
            options, label=trained.label_position if options.label is None else options.label
        )
        label = label_columns.asked_label(table, options) or label_columns.named_label(
            table, columns, options.target
        )
        if label is None and len(columns) == width + 1:
            label = label_columns.placed_label(table, columns, options.target)
        file.layout.label, columns = label, [name for name in columns if name not in as_list(label)]
    if len(columns) != width:
        raise InputError(
            f"{file.name} has {len(columns)} feature columns, but the model was trained on {width}."
        )
    groups = select_places(file.name, list(range(width)), trained.cuts or widths).values()
    file.layout.views = [
        ViewLayout(view.name, view.width, view.number, [columns[j] for j in places])
        for view, places in zip(trained.views, groups, strict=True)
    ]
