"""Accuracy when each view of each row is removed with chance 0.3, beside filling the gaps with means.

RKMFLOW_DATA=... python benchmarks/missing_views.py
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from accuracy_sets import load_split, set_names
from rkmflow import MvRKM, RKMSearchCV

CHANCE = 0.3


def with_gaps(views: list[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """A row that would lose every view keeps one, at random."""
    absent = random.random((len(views[0]), len(views))) < CHANCE
    empty = np.flatnonzero(absent.all(axis=1))
    absent[empty, random.integers(len(views), size=len(empty))] = False
    return [np.where(absent[:, [v]], np.nan, view) for v, view in enumerate(views)]


def scores(name: str, seed: int, search: str) -> dict[str, float]:
    split, random = load_split("multiview", name, seed), np.random.default_rng(seed)
    train, test = with_gaps(split.train, random), with_gaps(split.test, random)
    means = [np.nanmean(view, axis=0) for view in train]
    filled_train, filled_test = (
        [np.where(np.isnan(view), mean, view) for view, mean in zip(side, means, strict=True)]
        for side in (train, test)
    )
    if search == "grid":  # a fixed kernel needs standardised columns
        scalers = [StandardScaler().fit(view) for view in train]
        train, test, filled_train, filled_test = (
            [scaler.transform(view) for scaler, view in zip(scalers, side, strict=True)]
            for side in (train, test, filled_train, filled_test)
        )
        model = RKMSearchCV(MvRKM(), "grid", random_state=seed).fit(filled_train, split.y).best_estimator_
    else:
        model = MvRKM(kernel="learned", random_state=seed).fit(filled_train, split.y)
    by_means = 100 * model.score(filled_test, split.truth)
    return {
        "filled with means": by_means,
        "rkmflow": 100 * model.fit(train, split.y).score(test, split.truth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", nargs="+", help="only the sets of these names")
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the splits")
    parser.add_argument("--search", choices=["auto", "grid"], default="auto", help="learn or tune the kernel")
    options = parser.parse_args()
    rows = []
    for seed, name in product(options.splits, options.sets or set_names("multiview")):
        rows.append({"set": name} | scores(name, seed, options.search))
        print(f"split {seed}: {rows[-1]}", flush=True)
    table = pd.DataFrame(rows).groupby("set").mean()
    table.loc["mean"] = table.mean()
    print(table.assign(gain=table["rkmflow"] - table["filled with means"]).round(1).to_string())


if __name__ == "__main__":
    main()
