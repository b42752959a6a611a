"""Learning each view's encoding and scaling from the training rows."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rkmflow.data.coded import CodedTable, coded, has_columns, stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing.encoding import fit_encoding
from rkmflow.data.preprocessing.scaling import SCALINGS, fit_scaling, row_scaling
from rkmflow.data.preprocessing.steps import Step, ViewRows, cells_of, encoder_of, find_absent
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.runtime.workspace import Workspace

T = TypeVar("T")


def per_view(value: T | Sequence[T], count: int, name: str, second_view: bool = False) -> list[T]:
    if not isinstance(value, list | tuple):
        return [value] * count  # type: ignore[list-item]
    if len(value) not in (1, count, 2 if second_view and count == 1 else count):
        raise InputError(f"{name} has {len(value)} values for {count} views. Give one, or one for each view.")
    return list(value) * count if len(value) == 1 else list(value)


def scaling_names(scaling: str | list[str], dataset: Dataset, unscaled: list[bool]) -> list[str]:
    count, names = len(dataset.views), []
    chosen, own = per_view(scaling, count, "scaling"), per_view(dataset.scaling, count, "scaling")
    for v in range(count):
        name = own[v] if chosen[v] == "auto" else chosen[v]
        if not isinstance(name, str) or name not in SCALINGS:
            raise InputError(f"scaling must be auto or one of {', '.join(SCALINGS)}, not {name!r}.")
        by_row = SCALINGS[name][0] or "none"
        names.append(by_row if unscaled[v] and chosen[v] == "auto" else name)
    return names


def _fit_columns(rows: ViewRows, centre: bool) -> None:
    step, name = rows.step, rows.step["scaling"]["name"]
    if SCALINGS[name][1] is None:
        return rows.check()
    if not (found := rows.moments()).mass:
        raise InputError(f"{step['title']} has no value in any training row. Leave it out.")
    numeric = rows.encoder.n_scaled if rows.encoder else step["width"]
    step["scaling"] = fit_scaling(name, found, centre=centre, spare_from=numeric)
    if not np.isfinite(np.asarray(step["scaling"]["scale"])).all():
        raise InputError(f"{step['title']} holds values too large to scale. Rescale or remove them.")


def fit_views(
    dataset: Dataset,
    scalings: list[str],
    nonnegative: list[bool],
    codes: list[bool],
    with_pca: bool,
    workspace: Workspace,
) -> list[ViewRows]:
    """Each view's training rows, with the step that was fitted on them."""
    views = [coded(x, dataset.title(v)) if has_columns(x) else x for v, x in enumerate(dataset.views)]
    n_absent, blank = find_absent(views, workspace)
    fitted = []
    for v, view in enumerate(views):
        title = dataset.title(v)
        encoding = None
        if isinstance(view, CodedTable):
            # Neither a row's norm nor a principal component makes sense of codes.
            as_codes = codes[v] and not with_pca and row_scaling(scalings[v])["rows"] is None
            encoding = fit_encoding(view, title, n_absent[v], as_codes, workspace)
            if with_pca and stays_on_disk(view):
                encoding["sparse"] = False  # PCA streams dense blocks only
        step: Step = {
            "title": title,
            "name": dataset.view_names[v] if dataset.view_names else None,
            "width": int(view.shape[1]),
            "encoding": encoding,
            "scaling": row_scaling(scalings[v]),
            "may_be_absent": len(views) > 1,
        }
        fitted.append(ViewRows(view, step, encoder_of(step), blank, workspace))
        _fit_columns(fitted[v], centre=not (nonnegative[v] or lazy.has_sparse_blocks(cells_of(view))))
    return fitted
