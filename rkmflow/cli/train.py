"""``task=train``: split, preprocess, search, fit, test, and write the run folder."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from rkmflow.cli.resume import RunRecord
from rkmflow.cli.settings import Settings
from rkmflow.data.csv_output import write_csv
from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import split
from rkmflow.estimator.base import Classifier
from rkmflow.estimator.labels import stratified_folds
from rkmflow.estimator.training import TrainingData
from rkmflow.experiments.old_evaluation import measure, plain, prediction_columns, row_columns, view_shares
from rkmflow.experiments.prepared import PreparedModel, check_saveable, preprocessor_for
from rkmflow.experiments.provenance import versions
from rkmflow.files import write_text
from rkmflow.report.training import write_training_report
from rkmflow.runtime.progress import log
from rkmflow.search.estimator import RKMSearchCV
from rkmflow.solvers.checkpoint import checkpoints


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 3)


def _searcher(settings: Settings, model: Classifier) -> RKMSearchCV | None:
    search = settings.search
    if search["name"] == "none":
        return None
    searcher = RKMSearchCV(
        clone(model),
        search["name"],
        fixed=settings.fixed,
        scoring=search["scoring"],
        halving=search["halving"],
        random_state=settings.config["seed"],
    )
    return searcher if any(searcher.spaces()) else None


def _scored(results: dict[str, Any]) -> list[dict[str, Any]]:
    scored = zip(results["params"], results["mean_test_score"], strict=True)
    return [{"params": params, "score": score} for params, score in scored]


def _search(
    searcher: RKMSearchCV, folds: int | None, model: Classifier, data: TrainingData, train: Dataset
) -> dict[str, Any]:
    searcher.cv = folds and stratified_folds(data.labels, folds, searcher.random_state)
    searcher.search(model, data, np.asarray(train.labels))
    sample, last = searcher.sample_results_, searcher.cv_results_
    return plain(
        {
            "name": searcher.param_grid,
            "scoring": searcher.scoring,
            "best_params": searcher.best_params_,
            "best_score": searcher.best_score_,
            "rows": searcher.n_rows_,
            "folds": searcher.n_splits_,
            "candidates": _scored(sample or last),
            "play_off": sample and _scored(last),
        }
    )


def run(settings: Settings, record: RunRecord) -> None:
    config, folder, seconds = settings.config, record.folder, dict[str, float]()
    model = settings.build_model()
    searcher = _searcher(settings, model)
    with _timed(seconds, "load"):
        dataset = settings.load_dataset()
        log.info("%s", dataset.describe())
        train, test = split(dataset, config["test_size"], config["seed"])
        record.check_data(checksum := dataset.checksum())
        widths = dataset.widths
        del dataset
        prepared = PreparedModel(preprocessor_for(model, train, config["scaling"], config["seed"]), model)
        log.info("%s", "\n".join(f"  {line}" for line in prepared.preprocessor.describe()))
        test_views = prepared.preprocessor.transform(test)  # refuses bad test rows before any solving
        check_saveable(prepared, train)
        data = model.read_training(prepared.preprocessor.transform(train), train.labels)

    with _timed(seconds, "search"):
        if searcher and not record.get("search"):
            record.note("search", _search(searcher, settings.search["folds"], model, data, train))
        if search := record.get("search"):
            model.set_params(**search["best_params"])
            log.info("%s", _search_line(search))
    with _timed(seconds, "fit"), checkpoints(folder / "checkpoints", config["checkpoint_every"]):
        model.fit_data(data)
    del data
    prepared.save(folder / "model.rkm")
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)

    with _timed(seconds, "predict"):
        decisions = model.decision_function(test_views)
    write_csv(folder / "predictions.csv", prediction_columns(model, test, decisions))
    if getattr(model, "row_weights_", None) is not None:
        write_csv(
            folder / "weights.csv", row_columns(train) | {"label": train.labels, "weight": model.weights_}
        )  # type: ignore[attr-defined]
    else:
        _drop_earlier_weights(folder / "weights.csv")
    names = train.view_names or [f"view {v + 1}" for v in range(len(widths))]
    results = {
        "model": config["model"]["plugin"],
        "dataset": train.name,
        **measure(model.classes_, np.asarray(test.labels), decisions),
        "n_train": train.n_rows,
        "n_test": test.n_rows,
        "views": widths,
        "view_names": [*names, "PCA"][: len(test_views)] if model.multiview else [" + ".join(names)],
        "params": model.get_params(deep=False),
        "sigma": getattr(model, "sigma_", None),
        "converged": getattr(model, "converged_", True),
        "solves": [asdict(report) for report in getattr(model, "reports_", [])],
        "search": search,
        "view_weights": getattr(model, "view_weights_", None),
        "view_shares": view_shares(prepared, test),
        "preprocessing": prepared.preprocessor.describe(),
        "seconds": seconds,
        "seed": config["seed"],
        "checksum": checksum,
        "versions": versions(),
        "config": config,
    }
    results = plain(results)
    write_text(folder / "results.json", json.dumps(results, indent=1, ensure_ascii=False))
    write_training_report(folder / "report.html", results)
    print(_summary(type(model).__name__, results, folder))


def _drop_earlier_weights(path: Path) -> None:
    """A reused folder may hold an earlier run's file, which would mislead, or the user's own of that name."""
    if path.is_file():
        with path.open("rb") as file:
            ours = file.readline(100) in (b"row,label,weight\n", b"row,id,label,weight\n")
        if ours:
            path.unlink()


def _search_line(search: dict[str, Any]) -> str:
    best = ", ".join(
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in search["best_params"].items()
    )
    then = f" on a sample, then {len(search['play_off'])}" if search["play_off"] else ""
    return (
        f"Search: {len(search['candidates'])} candidates{then} on {search['rows']:,} rows; best {best} "
        f"(validation {search['scoring']} {search['best_score']:.4f})"
    )


def _summary(name: str, results: dict[str, Any], folder: Path) -> str:
    scores = {"accuracy": "accuracy", "balanced_accuracy": "balanced", "f1": "F1", "auc": "AUC"}
    sizes = f"{results['n_train']:,} training rows, {results['n_test']:,} held out"
    lines = [
        f"{name} on {results['dataset']}: {sizes}",
        ", ".join(f"{title} {results[key]:.4f}" for key, title in scores.items() if results[key] is not None),
    ]
    state = "converged" if results["converged"] else "NOT CONVERGED"
    if solves := results["solves"]:
        solvers = "/".join(sorted({solve["solver"] for solve in solves}))
        steps = sum(solve["iterations"] for solve in solves)
        residual = max(float("inf") if s["residual"] is None else s["residual"] for s in solves)
        lines.append(
            f"solver {solvers}: {f'{steps} iterations, ' * bool(steps)}residual {residual:.1e}, {state}"
        )
    elif not results["converged"]:
        lines.append(f"solver: {state}")
    for key in ("view_weights", "view_shares"):
        if len(values := results[key] or []) > 1 and set(values) != {1}:
            each = (f"{view} {value:.2f}" for view, value in zip(results["view_names"], values, strict=True))
            lines.append(f"{key.replace('_', ' ')}: {', '.join(each)}")
    lines.append(
        "seconds: " + ", ".join(f"{stage} {value:.1f}" for stage, value in results["seconds"].items())
    )
    return "\n  ".join(lines) + f"\nSaved in {folder}"
