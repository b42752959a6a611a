"""A fitted model's support, held prepared in this process, so that a few rows need no tasks and no plan."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from rkmflow.kernels.backend import Term
from rkmflow.kernels.metrics import NARROW
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.prepared import Prepared
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace

MOST_QUERIES = 64
MOST_VALUES = 2**19
"""For more queries or kernel values than these, tasks on several threads repay their planning."""
BUDGET_SHARE = 1 / 16
"""Of the budget, for a prepared support and for the kernel values."""
MOST_KERNELS = 8
"""For each support. A model has one for each pattern of views that it meets."""


class _FixedSum(SummedKernel):
    """A sum that will not change, and so lists its terms once."""

    @cached_property
    def terms(self) -> list[Term]:  # type: ignore[override]
        return super().terms


Key = tuple[tuple[int, ...], tuple[float, ...]]
_held: WeakKeyDictionary[RowStore, dict[Key, tuple[SummedKernel, Prepared]]] = WeakKeyDictionary()
"""What is held lasts as long as the rows do, and is never saved. Threads that race prepare the same."""


def suits(supports: list[RowStore], queries: RowStore, workspace: Workspace) -> bool:
    """Whether the queries are so few, and the supports so small, that one step in this thread is quickest."""
    if len(queries) > MOST_QUERIES or queries.remote or any(rows.spilled for rows in supports):
        return False
    values = len(queries) * sum(map(len, supports))
    nbytes = 32 * values + sum(len(rows) * rows.row_bytes for rows in supports)
    return values <= MOST_VALUES and nbytes <= BUDGET_SHARE * workspace.budget.total


def resident(rows: RowStore, kernel: SummedKernel) -> tuple[SummedKernel, Prepared]:
    """The kernel and the rows as it takes them, which are prepared when first asked for."""
    # The sum that is held keeps these kernels alive, so no other can take their ids.
    key = tuple(map(id, kernel.kernels)), tuple(kernel.weights)
    held = _held.setdefault(rows, {})
    found = held.get(key)
    if found is None:
        fixed = _FixedSum(list(kernel.kernels), list(kernel.weights), kernel.entries, kernel.sparse)
        terms = fixed.prepare(rows.read(slice(0, len(rows))))
        found = fixed, Prepared(map(_by_column, terms))
        if len(held) >= MOST_KERNELS:
            held.clear()
        held[key] = found
    return found


def _by_column(rows: Matrix) -> Matrix:
    """Narrow rows in column order, in which NumPy compares one query with all of them at full speed."""
    return rows if sparse.issparse(rows) or rows.shape[1] > NARROW else np.asfortranarray(rows)
