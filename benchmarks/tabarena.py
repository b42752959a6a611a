"""The default run on TabArena's tables, beside CatBoost.

    RKMFLOW_DATA=... python benchmarks/tabarena.py run --size full --contenders auto blend
    RKMFLOW_DATA=... python benchmarks/tabarena.py run --size small --contenders auto catboost
    RKMFLOW_DATA=... python benchmarks/tabarena.py table --size small

The error is TabArena's own: 1 - AUC for two classes, log loss for more, and RMSE for numbers. At full size it
is compared with the published error of CatBoost's default. At the small size CatBoost runs on the same rows.

Each error is kept in a file of its own under ``--cache``, so a run that is stopped goes on where it was.
After a change to the code, delete the folders of our own contenders there.
"""

import argparse
import json
import os
import time
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from threadpoolctl import threadpool_limits

import rkmflow

FOLDS = 3
ONE_FOLD_ABOVE = 40_000
SMALL_TRAINING_ROWS = 2000
SMALL_TEST_ROWS = 10_000
CATBOOST_SECONDS = 120
"""CatBoost stops adding trees after this much CPU time. The table lists where it did."""


@dataclass
class Split:
    task: str
    train: pd.DataFrame
    test: pd.DataFrame


def folder() -> Path:
    return Path(os.environ["RKMFLOW_DATA"]) / "benchmark" / "tabarena"


def tables() -> pd.DataFrame:
    """The index of the tables, smallest first. One of them is a partial copy, and is left out."""
    index = pd.read_csv(folder() / "index.csv", index_col="name")
    return index.drop("NATICUSdroid").sort_values("rows")


def load_split(name: str, size: str, fold: int) -> Split:
    """One of three folds by row, stratified for classes. At the small size both sides are cut down."""
    task = tables().task[name]
    table = pd.read_parquet(folder() / f"{name}.parquet")
    splitter = KFold if task == "regression" else StratifiedKFold
    train, test = list(splitter(FOLDS, shuffle=True, random_state=0).split(table, table.target))[fold]

    def at_most(rows: np.ndarray, count: int) -> pd.DataFrame:
        if size == "small" and len(rows) > count:
            strata = None if task == "regression" else table.target.iloc[rows]
            rows = train_test_split(rows, train_size=count, stratify=strata, random_state=fold)[0]
        return table.iloc[rows].reset_index(drop=True)

    return Split(task, at_most(train, SMALL_TRAINING_ROWS), at_most(test, SMALL_TEST_ROWS))


def error_of(split: Split, model: object, features: pd.DataFrame) -> float:
    truth = split.test.target
    if split.task == "regression":
        return root_mean_squared_error(truth, model.predict(features))
    probabilities = model.predict_proba(features)
    classes = pd.Index(model.classes_).astype(str)
    places = classes.get_indexer(truth.astype(str))
    if split.task == "binary":
        return 1 - roc_auc_score(places, probabilities[:, 1])
    return log_loss(places, probabilities, labels=range(len(classes)))


def ours(split: Split, model: str) -> dict[str, object]:
    target = "numbers" if split.task == "regression" else "classes"
    options = {"label": "target", "target": target, "evaluate": "none", "importance": False}
    run = rkmflow.train(split.train, model=model, **options)
    return {"error": error_of(split, run.model, split.test.drop(columns="target"))}


class Deadline:
    """A callback that stops CatBoost when its time is up."""

    def __init__(self) -> None:
        self.end = time.process_time() + CATBOOST_SECONDS

    def after_iteration(self, info: object) -> bool:
        return time.process_time() < self.end


