"""Running a comparison: every model on every split of every dataset, with the cells spread over Dask."""

import hashlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from rkmflow.data.coded import stays_on_disk
from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import check_trainable, folds_of, grouped
from rkmflow.errors import InputError, RKMFlowError
from rkmflow.estimator.target import ClassTarget, Target
from rkmflow.experiments.comparison.cells import Cell, CellScores, Failure, attempt
from rkmflow.experiments.comparison.papers import Published, published
from rkmflow.experiments.comparison.plan import ComparisonPlan, DatasetSource
from rkmflow.experiments.comparison.store import CellStore
from rkmflow.runtime.budget import SMALLEST
from rkmflow.runtime.engine import Call, Engine, ship
from rkmflow.runtime.progress import log, progress
from rkmflow.runtime.workspace import Workspace
from rkmflow.search.scoring import no_candidate_warnings

LARGE_ROWS = 10_000
"""From here on a dataset's cells take turns, and each spreads its own work over Dask."""

Result = CellScores | Failure


@dataclass
class DatasetFacts:
    """What the report says of a dataset that was loaded."""

    rows: int
    widths: list[int]
    checksum: str
    seeds: list[int]
    note: str = ""
    description: str = ""
    groups: int | None = None
    """Their number, if some rows had to stay together."""
    own_test: bool = False
    by_time: bool = False


@dataclass
class Comparison:
    plan: ComparisonPlan
    published: Published | None = None
    datasets: dict[str, DatasetFacts] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Why a dataset could not be loaded, by title."""
    results: list[tuple[Cell, Result]] = field(default_factory=list)
    reused: int = 0
    """How many of the results an earlier run had stored."""
    target: str = ClassTarget.kind

    @property
    def baseline(self) -> str:
        """The trivial model, in words."""
        return Target.named(self.target).baseline

    @property
    def failures(self) -> list[tuple[Cell, Failure]]:
        return [(cell, result) for cell, result in self.results if isinstance(result, Failure)]

    @property
    def outcomes(self) -> list[tuple[Cell, CellScores]]:
        return [(cell, result) for cell, result in self.results if isinstance(result, CellScores)]

    @property
    def notes(self) -> dict[str, list[str]]:
        """The datasets that share each note."""
        return by_reason({title: facts.note for title, facts in self.datasets.items() if facts.note})

    def absence(self, dataset: str, model: str) -> str:
        """Why a table has no entry here: a cell failed, or the metric is not defined for its predictions."""
        failed = any((cell.dataset, cell.contender.title) == (dataset, model) for cell, _ in self.failures)
        return "failed" if failed else "n/a"


def run_comparison(plan: ComparisonPlan, store: CellStore | None = None) -> Comparison:
    """Run the cells that ``store`` does not hold yet. Those that fail are tried again by the next run."""
    comparison = Comparison(plan, published(plan.published) if plan.published else None)
    datasets = _load(comparison)
    comparison.target = _one_target(datasets)
    plan = comparison.plan = plan.suited_to(comparison.target)
    cells = [cell for title, dataset in datasets.items() for cell in _cells(comparison, title, dataset)]
    keys = [cell.key for cell in cells]
    results: dict[str, Result] = {}
    if store:
        results = {key: found for key in keys if (found := store.get(key))}
        for title in store.changed({title: facts.checksum for title, facts in comparison.datasets.items()}):
            log.warning(
                "%s has changed since the last run, so none of that run's cells for it are used.", title
            )
    comparison.reused = sum(key in results for key in keys)
    log.info("%d cells%s", len(cells), f", of which {comparison.reused} are stored" * bool(comparison.reused))
    waiting = {key: cell for key, cell in zip(keys, cells, strict=True) if key not in results}
    lock = threading.Lock()
    reported = set()

    # Most warnings come from a search's hopeless candidates. Each outcome says if its final fit converged.
    with progress("comparing", total=len(waiting)) as bar, no_candidate_warnings():

        def finish(key: str, result: Result) -> None:
            if store and isinstance(result, CellScores):
                store.put(key, result)
            with lock:
                results[key] = result
                bar.update()
                if isinstance(result, Failure) and result not in reported:
                    reported.add(result)
                    log.warning("%s failed: %s", waiting[key], result.message)

        _run(waiting, datasets, plan.memory, finish)
    comparison.results = [(cell, results[key]) for key, cell in zip(keys, cells, strict=True)]
    return comparison


def _load(comparison: Comparison) -> dict[str, Dataset]:
    plan = comparison.plan
    datasets = {}
    first_with: dict[str, str] = {}
    for source in progress("loading", plan.sources):
        try:
            dataset, facts = _load_one(source, plan)
        except RKMFlowError as error:
            comparison.missing[source.title] = str(error)
            continue
        title = dataset.name if source.provisional_title else source.title
        if (twin := first_with.setdefault(facts.checksum, title)) != title and not source.note:
            facts.note = f"The same data as {twin}. {facts.note}".strip()
        datasets[title] = dataset
        comparison.datasets[title] = facts
        if dataset.schema and not plan.published:  # a file whose layout had to be worked out
            log.info("%s", facts.description)
    lines = [f"{', '.join(titles)}: {why}" for why, titles in by_reason(comparison.missing).items()]
    if not datasets:
        raise InputError("\n  ".join(["No dataset could be loaded.", *lines]))
    for line in lines:
        log.warning("Left out %s", line)
    return datasets


def _load_one(source: DatasetSource, plan: ComparisonPlan) -> tuple[Dataset, DatasetFacts]:
    as_read = source.load(plan.target).persisted(plan.memory)
    check_trainable(as_read)
    if as_read.target not in plan.metric_kinds:
        as_read = as_read.with_target(plan.metric_kinds[0])
    checksum = as_read.checksum()
    dataset = grouped(as_read, plan.keep_together)
    own_test = dataset.test is not None
    groups = len(np.unique(np.asarray(dataset.groups)))
    by_time = dataset.split_times is not None
    if plan.method.cv_folds and not own_test:
        folds_of(dataset, plan.method.cv_folds, plan.seed)  # refuses rows that cannot be divided
    notes = [source.note] if source.note else []
    notes += [f"{note[0].upper()}{note[1:]}." for note in dataset.notes[len(as_read.notes) :]]
    notes += ["Has its own test rows, so there is one split."] * own_test
    return dataset, DatasetFacts(
        rows=dataset.n_rows,
        widths=dataset.widths,
        checksum=checksum,
        seeds=[plan.seed + i for i in range(1 if own_test or by_time else plan.splits)],
        note=" ".join(map(str, notes)),
        description=dataset.describe(),
        groups=groups if groups < dataset.n_rows else None,
        own_test=own_test,
        by_time=by_time,
    )


def _one_target(datasets: dict[str, Dataset]) -> str:
    kinds = by_reason({title: dataset.target for title, dataset in datasets.items()})
    for kind in kinds:
        if all(map(Target.named(kind).includes, kinds)):
            return kind
    found = "; ".join(f"{kind} in {', '.join(titles)}" for kind, titles in kinds.items())
    raise InputError(
        f"The labels are of two kinds, which no one metric scores: {found}. Compare them separately, or "
        "name a metric, and all are read as it needs."
    )


def _cells(comparison: Comparison, title: str, dataset: Dataset) -> list[Cell]:
    plan = comparison.plan
    facts = comparison.datasets[title]
    # An id that repeats is no part of the checksum, and neither is whether groups were honoured.
    held_out = dataset.test.row_numbers if dataset.test else np.arange(0)
    layout = np.concatenate([np.asarray(dataset.groups), held_out]).astype("<i8").tobytes()
    if dataset.split_times is not None:
        layout += dataset.split_times.astype("<f8").tobytes()
    fingerprint = hashlib.sha256(f"{facts.checksum} {dataset.target} {dataset.scaling}".encode() + layout)
    count = None if facts.own_test else plan.method.cv_folds
    splits = [
        (seed, fold)
        for seed in facts.seeds
        for fold in (range(1, len(folds_of(dataset, count, seed)) + 1) if count else [None])
    ]
    return [
        Cell(title, fingerprint.hexdigest(), contender, plan.method, seed, float(noise), fold)
        for noise, (seed, fold), contender in product(plan.noise, splits, plan.contenders)
    ]


def by_reason(reasons: dict[str, str]) -> dict[str, list[str]]:
    """The names that share each reason."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    return groups


