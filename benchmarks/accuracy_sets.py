"""The suites of the accuracy benchmark, and the splits that every contender shares."""

import csv
import os
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import rkmflow

COPY_OF_AUS = "checkerboard_Data"


@dataclass(frozen=True)
class Suite:
    folder: str
    most_training_rows: int
    most_test_rows: int
    least_rows: int = 0


SUITES = {
    "tables": Suite("tabular", 2000, 4000),
    "large": Suite("tabular", 20_000, 6000, least_rows=10_001),
    "regression": Suite("regression", 2000, 4000),
    "large_regression": Suite("regression", 20_000, 6000, least_rows=10_001),
    "multiview": Suite("multiview", 2000, 4000),
    "small": Suite("uci", 20_000, 4000),
    "awa": Suite("awa", 20_000, 4000),
}


@dataclass
class Split:
    """Raw views. ``categorical`` lists the first view's columns of category codes."""

    train: list[np.ndarray]
    test: list[np.ndarray]
    y: np.ndarray
    truth: np.ndarray
    regression: bool
    seed: int
    categorical: list[int] = field(default_factory=list)
    scaling: str | list[str] = "standard"
    """What the dataset itself asks for."""


def _folder(suite: str) -> Path:
    root, name = Path(os.environ["RKMFLOW_DATA"]), SUITES[suite].folder
    return root / name if name == "uci" else root / "benchmark" / name


def _arrays(suite: str, name: str) -> dict[str, np.ndarray]:
    if suite == "awa":
        dataset = rkmflow.plugins().get("dataset", "awa")()
        views = {f"X{v}": np.asarray(view) for v, view in enumerate(dataset.views)}
        codes = np.unique(dataset.labels, return_inverse=True)[1]
        return views | {"y": codes, "scaling": np.array(dataset.scaling)}
    if suite != "small":
        return dict(np.load(_folder(suite) / f"{name}.npz"))
    table = np.loadtxt(_folder(suite) / f"{name}.csv", delimiter=",", skiprows=1)
    return {"X": table[:, :-1], "y": np.unique(table[:, -1], return_inverse=True)[1]}


def set_names(suite: str) -> list[str]:
    if suite == "awa":
        return ["awa"]
    if suite == "small":
        with files("rkmflow.experiments.comparison").joinpath("published/tmvrkm_uci.csv").open() as file:
            return sorted({row["dataset"] for row in csv.DictReader(file)} - {COPY_OF_AUS})
    paths = sorted(_folder(suite).glob("*.npz"))
    return [path.stem for path in paths if len(np.load(path)["y"]) >= SUITES[suite].least_rows]


def load_split(suite: str, name: str, seed: int) -> Split:
    """A random 70:30 split, stratified for classes, with each side cut to the suite's limit."""
    arrays, limits = _arrays(suite, name), SUITES[suite]
    y, regression = arrays["y"], limits.folder == "regression"
    keys = sorted((key for key in arrays if key.startswith("X")), key=lambda key: (len(key), key))
    views = [arrays[key].astype(np.float64) for key in keys]
    training_rows = min(limits.most_training_rows, round(0.7 * len(y)))
    train, test = train_test_split(
        np.arange(len(y)),
        train_size=training_rows,
        test_size=min(limits.most_test_rows, len(y) - training_rows),
        stratify=None if regression else y,
        random_state=seed,
    )
    return Split(
        [view[train] for view in views],
        [view[test] for view in views],
        y[train],
        y[test],
        regression,
        seed,
        arrays.get("categorical", np.empty(0)).tolist(),
        arrays.get("scaling", np.array("standard")).tolist(),
    )
