"""Everything between views as read and views as a model takes them, fitted on training rows only."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from rkmflow.data.coded import CodedTable, has_columns
from rkmflow.data.dataset import Dataset, check_view
from rkmflow.data.preprocessing.encoding import describe_encoding, encode, fit_encoding, listing
from rkmflow.data.preprocessing.pca import MAX_ITERATED, VARIANCE_KEPT, fit_pca, project
from rkmflow.data.preprocessing.scaling import (
    SCALINGS,
    apply_scaling,
    check_finite,
    describe_scaling,
    fit_scaling,
    moments,
)
from rkmflow.errors import InputError
from rkmflow.rows import lazy


class Preprocessor:
    """Encodes tables, scales each view and can add the PCA second view.

    Model files store ``vars(self)``, so every attribute is plain data: numbers, text, lists, dicts with
    text keys, and NumPy arrays.

    Parameters
    ----------
    scaling : str or list of str
        A name from ``SCALINGS``, or one for each view. "auto" takes the dataset's own.
    second_view : bool
        Add the principal components that keep 95% of the variance, when there is exactly one view.
    nonnegative : bool or list of bool
        Views for a chi2 kernel, which are never centred. Sparse views are not either.
    memory : int or None
        Bytes that PCA may hold. None sets no limit.
    seed : int
        For the iterative PCA of very large views.

    Examples
    --------
    >>> data = Dataset([np.arange(12.0).reshape(4, 3)], [0, 1, 0, 1])
    >>> [view.shape for view in Preprocessor(second_view=True).fit(data).transform(data)]
    [(4, 3), (4, 1)]
    """

    def __init__(
        self,
        scaling: str | list[str] = "auto",
        second_view: bool = False,
        nonnegative: bool | list[bool] = False,
        memory: int | None = None,
        seed: int = 0,
    ) -> None:
        self.scaling = scaling
        self.second_view = second_view
        self.nonnegative = nonnegative
        self.memory = memory
        self.seed = seed

    def fit(self, dataset: Dataset) -> Preprocessor:
        """Learn categories, fill values, scales and components from these rows."""
        count = len(dataset.views)
        with_pca = self.second_view and count == 1
        chosen, own = _per_view(self.scaling, count, "scaling"), _per_view(dataset.scaling, count, "scaling")
        names = [default if name == "auto" else name for name, default in zip(chosen, own, strict=True)]
        for name in names:
            if not isinstance(name, str) or name not in SCALINGS:
                raise InputError(f"scaling must be auto or one of {', '.join(SCALINGS)}, not {name!r}.")
        nonnegative = _per_view(self.nonnegative, count + with_pca, "kernel")

        steps, pca = [], None
        for v, view in enumerate(dataset.views):
            title = dataset.title(v)
            encoding = fit_encoding(view, title) if has_columns(view) else None
            step: dict[str, Any] = {"title": title, "width": int(view.shape[1]), "encoding": encoding}
            numbers = _numeric(view, step, dataset.rows)
            scaling = fit_scaling(numbers, names[v], centre=not (nonnegative[v] or lazy.is_sparse(view)))
            if scaling["scale"] is not None and not np.isfinite(scaling["scale"]).all():
                raise InputError(f"{title} holds values too large to scale. Rescale or remove them.")
            if encoding is not None:
                _spare_indicators(scaling, len(encoding["fill"]))
            steps.append(step | {"scaling": scaling})
            if with_pca:
                scaled = apply_scaling(numbers, scaling)
                pca = fit_pca(scaled, self.memory or math.inf, self.seed)
                if nonnegative[1]:
                    pca["floor"] = moments(project(scaled, pca)).low

        self.steps: list[dict[str, Any]] = steps
        self.pca = pca
        self.schema: dict[str, Any] = {
            "widths": dataset.widths,
            "columns": [step["encoding"] and step["encoding"]["columns"] for step in steps],
            "categories": [step["encoding"]["categories"] if step["encoding"] else {} for step in steps],
            "text_labels": dataset.labels is not None and dataset.labels.dtype.kind == "U",
            **(dataset.schema or {}),
        }
        return self

    def transform(self, data: Any) -> list[Any]:
        """Numeric views from a Dataset, a list of views, or one array or table that holds them all.

        Sparse views stay sparse and Dask views stay lazy. Table columns are matched by name.
        """
        rows = data.rows if isinstance(data, Dataset) else None
        views = []
        for view, step in zip(self._views(data), self.steps, strict=True):
            views.append(apply_scaling(_numeric(view, step, rows), step["scaling"]))
        if self.pca is not None:
            views.append(project(views[0], self.pca))
        return views

    def describe(self) -> list[str]:
        """One line for each thing done to the views."""
        lines = []
        scalings = [describe_scaling(step["scaling"]) for step in self.steps]
        for step, scaling in zip(self.steps, scalings, strict=True):
            done = describe_encoding(step["encoding"]) if step["encoding"] else []
            done += [scaling] * (len(set(scalings)) > 1)
            lines += [f"{step['title']}: {line}" for line in done]
        if len(set(scalings)) == 1:
            lines.append(f"scaling: {scalings[0]}")
        if self.pca is not None:
            count, kept = self.pca["basis"].shape[1], self.pca["kept"]
            line = f"view 2: {count} principal component{'s' * (count > 1)}, {kept:.1%} of the variance"
            line += f" (a view this large gets at most {MAX_ITERATED})" * (kept < VARIANCE_KEPT)
            lines.append(line + ", shifted to be non-negative" * (self.pca["floor"] is not None))
        return lines

    def _views(self, data: Any) -> list[Any]:
        """The given views, one for each fitted view and with its columns in the fitted order."""
        given = data.views if isinstance(data, Dataset) else getattr(data, "views", data)
        if hasattr(data, "shape") and (has_columns(data) or given is data):
            given = [data]
        elif len(given) and np.isscalar(next(iter(given[0]), None) if isinstance(given[0], list) else None):
            given = [given]  # rows as plain lists
        widths, columns = [step["width"] for step in self.steps], self.schema["columns"]
        if len(given) == 1 < len(widths):
            whole = check_view(given[0], "The data")
            if has_columns(whole) and all(columns):
                given = [whole] * len(widths)
            elif whole.shape[1] == sum(widths):
                given = [_columns(whole, slice(*span)) for span in pairwise(np.cumsum([0, *widths]))]
        if len(given) != len(widths):
            raise InputError(
                f"The model was trained on {len(widths)} view{'s' * (len(widths) > 1)} with widths {widths}, "
                f"but was given {len(given)} with widths {[np.shape(view)[-1] for view in given]}."
            )
        return [_matched(*parts) for parts in zip(given, self.steps, columns, strict=True)]


def _per_view(value: Any, count: int, name: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) not in (1, count):
        raise InputError(f"{name} has {len(value)} values for {count} views. Give one, or one for each view.")
    return list(value) * (count // len(value))


def _spare_indicators(scaling: dict[str, Any], first: int) -> None:
    """Leave one-hot columns at 0 and 1: standardising would let a rare category outweigh everything else."""
    for key, neutral in (("shift", 0.0), ("scale", 1.0)):
        if scaling[key] is not None:
            scaling[key][first:] = neutral


def _columns(view: Any, places: slice | list[int]) -> Any:
    if isinstance(view, CodedTable):
        return view.pick(np.arange(view.shape[1])[places].tolist())
    return (view.iloc if lazy.is_table(view) else view)[:, places]


def _matched(view: Any, step: dict[str, Any], columns: list[str] | None) -> Any:
    title = step["title"]
    if step["encoding"] and lazy.is_lazy(view) and not step["encoding"]["categories"]:
        cells = check_view(view, title)
        view = CodedTable(cells, [str(j) for j in range(cells.shape[1])], {})
    elif step["encoding"] and not has_columns(view):
        import pandas as pd

        view = pd.DataFrame(view.toarray() if lazy.is_sparse(view) else np.asarray(view))
    view = check_view(view, title)
    if has_columns(view) and columns:
        names = [str(name) for name in view.columns]
        unnamed = names == [str(j) for j in range(len(names))] and len(names) == len(columns)
        if names != columns and not (unnamed and set(names) != set(columns)):
            place = {name: j for j, name in enumerate(names)}
            if absent := [name for name in columns if name not in place]:
                raise InputError(f"{title} lacks columns that the model was trained on: {listing(absent)}.")
            view = _columns(view, [place[name] for name in columns])
    if view.shape[1] != step["width"]:
        raise InputError(
            f"{title} has {view.shape[1]} columns, but the model was trained on {step['width']}."
        )
    return view


def _numeric(view: Any, step: dict[str, Any], rows: np.ndarray | None) -> Any:
    if step["encoding"] is not None:
        view = encode(view, step["encoding"], step["title"])
    elif isinstance(view, CodedTable):
        view = view.to_dask_array()
    elif lazy.is_table(view):
        view = check_view(view.to_numpy(na_value=np.nan), step["title"])
    check_finite(view, step["title"], rows)
    return view
