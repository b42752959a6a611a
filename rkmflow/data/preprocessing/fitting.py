"""Learning each view's encoding and scaling from the training rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from rkmflow.data.coded import CodedTable, coded, has_columns, stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing.encoding import fit_encoding
from rkmflow.data.preprocessing.outliers import NearCells, near_cells, suspect_columns, without_wild_cells
from rkmflow.data.preprocessing.scaling import SCALINGS, fit_scaling, row_scaling
from rkmflow.data.preprocessing.steps import Step, ViewRows, encoder_of, find_absent
from rkmflow.errors import InputError
from rkmflow.rows import lazy
from rkmflow.rows.moments import Moments, block_moments
from rkmflow.runtime.workspace import Workspace

T = TypeVar("T")


def per_view(value: T | Sequence[T], count: int, name: str, second_view: bool = False) -> list[T]:
    """A setting's value for each of ``count`` views. One more is allowed for a ``second_view``."""
    if not isinstance(value, list | tuple):
        return [value] * count  # type: ignore[list-item]
    if len(value) not in (1, count, 2 if second_view and count == 1 else count):
        raise InputError(f"{name} has {len(value)} values for {count} views. Give one, or one for each view.")
    return list(value) * count if len(value) == 1 else list(value)


class ViewSettings(NamedTuple):
    """What is asked of one view's preprocessing."""

    scaling: str
    """A name, or "auto"."""
    unscaled: bool
    nonnegative: bool
    codes: bool


def _scaling_name(settings: ViewSettings, suggested: str) -> str:
    """The scaling to apply, where the dataset itself has ``suggested`` one."""
    name = suggested if settings.scaling == "auto" else settings.scaling
    if not isinstance(name, str) or name not in SCALINGS:
        raise InputError(f"scaling must be auto or one of {', '.join(SCALINGS)}, not {name!r}.")
    if settings.unscaled and settings.scaling == "auto":
        return SCALINGS[name][0] or "none"
    return name


def _fit_columns(rows: ViewRows, settings: ViewSettings) -> None:
    """Give the step its shifts and scales."""
    step = rows.step
    name = rows.step["scaling"]["name"]
    if SCALINGS[name][1] is None:
        return rows.check()
    found = rows.measure(block_moments, Moments.merge)
    if not found.mass:
        raise InputError(f"{step['title']} has no value in any training row. Leave it out.")
    n_scaled = rows.encoder.n_scaled if rows.encoder else step["width"]
    is_sparse = lazy.has_sparse_blocks(rows.cells)
    bounds = None
    if settings.scaling == "auto" and name == "standard" and not is_sparse:
        suspects = suspect_columns(found)
        if len(suspects := suspects[suspects < n_scaled]):
            near = rows.measure(partial(near_cells, columns=suspects, found=found), NearCells.merge)
            found, bounds = without_wild_cells(found, suspects, near)
    centre = not (settings.nonnegative or is_sparse)
    step["scaling"] = fit_scaling(name, found, centre=centre, spare_from=n_scaled)
    if bounds is not None:
        step["scaling"]["bounds"] = bounds
    if not np.isfinite(np.asarray(step["scaling"]["scale"])).all():
        raise InputError(f"{step['title']} holds values too large to scale. Rescale or remove them.")


def fit_views(
    dataset: Dataset, settings: list[ViewSettings], with_pca: bool, workspace: Workspace
) -> list[ViewRows]:
    """Each view's training rows, with the step that was fitted on them."""
    suggested = per_view(dataset.scaling, len(settings), "scaling")
    scalings = list(map(_scaling_name, settings, suggested))
    views = [coded(x, dataset.title(v)) if has_columns(x) else x for v, x in enumerate(dataset.views)]
    n_absent, blank = find_absent(views, workspace)
    fitted = []
    for v, view in enumerate(views):
        title = dataset.title(v)
        encoding = None
        if isinstance(view, CodedTable):
            # Neither a row's norm nor a principal component makes sense of codes.
            as_codes = settings[v].codes and not with_pca and row_scaling(scalings[v])["rows"] is None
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
        _fit_columns(fitted[v], settings[v])
    return fitted
