"""Stand-in values for the views that some rows lack, so that kernels and models never meet a gap."""

from collections.abc import Sequence

import numpy as np

from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.workspace import Workspace

MEAN_ROWS, MEAN_CELLS = 2000, 2**18


def view_means(rows: RowStore, seed: int) -> list[np.ndarray | None]:
    """Each dense view's mean over a sample of the rows that have it. A sparse view's is None."""
    means: list[np.ndarray | None] = []
    for view in rows.views:
        having = None if view.present is None else np.flatnonzero(view.present)
        count, width = len(rows) if having is None else len(having), view.shape[1]
        if view.sparse or not count:
            means.append(None)
            continue
        sample = sample_rows(count, int(np.clip(MEAN_CELLS // width, 16, MEAN_ROWS)), seed)
        means.append(view.take(sample if having is None else having[sample]).mean(axis=0, dtype=np.float64))
    return means


def filled(rows: RowStore, means: Sequence[np.ndarray | None], workspace: Workspace) -> RowStore:
    """The rows with each missing view replaced by its mean, or by zeros where that is None."""
    if rows.present is None:
        return rows
    pairs = zip(means, rows.widths, strict=True)
    return rows.filled([np.zeros(width) if mean is None else mean for mean, width in pairs], workspace)
