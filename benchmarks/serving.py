"""A saved run's model beside CatBoost's default: the time for one row and for 2,000, and the file's size.

    pip install catboost
    python benchmarks/serving.py

Each table is generated, with 6,000 rows and categories of hundreds of levels. Both models are loaded from
their files, and get one row as a dict. CatBoost takes no dict, so it gets the dict's values as a list, which
is its quickest way, and also as a frame, which finds columns by name as rkmflow does. Ratios are rkmflow's
figure over CatBoost's.
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

import rkmflow

BATCH = 2000
TABLES = {
    "classes, 6 numbers, 5 categories": (True, 6, (600, 300, 120, 12, 4)),
    "numbers, 3 numbers, 3 categories": (False, 3, (900, 200, 30)),
}


def generated(rows: int, numbers: int, levels: tuple[int, ...]) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, numbers)).round(3)).add_prefix("x")
    signal = table["x0"] + table["x1"] * table["x2"] + 0.5 * random.normal(size=rows)
    for j, count in enumerate(levels):
        codes = (count * random.random(rows) ** 2).astype(int)
        table[f"c{j}"] = [f"level {code}" for code in codes]
        signal += 0.5 * random.normal(size=count)[codes]
    return table, signal.to_numpy()


def milliseconds(work: Callable[[], object], repeats: int, timer: Callable[[], float]) -> float:
    work()
    return 1000 * min(timeit.repeat(work, timer=timer, number=repeats, repeat=7)) / repeats


def measure(name: str, rows: int, folder: Path, timer: Callable[[], float]) -> pd.DataFrame:
    has_classes, numbers, levels = TABLES[name]
    table, signal = generated(rows + BATCH, numbers, levels)
    y = signal > 0 if has_classes else signal
    train, new = table[:rows], table[rows:]
    run = rkmflow.train(train.assign(y=y[:rows]), label="y", evaluate="none", importance=False)
    run.model.save(folder / "ours")
    kind = CatBoostClassifier if has_classes else CatBoostRegressor
    categories = list(table.columns[numbers:])
    peer = kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(train, y[:rows])
    peer.save_model(str(folder / "theirs"))

    method = "predict_proba" if has_classes else "predict"
    ours = getattr(rkmflow.load(folder / "ours"), method)
    theirs = getattr(kind().load_model(str(folder / "theirs")), method)
    [row] = new[:1].to_dict("records")
    timed = {
        "one row, ms (CatBoost: a list)": (lambda: ours(row), lambda: theirs(list(row.values())), 50),
        "one row, ms (CatBoost: a frame)": (lambda: ours(row), lambda: theirs(pd.DataFrame([row])), 50),
        f"{BATCH:,} rows, ms": (lambda: ours(new), lambda: theirs(new), 2),
    }
    figures = {
        title: [milliseconds(work, repeats, timer) for work in both]
        for title, (*both, repeats) in timed.items()
    }
    figures["file, MB"] = [(folder / file).stat().st_size / 1e6 for file in ("ours", "theirs")]
    found = pd.DataFrame(figures, index=["rkmflow", "CatBoost"]).T
    return found.assign(ratio=found["rkmflow"] / found["CatBoost"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine, in place of wall time")
    options = parser.parse_args()
    warnings.simplefilter("ignore", rkmflow.DriftWarning)
    timer = time.process_time if options.cpu_time else time.perf_counter
    for name in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            print(name, measure(name, options.rows, Path(folder), timer).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
