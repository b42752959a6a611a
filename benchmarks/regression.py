"""The default regression run: its R2 beside CatBoost's, and how often its 90% intervals hold the truth.

    pip install catboost
    RKMFLOW_DATA=... python benchmarks/regression.py --suites regression large_regression

CatBoost's scores are shared with accuracy.py, through ``--cache``.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.metrics import r2_score

import rkmflow
from accuracy import cell_path, run_cell
from accuracy_peers import frames
from accuracy_sets import load_split, set_names


def scores(suite: str, name: str, seed: int, cache: Path) -> dict[str, float]:
    split = load_split(suite, name, seed)
    train, test = frames(split)
    model = rkmflow.train(
        train, split.y, target="numbers", evaluate="none", importance=False, seed=seed
    ).model
    low, high = model.predict_interval(test, level=0.9).T
    run_cell(cache, "catboost", suite, name, seed)
    return {
        "CatBoost": json.loads(cell_path(cache, "catboost", suite, name, seed).read_text())["score"],
        "rkmflow": 100 * r2_score(split.truth, model.predict(test)),
        "coverage": 100 * float(((low <= split.truth) & (split.truth <= high)).mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    suites = ["regression", "large_regression"]
    parser.add_argument("--suites", nargs="+", default=suites, choices=suites)
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the splits")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rkmflow-accuracy")
    options = parser.parse_args()
    for suite in options.suites:
        rows = []
        for seed, name in product(options.splits, set_names(suite)):
            rows.append({"set": name} | scores(suite, name, seed, options.cache))
            print(f"{suite} split {seed}: {rows[-1]}", flush=True)
        table = pd.DataFrame(rows).groupby("set").mean()
        table.loc["mean"] = table.mean()
        print(table.round(1).to_string())


if __name__ == "__main__":
    main()
