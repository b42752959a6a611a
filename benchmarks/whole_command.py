"""The whole default command, from a CSV file to its report, against CatBoost's default fit alone.

    python benchmarks/whole_command.py [--sets NAME ...] [--rows N]

CatBoost gets the run's own training rows, in memory, and every core. The second part shows what intervals,
probabilities, the threshold and importance add to the command. RKMFLOW_DATA must hold benchmark/tabular.
"""

import json
import os
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from harness import command_line, measure, process, ratio, show, timed

SETS = ("california", "covertype", "magic", "pol", "credit_default", "adult")
BARE = ("importance=false", "model.probability=false", "model.threshold=null")


def write_table(name, rows, folder):
    arrays = np.load(Path(os.environ["RKMFLOW_DATA"]) / "benchmark/tabular" / f"{name}.npz")
    table = pd.DataFrame(arrays["X"]).add_prefix("x")
    for column in table.columns[arrays.get("categorical", np.empty(0, int))]:
        table[column] = "c" + table[column].astype(int).astype(str)
    table["label"] = arrays["y"]
    path = folder / f"{name}.csv"
    table.sample(min(rows, len(table)), random_state=0).to_csv(path, index=False)
    return path


def command(table, folder, *options):
    """The figures of one run, and its results."""
    data = ["data=file", f"data.path={table}", "data.label=label"] if table else []
    figures, _ = process("-m", "rkmflow", *data, *options, f"hydra.run.dir={folder}", "overwrite=true")
    results = json.loads((folder / "results.json").read_text("utf-8"))
    return figures | {"accuracy": results["accuracy"]} | results["seconds"], results


def catboost(table, predictions):
    from catboost import CatBoostClassifier

    rows, held_out = pd.read_csv(table), pd.read_csv(predictions).row
    labels, train = rows.pop("label"), rows.index.difference(held_out)
    texts = [name for name in rows if not pd.api.types.is_numeric_dtype(rows[name])]
    model = CatBoostClassifier(verbose=False, allow_writing_files=False, cat_features=texts)
    _, seconds = timed(lambda: model.fit(rows.loc[train], labels[train]))
    return {"seconds": seconds, "accuracy": model.score(rows.loc[held_out], labels[held_out])}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--rows", type=int, default=50_000, help="the most rows of each table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, speeds, gains = Path(scratch), [], []
        tables = [write_table(name, options.rows, folder) for name in options.sets]
        command(None, folder / "run")  # compiles the loops, once for an installation
        for table in tables:
            ours, results = command(table, folder / "run")
            print(f"{table.stem}: {results['n_train'] + results['n_test']:,} rows")
            show("rkmflow, the whole command", ours)
            predictions = str(folder / "run/predictions.csv")
            peer = measure(
                "CatBoost, fit", "whole_command.catboost", table=str(table), predictions=predictions
            )
            speeds.append(peer["seconds"] / ours["seconds"])
            gains.append(100 * (ours["accuracy"] - peer["accuracy"]))
        ratio("CatBoost's time over ours, geometric mean", geometric_mean(speeds), "at least 1")
        ratio("our accuracy minus CatBoost's, mean points", np.mean(gains))

        for table in (None, tables[0]):
            full, bare = (command(table, folder / "run", *extra)[0]["seconds"] for extra in ((), BARE))
            name = table.stem if table else "breast_cancer"
            ratio(f"{name}: the default command over one with no additions", full / bare, "at most 1.2")


if __name__ == "__main__":
    main()
