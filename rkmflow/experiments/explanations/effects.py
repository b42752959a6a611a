"""Effect curves: the mean prediction when every row is given the same value in one column."""

from collections.abc import Sequence

import numpy as np

from rkmflow.data.coded import DataView, level_places
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing.categories import BLANK_NAME
from rkmflow.data.preprocessing.steps import cells_of
from rkmflow.experiments.explanations.columns import Probe, Swap, row_bytes
from rkmflow.experiments.explanations.importance import affordable_rows
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.kinds import predictions_class
from rkmflow.rows.blocks import dense
from rkmflow.rows.schema import Kind
from rkmflow.rows.view import sample_rows

MOST_CURVES = 6
POINTS = 13
"""The quantiles of a number, or the commonest levels of a category."""
FEWEST_ROWS, MOST_ROWS = 10, 100
"""The rows over which each point is a mean."""
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 2**19
_SHARE_OF_BUDGET = 0.25


def effect_curves(prepared: PreparedModel, train: Dataset, leading: Sequence[int], seed: int) -> list[Json]:
    """The partial dependence on each of the first few of these original columns. Text has none."""
    model = prepared.model
    columns = prepared.columns()
    chosen = [column for column in leading if columns.kinds[column] is not Kind.TEXT][:MOST_CURVES]
    if not chosen:
        return []
    size = int(np.clip(_SAMPLE_CELLS // columns.stored_per_row, MOST_ROWS, _SAMPLE_ROWS))
    sample = train.take(sample_rows(train.n_rows, size, seed))
    given = columns.as_given(sample)
    probe = Probe(model, columns, columns.in_memory(sample), seed)
    budget = _SHARE_OF_BUDGET * affordable_rows(train.n_rows, row_bytes(probe.block) / 8)
    count = int(np.clip(budget / (POINTS * len(chosen)), FEWEST_ROWS, MOST_ROWS))

    curves = []
    for column in chosen:
        v = columns.view_of(column)
        kind = columns.kinds[column]
        having = np.flatnonzero(probe.present[v])
        donors, x = _points(given[v], column - columns.starts[v], kind, having)
        if len(donors) < 2:
            continue
        rows = having[sample_rows(len(having), count, seed)]
        weights = None if sample.weights is None else sample.weights[rows]
        swaps = (Swap(rows, np.full(len(rows), donor), np.array([column])) for donor in donors)
        measure, lines = predictions_class(model).effect_values(model, np.vstack(list(probe.answers(swaps))))
        means = {name: np.average(y.reshape(len(donors), -1), 1, weights) for name, y in lines.items()}
        curves.append(
            {"column": columns.names[column], "kind": kind.value, "x": x, "measure": measure, "y": means}
        )
    return curves


def _points(
    view: DataView, j: int, kind: Kind, having: np.ndarray
) -> tuple[np.ndarray, list[float] | list[str]]:
    """Rows that hold the values at which to draw column ``j``, and those values."""
    cells = cells_of(view)[:, [j]]
    values = dense(cells.compute() if hasattr(cells, "compute") else cells)[having, 0].astype(np.float64)
    if kind is Kind.CATEGORY:
        places, firsts, counts = np.unique(level_places(values), return_index=True, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:POINTS]
        names = (*view.schema.columns[j].levels, BLANK_NAME)
        return having[firsts[commonest]], [names[place] for place in places[commonest]]
    distinct, firsts = np.unique(values, return_index=True)
    known = np.flatnonzero(~np.isnan(distinct))
    if len(known) > POINTS:
        quantiles = np.nanquantile(values, np.linspace(0.02, 0.98, POINTS), method="nearest")
        known = np.unique(np.searchsorted(distinct, quantiles))
    return having[firsts[known]], distinct[known].tolist()
