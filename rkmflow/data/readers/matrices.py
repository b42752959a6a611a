"""The layout of files of matrices: which way each lies, and which of its columns make each view."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from rkmflow.data.layout import FileLayout, ViewLayout
from rkmflow.data.readers.formats import libsvm
from rkmflow.data.readers.label_variables import find_labels, label_places
from rkmflow.data.readers.opening import DataFile, with_role
from rkmflow.data.readers.options import Options, as_list
from rkmflow.data.readers.selection import select_places
from rkmflow.data.readers.transposing import asked_transposes
from rkmflow.data.readers.variables import (
    Variables,
    contents,
    is_numeric,
    is_symmetric,
    members,
    shape_of,
)
from rkmflow.data.readers.view_variables import choose_matrices
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError

_IN_ROWS = ("libsvm", "anndata")  # formats whose samples are always rows


def find_views(files: list[DataFile], n_rows: int | None, options: Options) -> None:
    """Give each training file of matrices its views. ``n_rows`` is the number of labels, if known."""
    found = []
    for file in (stores := [file for file in with_role(files, "views") if not file.table]):
        if file.format == "libsvm":
            _trim_libsvm(file, None)
        own_rows = len(file.row_names) if file.row_names is not None else n_rows
        found += [(file, name) for name in _choose(file, options.variables, own_rows)]
        if n_rows is None and file.layout.label_position is None and len(file.variables) > 1:
            file.notes.append(
                f"found no labels among {contents(file.variables)} ({option('label')} names them)"
            )
    if not stores:
        return
    by_file = asked_transposes(files, options)
    asked = [by_file[file] for file, _ in found] if by_file else options.transposes(len(found))
    # Ids, or blank rows, may make the labels more or fewer than a matrix has samples.
    heights = [file.table.n_rows for file in files if file.table and file.matched and file.role == "views"]
    flags = _transposes(found, heights[0] if heights else n_rows, asked)
    for (file, name), transposed in zip(found, flags, strict=True):
        view = ViewLayout(
            name, shape_of(file.variables, name, transposed)[1], variable=name, transposed=transposed
        )
        if len(set(file.column_names.get(name, ()))) == view.width:
            view.columns = file.column_names[name]
        file.layout.views.append(view)
    for file in stores:
        layout = file.layout
        layout.matlab = file.format == "matlab"
        layout.cuts = layout.cuts or (None if options.variables else options.views)
        layout.width = sum(view.width for view in layout.views) - len(as_list(layout.label_position))
        if layout.cuts is not None or layout.label_position is not None:
            layout.views = _cut(file, layout.views, layout.cuts)
        if file.format == "libsvm" and len(layout.views) == 1:
            layout.views[0].name = file.stem
        _note_transposed(file)


def adapt_views(file: DataFile, trained: FileLayout, options: Options) -> None:
    """Give a new file of matrices the views of ``trained``, each oriented to have its training width."""
    layout = file.layout
    position = label_places(file.variables, options.label)
    position = trained.label_position if position is None else position
    width = trained.width or sum(view.width for view in trained.views)
    if file.format == "libsvm":
        _trim_libsvm(file, trained, width)
        position = None
    if len(file.variables) > 1 and position is None:
        as_before = trained.label if set(as_list(trained.label)) <= set(file.variables) else None
        layout.label = find_labels(file.name, file.variables, options.label or as_before, "auto", guess=False)

    chosen, views = _matrices_for(file, trained.views, options)
    asked: list[bool | None] = [None] * len(chosen)
    if len(as_list(options.transpose)) <= len(chosen):
        asked = options.transposes(len(chosen))
    same_convention = trained.matlab == (file.format == "matlab")
    as_trained = [view.transposed and same_convention for view in views]
    is_whole_view = len(views) == 1 and trained.cuts is None and position is None
    if len(chosen) > 1 or is_whole_view:
        layout.views = [_as_view(file, *each) for each in zip(chosen, views, as_trained, asked, strict=True)]
    else:  # one matrix holds all the views, and perhaps the labels
        [name] = chosen
        width_with_labels = width + len(as_list(position))
        if shape_of(file.variables, name, as_trained[0])[1] == width_with_labels:
            layout.label_position = position
            width = width_with_labels
        whole = _as_view(file, name, ViewLayout(name, width), as_trained[0], asked[0])
        pieces = zip(_cut(file, [whole], trained.cuts or [view.width for view in views]), views, strict=True)
        layout.views = [dataclasses.replace(own, name=view.name, number=view.number) for own, view in pieces]
    _note_transposed(file)


def _matrices_for(
    file: DataFile, views: list[ViewLayout], options: Options
) -> tuple[list[str], list[ViewLayout]]:
    """A new file's matrices, and the views that they give. Those named as in training may be only some."""
    available = members(_candidates(file))
    named = [view for view in views if view.variable in available]
    chosen = list(dict.fromkeys(str(view.variable) for view in named))
    has_others = any(is_numeric(value) for name, value in available.items() if name not in chosen)
    if named and (named == views or not has_others):
        return chosen, named
    chosen = _choose(file, options.variables, None)
    if len(chosen) not in (1, len(views)):
        raise InputError(
            f"The model was trained on {len(views)} views, but {file.name} gives {len(chosen)}: "
            f"{listing(chosen)}. Name them with {option('views')}."
        )
    return chosen, views


