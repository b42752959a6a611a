"""Turning matrices so that their samples are in rows, and cutting a lone matrix into views."""

from __future__ import annotations

from typing import Any

import numpy as np

from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers.arrays import as_view
from rkmflow.data.readers.parts import Part, View
from rkmflow.data.readers.selection import select_columns
from rkmflow.data.readers.sources import as_list
from rkmflow.errors import InputError
from rkmflow.rows import lazy


def turn_for_training(parts: list[Part], n_rows: int | None, transpose: Any) -> None:
    """Samples lie along the side as long as the labels. A square matrix follows the others, if they agree."""
    views = [(part, view) for part in parts for view in part.views]
    shapes = [view.data.shape for _, view in views]
    if n_rows is None:
        heights, widths = (set(sides) for sides in zip(*shapes, strict=True))
        n_rows = widths.pop() if len(heights) > 1 == len(widths) else shapes[0][0]
    clear = {rows != n_rows for rows, columns in shapes if rows != columns}
    for (part, view), asked in zip(views, _asked_turns(transpose, len(views)), strict=True):
        rows, columns = view.data.shape
        where = part.name if view.name == part.stem else f"{view.name} in {part.name}"
        if asked is not None:
            view.turned = asked
        elif n_rows not in (rows, columns):
            raise InputError(
                f"{where} is {rows} x {columns}, but there are {n_rows} samples. Every view needs one row "
                "for each label."
            )
        elif rows != columns:
            view.turned = rows != n_rows
        elif len(clear) == 1:
            view.turned = True in clear
        elif part.matlab and not _is_symmetric(view.data):  # outside MATLAB, samples are rows by convention
            raise InputError(
                f"{where} is square, so its samples could be its rows or its columns. Say which with "
                "data.transpose=false (rows) or data.transpose=true (columns), or a list with one for each "
                "view."
            )
    for part in parts:
        _turn(part)


def turn_as_in_training(part: Part, widths: list[int], turned: list[bool], transpose: Any) -> None:
    """Face each matrix so that it has its training width; a square one is ``turned`` as in training."""
    if len(part.views) != len(widths):
        raise InputError(
            f"The model was trained on {len(widths)} views, but {part.name} gives {len(part.views)}: "
            f"{listing(view.name for view in part.views)}. Name them with data.views."
        )
    asked = _asked_turns(transpose, len(widths))
    for v, (view, width) in enumerate(zip(part.views, widths, strict=True)):
        rows, columns = view.data.shape
        if width not in (rows, columns):
            raise InputError(
                f"{view.name} in {part.name} is {rows} x {columns}, but the model was trained on {width} "
                "columns."
            )
        found = turned[v] if rows == columns else columns != width
        view.turned = found if asked[v] is None else bool(asked[v])
    _turn(part)


def take_label_column(part: Part, place: int) -> None:
    """For a lone matrix that has its labels in one of its columns."""
    view = _only_view(part, "data.label")
    width = view.data.shape[1]
    if not -width <= place < width or width < 2:
        raise InputError(f"data.label names column {place}, but {part.name} has {width}, counted from 0.")
    column = view.data[:, [place]]
    labels = column.toarray() if lazy.is_sparse(column) else np.concatenate(list(lazy.blocks(column)))
    part.labels, part.label_name = labels.ravel(), f"column {place}"
    view.data = _columns(view.data, [j for j in range(width) if j != place % width])


def cut_into_views(part: Part, views: Any) -> None:
    whole = _only_view(part, "data.views")
    columns = [str(j) for j in range(whole.data.shape[1])]
    part.views = [
        View(title, _columns(whole.data, list(map(int, group))), variable=whole.variable, turned=whole.turned)
        for title, group in select_columns(part.name, columns, columns, views).items()
    ]


def _only_view(part: Part, option: str) -> View:
    if len(part.views) > 1:
        raise InputError(
            f"{option} gives column positions, but {part.name} has several matrices: "
            f"{listing(view.name for view in part.views)}. Give names of variables."
        )
    return part.views[0]


def _columns(matrix: Any, places: list[int]) -> Any:
    if places == list(range(places[0], places[-1] + 1)):
        return matrix[:, places[0] : places[-1] + 1]
    return matrix[:, places]


def _turn(part: Part) -> None:
    for view in part.views:
        view.data = as_view(view.data.T if view.turned else view.data)
        if isinstance(view.data, np.ndarray):
            view.data = np.ascontiguousarray(view.data, view.data.dtype.newbyteorder("="))
    if turned := [view.name for view in part.views if view.turned]:
        part.notes.append(f"samples are in columns in {listing(turned)} (data.transpose overrides)")


def _asked_turns(transpose: Any, count: int) -> list[bool | None]:
    turns = as_list(transpose) or [None]
    if len(turns) not in (1, count) or not all(isinstance(turn, bool | None) for turn in turns):
        raise InputError(f"data.transpose must be true, false or a list of {count} such, not {transpose!r}.")
    return turns * (count // len(turns))


def _is_symmetric(matrix: Any) -> bool:
    if lazy.is_sparse(matrix):
        return (matrix != matrix.T).nnz == 0
    return isinstance(matrix, np.ndarray) and np.array_equal(matrix, matrix.T)
