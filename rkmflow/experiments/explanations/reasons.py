"""Each prediction's main reasons: the original columns whose typical value would change it most."""

import numpy as np
from scipy import sparse

from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import strata_of
from rkmflow.errors import InputError
from rkmflow.estimator.model import Model
from rkmflow.experiments.explanations.columns import OriginalColumns, Probe, Swap, has_view, stacked
from rkmflow.experiments.explanations.screening import is_precomputed, relevance
from rkmflow.experiments.scores.kinds import predictions_class
from rkmflow.parameters import integer
from rkmflow.rows.blocks import Block, Matrix, dense, spans
from rkmflow.rows.folds import stratified_sample
from rkmflow.rows.schema import Kind
from rkmflow.runtime.progress import progress

CANDIDATES = 50
"""The most columns that are tried for one row: the likeliest of those in which it is not typical."""
_SAMPLE_ROWS = 500
_CELLS_AT_ONCE = 500_000


def typical_row(
    model: Model, columns: OriginalColumns, train: Dataset
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each view's typical preprocessed row, and the order in which to try the original columns."""
    size = int(np.clip(4 * _CELLS_AT_ONCE // columns.stored_per_row, 50, _SAMPLE_ROWS))
    sample = train.take(stratified_sample(strata_of(train), size, seed=0))
    block = columns.in_memory(sample)
    targets = predictions_class(model).label_matrix(model, np.asarray(sample.labels))
    guesses = relevance(model, columns, block, targets)
    for v in range(len(block)):
        guesses[columns.of_view(v)] *= not is_precomputed(model, v)
    return [_typical(rows, columns, v) for v, rows in enumerate(block)], guesses


def _typical(rows: Matrix, columns: OriginalColumns, view: int) -> np.ndarray:
    """One view's typical row: medians, and the commonest level of each category."""
    rows = rows[has_view(rows)]
    sources = columns.sources[view]
    typical = np.zeros(rows.shape[1])
    if not rows.shape[0]:
        return typical
    filled = np.asarray((rows != 0).mean(axis=0)).ravel()
    typical[filled >= 0.5] = np.median(dense(rows[:, filled >= 0.5]), axis=0)
    for position in columns.code_positions(view):
        typical[position] = np.bincount(dense(rows[:, [position]]).ravel().astype(np.intp)).argmax()
    for column in np.flatnonzero(np.bincount(sources) > 1):
        if columns.kinds[column] is Kind.CATEGORY:
            indicators = np.flatnonzero(sources == column)
            typical[indicators] = 0
            commonest = indicators[filled[indicators].argmax()]
            typical[commonest] = dense(rows[:, [commonest]]).max()
    return typical


def _differences(rows: Matrix, typical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells that differ from the typical row's, in rows that have the view."""
    if sparse.issparse(rows):
        repeated = sparse.csr_array(typical[None])[np.zeros(rows.shape[0], int)]
        places, positions = (rows != repeated).nonzero()
    else:
        places, positions = np.nonzero(rows != typical)
    present = has_view(rows)[places]
    return places[present], positions[present]


def reason_columns(
    model: Model,
    columns: OriginalColumns,
    typical: list[np.ndarray] | None,
    guesses: np.ndarray | None,
    views: Block,
    top: int,
) -> dict[str, np.ndarray]:
    """``reason_1``, ``effect_1`` and so on, for preprocessed rows. Cells with no reason are empty."""
    integer(1).check("reasons", top)
    if typical is None or guesses is None:
        raise InputError(
            "This model cannot give reasons: it has no label, or its file holds no typical training row. "
            "Train it again on labelled rows."
        )
    count = next(view.shape[0] for view in views if view is not None)
    top = min(top, len(columns), CANDIDATES)
    places = np.zeros((count, top), np.intp)
    effects = np.zeros((count, top))
    size = int(np.clip(_CELLS_AT_ONCE // columns.stored_per_row, 1, 1000))
    for rows in progress("finding reasons", spans(count, size)):
        table = _effects(model, columns, typical, guesses, columns.rows_of(views, rows))
        sizes = table if predictions_class(model).reasons_support else np.abs(table)
        places[rows] = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
        found = np.take_along_axis(sizes, places[rows], axis=1) > 0
        effects[rows] = np.where(found, np.take_along_axis(table, places[rows], axis=1), np.nan)
    names = np.where(np.isnan(effects), None, np.array(columns.names, object)[places])  # type: ignore[call-overload]
    return {
        f"{kind}_{rank + 1}": table[:, rank]
        for rank in range(top)
        for kind, table in (("reason", names), ("effect", effects))
    }


def _effects(
    model: Model, columns: OriginalColumns, typical: list[np.ndarray], guesses: np.ndarray, block: Block
) -> np.ndarray:
    """Rows by original columns: how much each adds to the row's prediction. Zero where it was not tried."""
    count = block[0].shape[0]
    unusual = np.zeros((count, len(columns)), bool)
    for view, row, sources in zip(block, typical, columns.sources, strict=True):
        rows, places = _differences(view, row)
        unusual[rows, sources[places]] = True
    order = np.argsort(-guesses, kind="stable")[: np.count_nonzero(guesses)]
    tried = unusual[:, order] & (unusual[:, order].cumsum(axis=1) <= CANDIDATES)
    asked = [(order[j], np.flatnonzero(tried[:, j])) for j in np.flatnonzero(tried.any(axis=0))]

    with_typical = [
        stacked([view, sparse.csr_array(row[None]) if sparse.issparse(view) else row[None]])
        for view, row in zip(block, typical, strict=True)
    ]
    probe = Probe(model, columns, with_typical)
    intact = probe.answer(block)
    answers = probe.answers(
        Swap(rows, np.full(len(rows), count), np.array([column])) for column, rows in asked
    )
    directions = _directions(model, intact)
    effects = np.zeros(unusual.shape)
    for (column, rows), answer in zip(asked, answers, strict=True):
        effects[rows, column] = ((intact[rows] - answer) * directions[rows]).sum(axis=1)
    return effects


def _directions(model: Model, answers: np.ndarray) -> np.ndarray:
    """For each row, the combination of the model's outputs that its reasons are about."""
    outputs = np.arange(answers.shape[1])
    if not predictions_class(model).reasons_support:
        return np.broadcast_to(outputs == 0, answers.shape)
    if len(outputs) == 1:
        return np.where(answers > 0, 1, -1)
    return outputs == answers.argmax(axis=1, keepdims=True)
