"""The forms in which a Preprocessor takes views, and matching them to those that it was fitted on."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rkmflow.advice import counted
from rkmflow.data.coded import WORDED, CodedTable, code, coded, has_columns, kinds_of, level_places
from rkmflow.data.dataset import Dataset
from rkmflow.data.forms import check_view
from rkmflow.data.preprocessing.steps import Step
from rkmflow.data.wording import check_distinct, listing, match_categories
from rkmflow.errors import InputError
from rkmflow.estimator.inputs.frames import as_pandas, has_index, matched_rows
from rkmflow.rows import lazy
from rkmflow.rows.blocks import dense
from rkmflow.rows.checks import check_row_counts
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.schema import Column, Kind, Schema

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def _coded_partition(frame: pd.DataFrame, whole: Schema) -> np.ndarray:
    """A partition's cells, with its levels numbered as in the ``whole`` frame."""
    table = coded(frame, "the Dask frame", whole)
    for j, own in table.levels.items():
        places = np.searchsorted(np.array(whole.columns[j].levels, object), np.array(own, object))
        table.cells[:, j] = np.append(places, np.nan)[level_places(table.cells[:, j])]
    return table.cells


def _lazy_table(frame: dd.DataFrame) -> CodedTable:
    """A Dask frame as a table. Only its partitions' lengths and distinct texts are fetched."""
    import dask

    columns = list(map(Column, map(str, frame.columns), kinds_of(frame._meta)))
    worded = [j for j, column in enumerate(columns) if column.kind in WORDED]
    lengths, *distinct = dask.compute(frame.map_partitions(len), *(frame.iloc[:, j].unique() for j in worded))
    for j, values in zip(worded, distinct, strict=True):
        columns[j] = columns[j]._replace(levels=code(values)[1])
    schema = Schema(tuple(columns))
    parts = frame.to_delayed()
    coding = lazy.Bound(_coded_partition, schema)
    tasks = [(coding.apply, part.key) for part in parts]
    cells = lazy.from_tasks("table", tasks, list(lengths), schema.width, np.empty((0, 0)), parts[:1])
    return CodedTable(cells, schema)


def _listed(data: Any) -> tuple[list[Any], list[str] | None]:
    """The views in any accepted form, and their names if they have some."""
    data = as_pandas(data)
    if isinstance(data, Mapping) and not lazy.is_sparse(data):
        return list(data.values()), [str(name) for name in data]
    if hasattr(data, "views") and not hasattr(data, "columns"):
        return list(data.views), getattr(data, "names", None)
    if hasattr(data, "shape") or _is_list_of_rows(data):
        return [data], None
    return list(data), None


def _is_list_of_rows(data: Any) -> bool:
    if not (isinstance(data, list) and data and isinstance(data[0], list)):
        return False
    return np.ndim(data[0][:1]) == 1


def _is_dask_frame(view: Any) -> bool:
    return has_index(view) and not lazy.is_table(view) and view.ndim == 2


def given_views(data: Any, y: Any = None) -> tuple[list[Any], list[str] | None]:
    """The views, with frames put in the row order of the first, and their names if they have some."""
    if isinstance(data, Dataset):
        return data.views, None
    views, names = _listed(data)
    labelled = {f"view {v + 1}": as_pandas(view) for v, view in enumerate(views)}
    matched = matched_rows(labelled | {"y": y})
    if matched.pop("y") is not y:  # whatever takes the output has no index to pair them by
        raise InputError("y has the views' index in another order. Give it their order, with y.loc[X.index].")
    return [_lazy_table(view) if _is_dask_frame(view) else view for view in matched.values()], names


def as_dataset(data: Any, y: Any = None) -> Dataset:
    if isinstance(data, Dataset):
        return data
    views, names = given_views(data, y)
    if any(view is None for view in views):
        raise InputError("A view is None in training. Leave it out, or mark the rows that lack it with NaN.")
    return Dataset(views, None, view_names=names)


