"""Accuracy when each view of each row is removed with chance 0.3, beside filling the gaps with means.

RKMFLOW_DATA=... python benchmarks/missing_views.py
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from accuracy_sets import load_split, set_names

from rkmflow import MvRKM

CHANCE = 0.3


def with_gaps(views: list[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """A row that would lose every view keeps one, at random."""
    absent = random.random((len(views[0]), len(views))) < CHANCE
    empty = np.flatnonzero(absent.all(axis=1))
    absent[empty, random.integers(len(views), size=len(empty))] = False
    return [np.where(absent[:, [v]], np.nan, view) for v, view in enumerate(views)]


def scores(name: str, seed: int) -> dict[str, float]:
    split, random = load_split("multiview", name, seed), np.random.default_rng(seed)
    train, test = with_gaps(split.train, random), with_gaps(split.test, random)
    means = [np.nanmean(view, axis=0) for view in train]
    filled_train, filled_test = (
        [np.where(np.isnan(view), mean, view) for view, mean in zip(side, means, strict=True)]
        for side in (train, test)
    )
    model = MvRKM(kernel="learned", random_state=seed)
    return {
        "filled with means": 100 * model.fit(filled_train, split.y).score(filled_test, split.truth),
        "rkmflow": 100 * model.fit(train, split.y).score(test, split.truth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", nargs="+", help="only the sets of these names")
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the splits")
    options = parser.parse_args()
    rows = []
    for seed, name in product(options.splits, options.sets or set_names("multiview")):
        rows.append({"set": name} | scores(name, seed))
        print(f"split {seed}: {rows[-1]}", flush=True)
    table = pd.DataFrame(rows).groupby("set").mean()
    table.loc["mean"] = table.mean()
    print(table.assign(gain=table["rkmflow"] - table["filled with means"]).round(1).to_string())


if __name__ == "__main__":
    main()
