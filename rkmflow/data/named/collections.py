"""Datasets known by name: scikit-learn's bundled sets, OpenML, and a local copy of the UCI benchmarks."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from rkmflow.data.dataset import Dataset, MissingDataset
from rkmflow.data.named.folders import cache_folder, data_folder
from rkmflow.data.readers import read_dataset
from rkmflow.data.wording import listing
from rkmflow.errors import InputError
from rkmflow.runtime.deferred import deferred


def breast_cancer() -> Dataset:
    """Wisconsin diagnostic breast cancer, bundled with scikit-learn: 569 rows, 30 features, 2 classes."""
    with deferred("scipy.stats"):
        from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    return Dataset([bunch.data], bunch.target_names[bunch.target], "breast_cancer", label_name="diagnosis")


def digits() -> Dataset:
    """Handwritten digits, bundled with scikit-learn: 1,797 rows, 64 pixels, 10 classes."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    return Dataset([bunch.data], bunch.target, "digits")


def openml(name: str | int | None = None, version: str | int = "active", label: str | None = None) -> Dataset:
    """An OpenML dataset by name or numeric id, downloaded once by scikit-learn."""
    if name is None:
        raise InputError(
            "data=openml needs data.name, a dataset's name or numeric id, such as data.name=iris."
        )
    from sklearn.datasets import fetch_openml

    which = {"data_id": int(name)} if str(name).isdigit() else {"name": name, "version": version}
    try:
        bunch = fetch_openml(**which, target_column=label or "default-target", data_home=cache_folder())
    except (OSError, ValueError, KeyError) as error:
        raise MissingDataset(
            f"Cannot fetch '{name}' from OpenML: {error}. Check data.name and the connection, or download "
            "the ARFF file from openml.org and use data=file data.path=FILE."
        ) from error
    if bunch.target is None or np.ndim(bunch.target) != 1:
        raise InputError(f"OpenML gives '{name}' no single target. Name the class column with data.label.")
    return Dataset([bunch.data], bunch.target, f"openml {name}", label_name=bunch.target_names[0])


def uci(name: str | None = None) -> Dataset:
    """A benchmark from ``$RKMFLOW_DATA/uci``: NAME.csv, or Fernandez-Delgado's NAME/NAME_R.dat."""
    folder = data_folder() / "uci"
    installed = _installed(folder)
    known = f" Installed: {listing(sorted(installed), 60)}." if installed else ""
    if name is None:
        raise InputError(f"data=uci needs data.name, the name of a set in {folder}.{known}")
    name = str(name)
    paths = next((paths for known_name, paths in installed.items() if _key(known_name) == _key(name)), None)
    if paths is None:
        raise MissingDataset(
            f"The UCI set '{name}' is not in {folder}. Put it there as {name}.csv with the label last, or as "
            f"{name}/{name}_R.dat from the collection of Fernandez-Delgado et al. (JMLR 15, 2014); the "
            f"originals are at archive.ics.uci.edu. RKMFLOW_DATA sets the folder.{known}"
        )
    return _read(name, paths)


def _read(name: str, paths: list[Path]) -> Dataset:
    """The set as one array where it is all numbers, which comparisons index thousands of times."""
    dataset = read_dataset(paths[0], test=paths[1:] or None)
    dataset.name = name
    parts = [part for part in (dataset, dataset.test) if part is not None]
    tables = [part.views[0] for part in parts]
    if all(dtype.kind == "f" for dtype in tables[0].dtypes) and not any(
        t.isna().any(axis=None) for t in tables
    ):
        for part, table in zip(parts, tables, strict=True):
            part.views = [np.ascontiguousarray(table)]
    return dataset


def _key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()


def _installed(folder: Path) -> dict[str, list[Path]]:
    """Each set's file, or its training and test files. A CSV wins over a folder of the same name."""
    found = {path.relative_to(folder).with_suffix("").as_posix(): [path] for path in folder.glob("**/*.csv")}
    for path in sorted([*folder.glob("*/*_R.dat"), *folder.glob("data/*/*_R.dat")]):
        test = path.with_name(path.name.replace("_train_R.dat", "_test_R.dat"))
        if not path.name.endswith("_test_R.dat"):
            found.setdefault(path.parent.name, [path, test] if test != path and test.exists() else [path])
    return found
