"""The one place that chooses an operator for rows and their kernel."""

import numpy as np

from rkmflow.kernels.small import sized_for
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.operator.offloaded import for_tasks
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace


def exact_operator(rows: RowStore, kernel: SummedKernel, workspace: Workspace) -> KernelOperator:
    """K itself: on this process's card, or in blocks on threads or a cluster."""
    for_workspace = for_tasks(sized_for(kernel, len(rows), len(rows)), workspace)
    if not workspace.on_own_card:
        return KernelOperator(rows, for_workspace, workspace)
    from rkmflow.operator.cuda.operators import CardOperator

    return CardOperator(rows, kernel, workspace)


def nystrom_operator(
    rows: RowStore,
    kernel: SummedKernel,
    workspace: Workspace,
    count: int,
    seed: int,
    strata: np.ndarray | None = None,
) -> NystromOperator:
    """K as ``count`` centres see it, in the same places."""
    for_workspace = for_tasks(kernel, workspace)
    if not workspace.on_own_card:
        return NystromOperator.sampled(rows, for_workspace, workspace, count, seed, strata)
    from rkmflow.operator.cuda.operators import CardNystromOperator

    return CardNystromOperator.sampled(rows, kernel, workspace, count, seed, strata)
