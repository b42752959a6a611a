"""How often 90% prediction intervals hold the truth in each fifth of the predictions and pattern of views.

    RKMFLOW_DATA=... python benchmarks/prediction_intervals.py --splits 0 1 2

"width" is relative to the narrowest interval of one width that holds 90% of the same test rows, which no
method can know in advance. For the patterns, each table's columns are dealt into two views. Without
RKMFLOW_DATA only the generated tables are run.
"""

import argparse
import os
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import rkmflow
from accuracy_sets import Split, load_split, set_names

LEVEL = 0.9
GENERATED_ROWS = 2000


def generated(seed: int) -> Iterator[tuple[str, Split]]:
    random = np.random.default_rng(seed)
    X = random.normal(size=(GENERATED_ROWS + 4000, 6))
    size = np.exp(0.7 * X[:, 0] + 0.4 * X[:, 1])
    costs = size * random.gamma(2, 0.5, len(X))
    outcomes = {
        "generated: growing noise": 3 * X[:, 0] + X[:, 1] + 0.3 * size * random.normal(size=len(X)),
        "generated: costs": costs,
        "generated: counts": random.poisson(3 * costs).astype(float),
    }
    train, test = slice(GENERATED_ROWS), slice(GENERATED_ROWS, None)
    for name, y in outcomes.items():
        yield name, Split([X[train]], [X[test]], y[train], y[test], regression=True, seed=seed)


def tables(seed: int) -> Iterator[tuple[str, Split]]:
    yield from generated(seed)
    if "RKMFLOW_DATA" in os.environ:
        yield from ((name, load_split("regression", name, seed)) for name in set_names("regression"))


def trained(views: list[np.ndarray], split: Split) -> rkmflow.PreparedModel:
    data = rkmflow.Dataset(views, split.y, target="numbers")
    return rkmflow.train(data, model="regressor", evaluate="none", importance=False, seed=split.seed).model


def covered(bounds: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 100.0 * ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))


def measure(split: Split) -> dict[str, float]:
    model = trained(split.train, split)
    predicted, bounds = model.predict(split.test), model.predict_interval(split.test, LEVEL)
    inside = covered(bounds, split.truth)
    fifths = np.array_split(inside[np.argsort(predicted)], 5)
    found = {"all": inside.mean()} | {f"fifth {i + 1}": rows.mean() for i, rows in enumerate(fifths)}
    found["width"] = np.diff(bounds).mean() / (2 * np.quantile(np.abs(split.truth - predicted), LEVEL))

    [train], [test] = split.train, split.test
    model = trained([train[:, ::2], train[:, 1::2]], split)
    for name, views in (("view 1 alone", [test[:, ::2], None]), ("view 2 alone", [None, test[:, 1::2]])):
        found[name] = covered(model.predict_interval(views, LEVEL), split.truth).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--splits", nargs="+", type=int, default=[0], help="the seeds of the splits")
    warnings.simplefilter("ignore")
    seeds = parser.parse_args().splits
    rows = [{"table": name} | measure(split) for seed in seeds for name, split in tables(seed)]
    table = pd.DataFrame(rows).groupby("table", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.round(1).assign(width=table["width"].round(2)).to_string())


if __name__ == "__main__":
    main()
