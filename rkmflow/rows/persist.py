"""Reading a lazy view once, so that later passes do not go back to its file."""

from rkmflow.rows import lazy
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.lazy import AnyView
from rkmflow.rows.passes import BlockTasks
from rkmflow.runtime.scratch import Spilled, fetch
from rkmflow.runtime.workspace import Workspace


def _spilled(block: Matrix, first_row: int) -> tuple[Spilled, None]:
    return Spilled(block), None


def persist(view: AnyView, memory: str | float = "auto") -> AnyView:
    """An equal lazy view whose blocks are on scratch disk; on a cluster, on that of the workers.

    A view that is in memory, or in scratch space already, is returned as it is.
    """
    if not lazy.is_lazy(view) or view.name.startswith(lazy.STORED) or not view.shape[0]:
        return view
    workspace = Workspace.open(memory)
    tasks = BlockTasks()
    keys = tasks.on_blocks(view, _spilled)
    if cluster := workspace.cluster:
        reads = [ref.task() for ref, _ in cluster.settle(tasks.graph, keys)]
    else:
        reads = [(fetch, chunk) for chunk, _ in tasks.collect(keys, workspace)]
    sizes = [size for size in view.chunks[0] if size]
    # Naming the view as a source keeps alive any scratch file from which a lost block would be read again.
    return lazy.from_tasks(lazy.STORED, reads, sizes, view.shape[1], view._meta, [view] if cluster else [])
