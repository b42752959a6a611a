"""The whole default command, from a file to its report, against CatBoost's default fit alone.

    python benchmarks/whole_command.py [six|tabarena|million|additions] [--sets NAME ...]

CatBoost gets the run's own training rows, in memory, and every core, for at most five minutes. The error is
1 - AUC for two classes, log loss for more, and RMSE for numbers. `additions` shows what intervals,
probabilities, the threshold and importance add to the command. All but `million` need RKMFLOW_DATA.
"""

import json
import os
import tempfile
import threading
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import rkmflow
import tabarena
from harness import command_line, measure, process, ratio, show, timed

SIX = ("pol", "credit_default", "magic", "covertype", "california", "adult")
BARE = ("importance=false", "model.probability=false", "model.threshold=null")
CATBOOST_SECONDS = 300
LARGE_ROWS = 10_000


def write_table(name, folder):
    arrays = np.load(Path(os.environ["RKMFLOW_DATA"]) / "benchmark/tabular" / f"{name}.npz")
    table = pd.DataFrame(arrays["X"]).add_prefix("x")
    for column in table.columns[arrays.get("categorical", np.empty(0, int))]:
        table[column] = "c" + table[column].astype(int).astype(str)
    path = folder / f"{name}.csv"
    table.assign(target=arrays["y"]).sample(frac=1, random_state=0).to_csv(path, index=False)
    return path


def write_million(folder):
    shape = {"n_informative": 10, "n_redundant": 4, "n_clusters_per_class": 4}
    X, y = make_classification(1_000_000, 20, flip_y=0.05, random_state=1, **shape)
    path = folder / "million.parquet"
    pd.DataFrame(X).add_prefix("x").assign(target=y).to_parquet(path)
    return path


def command(table, folder, *options):
    """The figures of one run."""
    data = ["data=file", f"data.path={table}", "data.label=target"] if table else []
    figures, _ = process("-m", "rkmflow", *data, *options, f"hydra.run.dir={folder}", "overwrite=true")
    results = json.loads((folder / "results.json").read_text("utf-8"))
    if "rmse" in results:
        error = results["rmse"]
    else:
        error = 1 - results["auc"] if len(results["classes"]) == 2 else results["log_loss"]
    fitting = results["seconds"]["fit"] + results["seconds"].get("search", 0)
    return figures | {"fitting": fitting, "error": error, "rows": results["n_train"] + results["n_test"]}


def give_up():
    """End CatBoost's process with its figures so far. A callback would slow it down."""
    print(json.dumps({"seconds": CATBOOST_SECONDS, "error": np.nan}), flush=True)
    os._exit(0)


def catboost(table, predictions, target):
    from catboost import CatBoostClassifier, CatBoostRegressor

    rows = pd.read_csv(table) if table.endswith(".csv") else pd.read_parquet(table)
    texts = list(rows.drop(columns="target").select_dtypes(exclude="number"))
    rows[texts] = rows[texts].astype(object).fillna("blank").astype(str)
    task, kind = "regression", CatBoostRegressor
    if target == "classes":
        rows["target"] = rows.target.astype(str)
        task, kind = "binary" if rows.target.nunique() == 2 else "multiclass", CatBoostClassifier
    held_out = pd.read_csv(predictions).row
    split = tabarena.Split(task, rows.drop(held_out), rows.loc[held_out])
    features = split.train.drop(columns="target")
    model = kind(verbose=False, allow_writing_files=False, cat_features=texts)
    limit = threading.Timer(CATBOOST_SECONDS, give_up)
    limit.daemon = True
    limit.start()
    _, seconds = timed(lambda: model.fit(features, split.train.target))
    limit.cancel()
    return {"seconds": seconds, "error": tabarena.error_of(split, model, split.test.drop(columns="target"))}


def race(tables, run):
    """``tables`` maps each file to its kind of target."""
    speeds, errors, large_speeds = [], [], []
    for table, target in tables.items():
        print(table.stem)
        ours = command(table, run, f"data.target={target}")
        show("rkmflow, the whole command", ours)
        given = {"table": str(table), "predictions": str(run / "predictions.csv"), "target": target}
        peer = measure("CatBoost, fit", "whole_command.catboost", **given)
        speeds.append(peer["seconds"] / ours["seconds"])
        errors.append(ours["error"] / peer["error"])
        if ours["rows"] > LARGE_ROWS:
            large_speeds.append(speeds[-1])
    ratio("CatBoost's time over ours, geometric mean", geometric_mean(speeds))
    if large_speeds:
        ratio(f"the same for the slowest table of over {LARGE_ROWS:,} rows", min(large_speeds))
    ratio("our error over CatBoost's, geometric mean", np.exp(np.nanmean(np.log(errors))))


def additions(table, run):
    full, bare = (command(table, run, *extra)["seconds"] for extra in ((), BARE))
    name = table.stem if table else "breast_cancer"
    ratio(f"{name}: the default command over one with no additions", full / bare, "at most 1.2")


def main():
    parser = command_line(__doc__)
    parser.add_argument(
        "suite", nargs="?", choices=["six", "tabarena", "million", "additions"], default="six"
    )
    parser.add_argument("--sets", nargs="+", help="only the tables of these names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = folder / "run"
        measure(None, "whole_command.compile_loops")
        if options.suite == "six":
            race({write_table(name, folder): "classes" for name in options.sets or SIX}, run)
        elif options.suite == "tabarena":
            tasks = tabarena.tables().task
            targets = (
                tasks[options.sets or tasks.index].eq("regression").map({True: "numbers", False: "classes"})
            )
            race({tabarena.folder() / f"{name}.parquet": target for name, target in targets.items()}, run)
        elif options.suite == "million":
            race({write_million(folder): "classes"}, run)
        else:
            for table in (None, write_table("california", folder)):
                additions(table, run)


def compile_loops():
    """Fill Numba's cache, as the first run of an installation does."""
    X, y = make_classification(3000, random_state=0)
    rkmflow.train(pd.DataFrame(X).add_prefix("x").assign(level=X[:, 0].round().astype(str)), y)
    return {}


if __name__ == "__main__":
    main()