def _run(
    cells: dict[str, Cell],
    datasets: dict[str, Dataset],
    memory: str | int,
    finish: Callable[[str, Result], None],
) -> None:
    workspace = Workspace.open(memory)
    engine = workspace.engine
    share = workspace.budget.total // engine.threads
    refs = {title: ship(dataset) for title, dataset in datasets.items()}

    def is_small(key: str) -> bool:
        dataset = datasets[cells[key].dataset]
        if dataset.n_rows >= LARGE_ROWS or any(map(stays_on_disk, dataset.views)):
            return False
        # Room for the matrices that a search or a dense model works on.
        return share >= max(SMALLEST, 64 * dataset.n_rows**2)

    in_turn = [key for key in cells if not is_small(key)]

    def run_as_task(key: str) -> None:
        cell = cells[key]
        [result] = engine.run(
            [Call(attempt, [refs[cell.dataset]], cell.contender.build(cell.seed, share), cell)]
        )
        if isinstance(result, Failure) and result.over_budget and engine.threads > 1:
            in_turn.append(key)  # the whole budget may do
        else:
            finish(key, result)

    # The longest start first, so that no slot is left alone with one at the end.
    small = sorted(filter(is_small, cells), key=lambda key: -datasets[cells[key].dataset].n_rows)
    _side_by_side(run_as_task, small, engine.slots)
    for key in in_turn:
        cell = cells[key]
        finish(key, attempt(datasets[cell.dataset], cell.contender.build(cell.seed, memory), cell))


def _side_by_side(run: Callable[[str], None], keys: Sequence[str], slots: int) -> None:
    """Keep every slot busy. Waves of cells would wait for their slowest before any was stored."""
    queue = deque(keys)

    def drain() -> None:
        while True:
            try:
                key = queue.popleft()
            except IndexError:
                return
            run(key)

    try:
        list(Engine(slots).run(Call(drain) for _ in range(slots)))
    finally:
        queue.clear()  # after an interrupt, the other threads stop too