def catboost(split: Split) -> dict[str, object]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    train, test = (side.drop(columns="target") for side in (split.train, split.test))
    categories = list(train.select_dtypes(exclude="number"))
    for side in (train, test):
        side[categories] = side[categories].astype(object).fillna("blank").astype(str)
    kind = CatBoostRegressor if split.task == "regression" else CatBoostClassifier
    labels = split.train.target if split.task == "regression" else split.train.target.astype(str)
    model = kind(random_seed=0, verbose=False, allow_writing_files=False, thread_count=1)
    deadline = Deadline()
    model.fit(train, labels, cat_features=categories, callbacks=[deadline])
    return {"cut_off": not deadline.after_iteration(None), "error": error_of(split, model, test)}


CONTENDERS = {"catboost": catboost} | {
    model: partial(ours, model=model) for model in ("auto", "blend", "mvrkm")
}


def run_cell(cache: Path, contender: str, size: str, name: str, fold: int) -> None:
    path = cache / contender / f"{size}-{name}-{fold}.json"
    if path.exists():
        return
    split = load_split(name, size, fold)
    start = time.process_time()
    with threadpool_limits(1), dask.config.set(num_workers=1), warnings.catch_warnings(action="ignore"):
        cell = CONTENDERS[contender](split)
    cell |= {"contender": contender, "table": name, "fold": fold, "seconds": time.process_time() - start}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(cell))
    print(f"{name}, fold {fold}: {contender} {cell['error']:.4g} in {cell['seconds']:.1f} s", flush=True)


def published_catboost() -> pd.Series:
    published = pd.read_csv(folder() / "published.csv", index_col="dataset")
    return published.query("model == 'CatBoost' and regime == 'default'").metric_error


def print_table(cache: Path, size: str) -> None:
    """Each contender's mean error over CatBoost's, for each table and as geometric means."""
    cells = pd.DataFrame(json.loads(path.read_text()) for path in sorted(cache.glob(f"*/{size}-*.json")))
    errors = cells.pivot(index=["table", "fold"], columns="contender", values="error")
    if size == "full":
        errors["catboost"] = errors.index.get_level_values("table").map(published_catboost())
    ratios = pd.DataFrame()
    for contender in errors.columns.drop("catboost"):
        means = errors[[contender, "catboost"]].dropna().groupby("table").mean()
        ratios = ratios.join((means[contender] / means.catboost).rename(contender), how="outer")
    index = tables()
    ratios = ratios.reindex(index.index).dropna(how="all")
    developed = index.develop[ratios.index] == "yes"
    lines = {name + " †" * bool(developed[name]): row for name, row in ratios.iterrows()}
    lines |= {
        "**geometric mean**": np.exp(np.log(ratios).mean()),
        "**of the development tables †**": np.exp(np.log(ratios[developed]).mean()),
        "**of the others**": np.exp(np.log(ratios[~developed]).mean()),
        "worst": ratios.max(),
        "tables over 1.1": (ratios > 1.1).sum(),
        "tables": ratios.count(),
        "fits": errors.count()[ratios.columns],
    }
    print(f"| {size} | {' | '.join(ratios.columns)} |\n|---|{'--:|' * ratios.shape[1]}")
    for title, row in lines.items():
        figures = [f"{value:.3f}" if isinstance(value, float) else str(value) for value in row]
        print(f"| {title} | {' | '.join(figures)} |")
    print("\nMean CPU seconds:", cells.groupby("contender").seconds.mean().round(1).to_dict())
    if "cut_off" in cells:
        print("CatBoost was cut off on:", sorted(set(cells.table[cells.cut_off.eq(True)])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--size", choices=["small", "full"], default="small")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["auto"])
    parser.add_argument("--tables", nargs="+", help="only the tables of these names")
    parser.add_argument("--folds", nargs="+", type=int, default=range(FOLDS))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rkmflow-tabarena")
    options = parser.parse_args()
    if options.action == "table":
        print_table(options.cache, options.size)
        return
    index = tables()
    for fold, contender, name in product(options.folds, options.contenders, options.tables or index.index):
        if fold == 0 or index.rows[name] <= ONE_FOLD_ABOVE:
            run_cell(options.cache, contender, options.size, name, fold)


if __name__ == "__main__":
    main()