def _columns(view: Any, places: slice | list[int]) -> Any:
    if isinstance(view, CodedTable):
        return view.pick(np.arange(view.shape[1])[places].tolist())
    return (view.iloc if lazy.is_table(view) else view)[:, places]


def _by_name(views: list[Any], names: list[str], steps: list[Step]) -> list[Any]:
    """Named views in the order of the fitted ones."""
    known = [step["name"] for step in steps if step["name"]]
    if len(set(known)) < len(steps):
        return views  # training had no names to go by
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The model has no view named {listing(unknown)}. Its views are {listing(known)}.")
    return [dict(zip(names, views, strict=True)).get(name) for name in known]


def _in_trained_order(view: Any, columns: list[str], title: str) -> Any:
    """The table's trained ``columns``, in their order."""
    names = [str(name) for name in view.columns]
    # A frame made from an array has 0, 1, 2... for names, which say nothing unless they were shuffled.
    unnamed = [str(j) for j in range(len(columns))]
    if names == columns or (unnamed in (names, columns) and not set(columns) <= set(names)):
        return view
    matches = match_categories(columns, names)
    if absent := [name for name, match in zip(columns, matches, strict=True) if match is None]:
        raise InputError(f"{title} lacks columns that the model was trained on: {listing(absent)}.")
    used = set(matches)
    check_distinct([name for name in names if name in used], title)
    place = {name: j for j, name in enumerate(names)}
    return _columns(view, [place[name] for name in matches if name is not None])


def _check_width(view: Any, step: Step) -> None:
    if view.shape[1] != step["width"]:
        raise InputError(
            f"{step['title']} has {view.shape[1]} columns, but the model was trained on {step['width']}."
        )


def _as_trained_array(view: Any, step: Step) -> AnyView:
    """A view of which training had a bare array, as one."""
    view = check_view(view, step["title"])
    _check_width(view, step)
    if isinstance(view, CodedTable):
        return view.to_dask_array()
    return check_view(view.to_numpy(na_value=np.nan), step["title"]) if lazy.is_table(view) else view


def _as_trained_table(view: Any, step: Step, trained: Schema) -> CodedTable:
    """A view of which training had a table, as a table of the same columns. An array goes by position."""
    title = step["title"]
    if lazy.is_lazy(view) and trained.kinds == {Kind.NUMBER}:
        numbered = tuple(Column(str(j)) for j in range(view.shape[-1]))
        view = CodedTable(check_view(view, title), Schema(numbered))
    elif not has_columns(view):
        import pandas as pd

        view = pd.DataFrame(np.asarray(dense(view)))
    view = _in_trained_order(check_view(view, title), trained.names, title)
    _check_width(view, step)
    if lazy.is_table(view):
        view = view.set_axis(trained.names, axis=1)
    return coded(view, title, trained)


def matched_views(
    data: Any, steps: list[Step], tables: list[Schema | None]
) -> list[AnyView | CodedTable | None]:
    """The data as the fitted views, each with its columns in the fitted order. One left out is None."""
    given, names = given_views(data)
    widths = [step["width"] for step in steps]
    if names:
        given = _by_name(given, names, steps)
    if len(given) == 1 < len(widths) and given[0] is not None:
        whole = check_view(given[0], "The data")
        if has_columns(whole) and all(tables):
            given = [whole] * len(widths)
        elif whole.shape[1] == sum(widths):
            given = [_columns(whole, slice(*span)) for span in pairwise(np.cumsum([0, *widths]))]
    if len(given) != len(widths) or all(view is None for view in given):
        found = [np.shape(view)[-1] for view in given if view is not None]
        raise InputError(
            f"The model was trained on {counted(len(widths), 'view')} with widths {widths}, "
            f"but was given {len(found)} with widths {found}."
        )
    views: list[AnyView | CodedTable | None] = []
    for view, step, table in zip(given, steps, tables, strict=True):
        if view is None:
            views.append(None)
        elif table is None:
            views.append(_as_trained_array(view, step))
        else:
            views.append(_as_trained_table(view, step, table))
    check_row_counts([np.nan if view is None else view.shape[0] for view in views])
    return views
