"""From files of matrices to views that all have their samples in rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from rkmflow.data import lazy
from rkmflow.data.encoding import listing
from rkmflow.data.readers import variables
from rkmflow.data.readers.arrays import as_view
from rkmflow.data.readers.parts import Part, View
from rkmflow.data.readers.selection import select_columns
from rkmflow.data.readers.sources import as_list
from rkmflow.errors import InputError


def choose_matrices(part: Part, asked: list[Any] | None, n_rows: int | None) -> None:
    """Take the matrices that ``asked`` names, or those that look like views, the way round they are stored."""
    rest = {name: value for name, value in part.content.items() if name != part.label_name}
    if asked:
        chosen = variables.select_views(part.name, rest, asked)
    else:
        chosen = variables.find_views(part.name, rest, n_rows)
        if spare := variables.unused(rest, list(chosen), n_rows):
            part.notes.append(f"variables not used: {listing(spare)} (data.views overrides)")
    part.views = [
        View(name, matrix[:, None] if matrix.ndim == 1 else matrix, variable=name)
        for name, matrix in chosen.items()
    ]


def turn_for_training(parts: list[Part], n_rows: int | None, transpose: Any) -> None:
    views = [(part, view) for part in parts for view in part.views]
    turns = _asked_turns(transpose, len(views))
    if turns is None:
        shapes = {
            f"{view.name} in {part.name}{' ' * v}": view.data.shape for v, (part, view) in enumerate(views)
        }
        turns = variables.needs_turning(shapes, n_rows)
    for (part, view), turn in zip(views, turns, strict=True):
        # Python's convention is a sample in each row. MATLAB files go either way.
        if turn is None and part.matlab and not _is_symmetric(view.data):
            raise InputError(
                f"{view.name} in {part.name} is square, so its samples could be its rows or its columns. Say "
                "which with data.transpose=false (rows) or data.transpose=true (columns), or a list with one "
                "for each view."
            )
        view.turned = bool(turn)
    _turn(parts)


def turn_as_in_training(part: Part, widths: list[int], turned: list[bool], transpose: Any) -> None:
    """Face each matrix so that it has its training width, and cut one wide matrix into its views."""
    whole = len(part.views) == 1 < len(widths)
    if not whole and len(part.views) != len(widths):
        raise InputError(
            f"{part.name} gives {len(part.views)} views ({listing(view.name for view in part.views)}), but the "
            f"model was trained on {len(widths)}. Name them with data.views."
        )
    asked = _asked_turns(transpose, len(part.views))
    for v, (view, width) in enumerate(zip(part.views, [sum(widths)] if whole else widths, strict=True)):
        rows, columns = view.data.shape
        if width not in (rows, columns):
            raise InputError(
                f"{view.name} in {part.name} is {rows} x {columns}, but the model was trained on {width} columns."
            )
        view.turned = bool(asked[v]) if asked else turned[v] if rows == columns else columns != width
    _turn([part])
    if whole:
        cut_into_views(part, widths)


def take_label_column(part: Part, place: int) -> None:
    """For a lone matrix that has its labels in one of its columns."""
    view = part.views[0]
    width = view.data.shape[1]
    if not -width <= place < width:
        raise InputError(f"data.label names column {place}, but {part.name} has {width}, counted from 0.")
    column = view.data[:, [place]]
    part.labels = column.toarray() if lazy.is_sparse(column) else np.concatenate(list(lazy.blocks(column)))
    part.labels, part.label_name = part.labels.ravel(), f"column {place}"
    view.data = _columns(view.data, [j for j in range(width) if j != place % width])


def cut_into_views(part: Part, views: Any) -> None:
    [whole] = part.views
    part.whole_width = int(whole.data.shape[1])
    columns = [str(j) for j in range(whole.data.shape[1])]
    groups = select_columns(part.name, columns, columns, views)
    part.views = [
        View(title, _columns(whole.data, list(map(int, group))), variable=whole.variable, turned=whole.turned)
        for title, group in groups.items()
    ]


def _columns(matrix: Any, places: list[int]) -> Any:
    if places == list(range(places[0], places[-1] + 1)):
        return matrix[:, places[0] : places[-1] + 1]
    return matrix[:, places]


def _turn(parts: list[Part]) -> None:
    for part in parts:
        for view in part.views:
            view.data = as_view(view.data.T if view.turned else view.data)
            if isinstance(view.data, np.ndarray):
                view.data = np.ascontiguousarray(view.data, view.data.dtype.newbyteorder("="))
        if turned := [view.name for view in part.views if view.turned]:
            part.notes.append(f"samples are in columns in {listing(turned)} (data.transpose overrides)")


def _asked_turns(transpose: Any, count: int) -> list[bool | None] | None:
    turns = as_list(transpose)
    if turns and (len(turns) not in (1, count) or not all(isinstance(turn, bool) for turn in turns)):
        raise InputError(
            f"data.transpose must be true, false or a list of {count} of them, not {transpose!r}."
        )
    return turns * (count // len(turns)) if turns else None


def _is_symmetric(matrix: Any) -> bool:
    if lazy.is_sparse(matrix):
        return (matrix != matrix.T).nnz == 0
    return isinstance(matrix, np.ndarray) and np.array_equal(matrix, matrix.T)
