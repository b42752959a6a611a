"""The forms in which a Preprocessor takes views, and matching them to those that it was fitted on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rkmflow.data.coded import CodedTable, code, coded, has_columns
from rkmflow.data.dataset import Dataset, check_view
from rkmflow.data.preprocessing.steps import Step
from rkmflow.data.wording import check_distinct, listing, match_categories
from rkmflow.errors import InputError
from rkmflow.estimator.frames import as_pandas, has_index, matched_rows
from rkmflow.rows import lazy
from rkmflow.rows.blocks import dense
from rkmflow.rows.checks import check_row_counts
from rkmflow.rows.lazy import AnyView

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


def _coded_partition(frame: pd.DataFrame, texts: dict[int, list[str]]) -> np.ndarray:
    table = coded(frame, "the Dask frame", [str(frame.columns[j]) for j in texts])
    for j, known in texts.items():
        places = np.append(np.searchsorted(known, table.texts[j]), np.nan)
        table.cells[:, j] = places[np.nan_to_num(table.cells[:, j], nan=-1).astype(int)]
    return table.cells


def _lazy_table(frame: dd.DataFrame) -> CodedTable:
    """The rows stay where they are: only the partitions' lengths and distinct texts are fetched."""
    import dask

    places = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    distinct = [frame.iloc[:, j].unique() for j in places]
    lengths, *found = dask.compute(frame.map_partitions(len), *distinct)
    texts = {j: code(values)[1] for j, values in zip(places, found, strict=True)}
    parts, key = frame.to_delayed(), lazy.Bound(_coded_partition, texts)
    tasks = [(key.apply, part.key) for part in parts]
    cells = lazy.from_tasks("table", tasks, list(lengths), len(frame.columns), np.empty((0, 0)), parts[:1])
    return CodedTable(cells, [str(name) for name in frame.columns], texts)


def _listed(data: Any) -> tuple[list[Any], list[str] | None]:
    """The views in any accepted form, and their names if they have some."""
    data = as_pandas(data)
    if isinstance(data, Mapping) and not lazy.is_sparse(data):
        return list(data.values()), [str(name) for name in data]
    if hasattr(data, "views") and not hasattr(data, "columns"):
        return list(data.views), getattr(data, "names", None)
    is_list_of_rows = (
        isinstance(data, list) and data and isinstance(data[0], list) and np.ndim(data[0][:1]) == 1
    )
    return [data] if hasattr(data, "shape") or is_list_of_rows else list(data), None


def given_views(data: Any, y: Any = None) -> tuple[list[Any], list[str] | None]:
    """The views, with frames put in the row order of the first, and their names if they have some."""
    if isinstance(data, Dataset):
        return data.views, None
    views, names = _listed(data)
    labelled = {f"view {v + 1}": as_pandas(view) for v, view in enumerate(views)}
    matched = matched_rows(labelled | {"y": y})
    if matched.pop("y") is not y:  # whatever takes the output has no index to pair them by
        raise InputError("y has the views' index in another order. Give it their order, with y.loc[X.index].")
    is_lazy_frame = [
        has_index(view) and not lazy.is_table(view) and view.ndim == 2 for view in matched.values()
    ]
    return [
        _lazy_table(x) if late else x for x, late in zip(matched.values(), is_lazy_frame, strict=True)
    ], names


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
    known = [step["name"] for step in steps if step["name"]]
    if len(set(known)) < len(steps):
        return views  # training had no names to go by
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The model has no view named {listing(unknown)}. Its views are {listing(known)}.")
    return [dict(zip(names, views, strict=True)).get(name) for name in known]


def _in_trained_order(view: Any, columns: list[str], title: str) -> Any:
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


def _as_trained(view: Any, step: Step, columns: list[str] | None) -> AnyView | CodedTable:
    """A table if training had one, and otherwise an array."""
    title, encoding = step["title"], step["encoding"]
    if encoding and lazy.is_lazy(view) and not encoding["categories"]:
        view = CodedTable(check_view(view, title), [str(j) for j in range(view.shape[-1])], {})
    elif encoding and not has_columns(view):
        import pandas as pd

        view = pd.DataFrame(np.asarray(dense(view)))
    view = check_view(view, title)
    if has_columns(view) and columns:
        view = _in_trained_order(view, columns, title)
    if view.shape[1] != step["width"]:
        raise InputError(
            f"{title} has {view.shape[1]} columns, but the model was trained on {step['width']}."
        )
    if encoding:
        names = encoding["columns"]
        view = replace(view, columns=names) if isinstance(view, CodedTable) else view.set_axis(names, axis=1)
        return coded(view, title, encoding["categories"])
    if isinstance(view, CodedTable):
        return view.to_dask_array()
    return check_view(view.to_numpy(na_value=np.nan), title) if lazy.is_table(view) else view


def matched_views(
    data: Any, steps: list[Step], columns: list[list[str] | None]
) -> list[AnyView | CodedTable | None]:
    """One for each fitted view, with its columns in the fitted order; None for a view that is left out."""
    given, names = given_views(data)
    widths = [step["width"] for step in steps]
    if names:
        given = _by_name(given, names, steps)
    if len(given) == 1 < len(widths) and given[0] is not None:
        whole = check_view(given[0], "The data")
        if has_columns(whole) and all(columns):
            given = [whole] * len(widths)
        elif whole.shape[1] == sum(widths):
            given = [_columns(whole, slice(*span)) for span in pairwise(np.cumsum([0, *widths]))]
    if len(given) != len(widths) or all(view is None for view in given):
        found = [np.shape(view)[-1] for view in given if view is not None]
        raise InputError(
            f"The model was trained on {len(widths)} view{'s' * (len(widths) > 1)} with widths {widths}, "
            f"but was given {len(found)} with widths {found}."
        )
    views = [
        None if view is None else _as_trained(view, step, own)
        for view, step, own in zip(given, steps, columns, strict=True)
    ]
    check_row_counts([np.nan if view is None else view.shape[0] for view in views])
    return views
