"""Running a comparison: every model on every split of every dataset, with the cells spread over Dask."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from rkmflow.data.coded import stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError, RKMFlowError
from rkmflow.experiments.cells import Cell, Failure, Outcome, attempt
from rkmflow.experiments.comparison_plan import Plan
from rkmflow.experiments.papers import Published, published
from rkmflow.experiments.store import CellStore
from rkmflow.runtime.budget import SMALLEST
from rkmflow.runtime.engine import Call, Engine, ship
from rkmflow.runtime.progress import log, progress
from rkmflow.runtime.workspace import Workspace
from rkmflow.search.scoring import candidates_unheard

LARGE_ROWS = 10_000
"""From here on a dataset's cells take turns, and each spreads its own work over Dask."""

Result = Outcome | Failure


@dataclass
class Comparison:
    plan: Plan
    published: Published | None = None
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each dataset's size, checksum, seeds and note, by title."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why a dataset could not be loaded, by title."""
    results: list[tuple[Cell, Result]] = field(default_factory=list)
    reused: int = 0
    """How many of the results an earlier run had stored."""

    @property
    def failures(self) -> list[tuple[Cell, Failure]]:
        return [(cell, result) for cell, result in self.results if isinstance(result, Failure)]

    @property
    def outcomes(self) -> list[tuple[Cell, Outcome]]:
        return [(cell, result) for cell, result in self.results if isinstance(result, Outcome)]


def compare(plan: Plan, folder: Path) -> Comparison:
    """Run the cells that ``folder`` does not hold yet. Those that fail are tried again by the next run."""
    comparison = Comparison(plan, published(plan.published) if plan.published else None)
    datasets = _load(comparison)
    cells = [
        Cell(title, about["checksum"], column, plan.method, seed, float(noise))
        for title, about in comparison.datasets.items()
        for noise, seed, column in product(plan.noise, about["seeds"], plan.columns)
    ]
    store = CellStore(folder / "cells")
    results: dict[str, Result] = {cell.key: found for cell in cells if (found := store.get(cell.key))}
    comparison.reused = sum(cell.key in results for cell in cells)
    for title in store.changed({title: about["checksum"] for title, about in comparison.datasets.items()}):
        log.warning("%s has changed since the last run, so none of that run's cells for it are used.", title)
    log.info("%d cells%s", len(cells), f", of which {comparison.reused} are stored" * bool(comparison.reused))
    waiting = list({cell.key: cell for cell in cells if cell.key not in results}.values())
    lock, said = threading.Lock(), set()

    # Most warnings come from a search's hopeless candidates. Each outcome says if its final fit converged.
    with progress("comparing", total=len(waiting)) as bar, candidates_unheard():

        def finish(cell: Cell, result: Result) -> None:
            if isinstance(result, Outcome):
                store.put(cell.key, result)
            with lock:
                results[cell.key] = result
                bar.update()
                if isinstance(result, Failure) and result not in said:
                    said.add(result)
                    log.warning("%s failed: %s", cell, result.message)

        _run(waiting, datasets, plan.memory, finish)
    comparison.results = [(cell, results[cell.key]) for cell in cells]
    return comparison


def _load(comparison: Comparison) -> dict[str, Dataset]:
    plan, datasets = comparison.plan, {}
    first_with: dict[str, str] = {}
    for source in progress("loading", plan.sources):
        try:
            dataset = source.load()
            checksum = dataset.checksum()
        except RKMFlowError as error:
            comparison.missing[source.title] = str(error)
            continue
        datasets[source.title] = dataset
        twin = first_with.setdefault(checksum, source.title)
        notes = [
            source.note or (twin != source.title and f"The same data as {twin}."),
            dataset.test is not None and "Has its own test rows, so there is one split.",
        ]
        comparison.datasets[source.title] = {
            "rows": dataset.n_rows,
            "widths": dataset.widths,
            "checksum": checksum,
            "seeds": [plan.seed + i for i in range(plan.splits if dataset.test is None else 1)],
            "note": " ".join(str(note) for note in notes if note),
            "description": dataset.describe(),
        }
        if dataset.schema and not plan.published:  # a file whose layout had to be worked out
            log.info("%s", dataset.describe())
    lines = [f"{', '.join(titles)}: {why}" for why, titles in by_reason(comparison.missing).items()]
    if not datasets:
        raise InputError("\n  ".join(["No dataset could be loaded.", *lines]))
    for line in lines:
        log.warning("Left out %s", line)
    return datasets


def by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    """The names that share each reason."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    return groups


def _run(
    cells: list[Cell], datasets: dict[str, Dataset], memory: Any, finish: Callable[[Cell, Result], None]
) -> None:
    workspace = Workspace.open(memory)
    engine = workspace.engine
    share = workspace.budget.total // engine.threads
    refs = {title: ship(dataset) for title, dataset in datasets.items()}

    def is_small(cell: Cell) -> bool:
        dataset = datasets[cell.dataset]
        if dataset.n_rows >= LARGE_ROWS or any(map(stays_on_disk, dataset.views)):
            return False
        # Room for the matrices that a search or a dense model works on.
        return share >= max(SMALLEST, 64 * dataset.n_rows**2)

    def run_as_task(cell: Cell) -> None:
        call = Call(attempt, [refs[cell.dataset]], cell.column.build(cell.seed, share), cell)
        finish(cell, *engine.run([call]))

    # The longest start first, so that no slot is left alone with one at the end.
    small = sorted(filter(is_small, cells), key=lambda cell: -datasets[cell.dataset].n_rows)
    _side_by_side(run_as_task, small, engine.slots)
    for cell in cells:
        if not is_small(cell):
            finish(cell, attempt(datasets[cell.dataset], cell.column.build(cell.seed, memory), cell))


def _side_by_side(run: Callable[[Cell], None], cells: Sequence[Cell], slots: int) -> None:
    """Keep every slot busy. Waves of cells would wait for their slowest before any was stored."""
    queue = deque(cells)

    def drain() -> None:
        while True:
            try:
                cell = queue.popleft()
            except IndexError:
                return
            run(cell)

    try:
        list(Engine(slots).run(Call(drain) for _ in range(slots)))
    finally:
        queue.clear()  # after an interrupt, the other threads stop too