def _as_view(
    file: DataFile, name: str, trained: ViewLayout, if_square: bool, asked: bool | None
) -> ViewLayout:
    """A matrix as the view ``trained``. ``if_square`` says whether to transpose one whose shape cannot."""
    view = ViewLayout(trained.name, trained.width, trained.number, variable=name)
    if trained.columns and name in file.column_names:
        places = {column: j for j, column in enumerate(file.column_names[name])}
        if absent := [column for column in trained.columns if column not in places]:
            raise InputError(f"{file.name} lacks columns that the model was trained on: {listing(absent)}.")
        view.places = [places[column] for column in trained.columns]
        return view
    rows, columns = shape_of(file.variables, name, False)
    if view.width not in (rows, columns):
        raise InputError(
            f"{name} in {file.name} is {rows} x {columns}, but the model was trained on {view.width} columns."
        )
    found = if_square if rows == columns else columns != view.width
    view.transposed = file.format not in _IN_ROWS and (found if asked is None else asked)
    return view


def _candidates(file: DataFile) -> Variables:
    """The variables that have no other role, and so could be views."""
    taken = [*as_list(file.layout.label), *file.layout.row_values]
    return {name: value for name, value in file.variables.items() if name not in taken}


def _choose(file: DataFile, asked: list[str], n_rows: int | None) -> list[str]:
    """The names of a file's views. A note lists any matrices that are passed over."""
    usual = {"libsvm": [libsvm.FEATURES], "anndata": ["X"]}.get(file.format, [])
    chosen = choose_matrices(file.name, _candidates(file), asked or usual, n_rows)
    spare = [
        name
        for name, value in members(_candidates(file)).items()
        if name not in chosen and is_numeric(value) and n_rows in value.shape
    ]
    if spare and not asked:
        file.notes.append(f"variables not used: {listing(spare)} ({option('views')} overrides)")
    return chosen


def _transposes(
    found: list[tuple[DataFile, str]], n_rows: int | None, asked: Sequence[bool | None]
) -> list[bool]:
    """Which matrices to transpose. Samples lie along the side that is as long as the labels.

    A square matrix follows the others, if they agree.
    """
    shapes = [shape_of(file.variables, name, False) for file, name in found]
    if n_rows is None:
        heights, widths = (set(sides) for sides in zip(*shapes, strict=True))
        n_rows = widths.pop() if len(heights) > 1 == len(widths) else shapes[0][0]
    clear = {rows != n_rows for rows, columns in shapes if rows != columns}
    flags = []
    for (file, name), (rows, columns), flag in zip(found, shapes, asked, strict=True):
        where = file.name if name == file.stem else f"{name} in {file.name}"
        if flag is not None or file.format in _IN_ROWS:
            flags.append(bool(flag))
        elif n_rows not in (rows, columns):
            raise InputError(
                f"{where} is {rows} x {columns}, but there are {n_rows} samples. Every view needs one row "
                "for each label."
            )
        elif rows != columns:
            flags.append(rows != n_rows)
        elif len(clear) == 1:
            flags.append(True in clear)
        elif file.format == "matlab" and not is_symmetric(members(file.variables)[name]):
            raise InputError(
                f"{where} is square, so its samples could be its rows or its columns. Say which with "
                f"{option('transpose', False)} (rows) or {option('transpose', True)} (columns), or a list "
                "with one for each view."
            )
        else:
            flags.append(False)  # outside MATLAB, samples are rows by convention
    return flags


def _cut(file: DataFile, views: list[ViewLayout], cuts: object) -> list[ViewLayout]:
    """Views of a lone matrix's columns, less those that hold its labels."""
    positions = as_list(file.layout.label_position)
    if len(views) > 1:
        raise InputError(
            f"{option('label' if positions else 'views')} gives column positions, but {file.name} has "
            f"several matrices: {listing(view.name for view in views)}. Give names of variables."
        )
    [whole] = views
    if not all(-whole.width <= place < whole.width for place in positions) or whole.width <= len(positions):
        raise InputError(
            f"{option('label')} names column {listing(positions)}, but {file.name} has {whole.width}, "
            "counted from 0."
        )
    places = np.delete(np.arange(whole.width), positions).tolist()
    groups = {whole.name: places} if cuts is None else select_places(file.name, places, cuts)
    return [
        ViewLayout(title, len(group), variable=whole.variable, transposed=whole.transposed, places=group)
        for title, group in groups.items()
    ]


def _trim_libsvm(file: DataFile, trained: FileLayout | None, width: int | None = None) -> None:
    """Keep the features from the first index on. The file shows no width, since it leaves out zeros."""
    matrix = file.variables[libsvm.FEATURES]
    layout = file.layout
    layout.first_index = own_first = libsvm.first_index(matrix)
    if trained is not None:
        layout.kernel = trained.kernel
        layout.first_index = own_first if trained.first_index is None else trained.first_index
        if own_first < layout.first_index and not trained.kernel:
            raise InputError(f"{file.name} numbers its features from 0, but the training file did from 1.")
    elif (columns := libsvm.kernel_columns(matrix)) is not None:
        layout.kernel = True
        layout.first_index = 1
        layout.cuts = [columns]
        file.notes.append("a kernel matrix in LIBSVM's precomputed form")
    matrix = matrix[:, layout.first_index :]
    if width is not None:
        if matrix.shape[1] > width:
            file.notes.append(f"features beyond the {width} seen in training are left out")
        matrix.resize(matrix.shape[0], width)
    file.variables[libsvm.FEATURES] = matrix.toarray() if layout.kernel else matrix


def _note_transposed(file: DataFile) -> None:
    if transposed := dict.fromkeys(view.variable for view in file.layout.views if view.transposed):
        file.notes.append(
            f"samples are in columns in {listing(transposed)} ({option('transpose')} overrides)"
        )
