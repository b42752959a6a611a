"""Accuracy of the defaults, beside boosted trees, a random forest and xRFM.

    pip install catboost lightgbm xrfm
    RKMFLOW_DATA=... python benchmarks/accuracy.py run --suites tables --contenders mvrkm catboost
    RKMFLOW_DATA=... python benchmarks/accuracy.py table

Each score is kept in a file of its own under ``--cache``, so a run that is stopped goes on where it was.
After a change to the code, delete the folders of our own contenders there.
"""

import argparse
import json
import time
from functools import partial
from itertools import product
from pathlib import Path

import dask
import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from threadpoolctl import threadpool_limits

import accuracy_peers as peers
import rkmflow
from accuracy_sets import SUITES, Split, load_split, set_names
from accuracy_tables import print_tables


def ours(split: Split, model: str, search: str = "auto") -> np.ndarray:
    """A run with the defaults, except that it tunes no threshold, since accuracy is the metric here."""
    train, test = (
        ([frame] for frame in peers.frames(split)) if split.categorical else (split.train, split.test)
    )
    target = "numbers" if split.regression else "classes"
    dataset = rkmflow.Dataset(train, split.y, scaling=split.scaling, target=target)
    options = {"model": model} if split.regression else {"model": model, "threshold": None}
    run = rkmflow.train(dataset, search=search, evaluate="none", importance=False, seed=split.seed, **options)
    return run.model.predict(test)


CONTENDERS = {
    "auto": partial(ours, model="auto"),
    "mvrkm": partial(ours, model="mvrkm"),
    "tmvrkm": partial(ours, model="tmvrkm"),
    "mvrkm_grid": partial(ours, model="mvrkm", search="grid"),
    "catboost": peers.catboost,
    "lightgbm": peers.lightgbm,
    "lightgbm_tuned": peers.lightgbm_tuned,
    "forest": peers.forest,
    "xrfm": peers.xrfm,
}
TREES = ["catboost", "lightgbm", "lightgbm_tuned", "forest"]
LINE_UPS = {
    "tables": list(CONTENDERS),
    "large": ["auto", "mvrkm", "mvrkm_grid", *TREES],
    "regression": ["auto", *TREES, "xrfm"],
    "large_regression": ["auto", *TREES],
    "multiview": ["auto", "mvrkm", "tmvrkm", "mvrkm_grid"],
    "small": ["auto", "mvrkm", "tmvrkm", "mvrkm_grid"],
    "awa": ["auto", "mvrkm", "tmvrkm", "mvrkm_grid"],
}
"""Who runs on each suite, unless ``--contenders`` says otherwise."""


def cell_path(cache: Path, contender: str, suite: str, name: str, seed: int) -> Path:
    return cache / contender / f"{suite}-{name}-{seed}.json"


def run_cell(cache: Path, contender: str, suite: str, name: str, seed: int) -> None:
    if (path := cell_path(cache, contender, suite, name, seed)).exists():
        return
    predict, split = CONTENDERS[contender], load_split(suite, name, seed)
    if contender == "lightgbm_tuned":
        run_cell(cache, "auto", suite, name, seed)
        ours = json.loads(cell_path(cache, "auto", suite, name, seed).read_text())
        predict = partial(predict, seconds=ours["seconds"])
    start = time.process_time()
    with threadpool_limits(1), dask.config.set(num_workers=1):
        predictions = predict(split)
    seconds = time.process_time() - start
    score = 100 * (r2_score if split.regression else accuracy_score)(split.truth, predictions)
    cell = {"contender": contender, "suite": suite, "set": name, "seed": seed}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(cell | {"score": score, "seconds": seconds}))
    print(f"{suite} {name} split {seed}: {contender} {score:.2f} in {seconds:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS)
    parser.add_argument("--sets", nargs="+", help="only the sets of these names")
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the splits")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rkmflow-accuracy")
    options = parser.parse_args()
    if options.action == "table":
        print_tables(options.cache, options.suites, options.contenders or list(CONTENDERS), options.splits)
        return
    for seed, suite in product(options.splits, options.suites):
        for name, contender in product(set_names(suite), options.contenders or LINE_UPS[suite]):
            if not options.sets or name in options.sets:
                run_cell(options.cache, contender, suite, name, seed)


if __name__ == "__main__":
    main()
