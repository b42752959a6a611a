"""The accuracies printed in the two papers. The tables are in ``published/``, in percent."""

import csv
from dataclasses import dataclass
from importlib.resources import files

from rkmflow.errors import InputError
from rkmflow.registry import choices

_TMVRKM = '"Twin Restricted Kernel Machines for Multiview Classification"'
_CIRKM = '"CI-RKM: A Class-Informed Approach to Robust Restricted Kernel Machines"'
CREDITS = {
    "tmvrkm_uci": f"Table I of {_TMVRKM}",
    "tmvrkm_awa": f"Table II of {_TMVRKM}",
    "cirkm_uci": f"Table I of {_CIRKM}",
    "cirkm_noise": f"Table IV of {_CIRKM}",
}


@dataclass(frozen=True)
class Published:
    """A table from one of the papers. Accuracies and noise levels are fractions."""

    credit: str
    accuracies: dict[tuple[float, str, str], float]
    """By noise level, dataset and model."""
    printed_means: dict[tuple[float, str], float]
    """The averages under the table, by noise level and model. They need not follow from its rows."""


def published(name: str) -> Published:
    if not isinstance(name, str) or name not in CREDITS:
        raise InputError(f"compare.published={name!r} is not a published table. {choices(name, CREDITS)}")
    accuracies = {}
    for row in _rows(name):
        noise = int(row.pop("noise_percent", 0)) / 100
        dataset = row.pop("dataset")
        accuracies.update({(noise, dataset, model): float(value) / 100 for model, value in row.items()})
    means = {
        (int(row["noise_percent"] or 0) / 100, row["model"]): float(row["average_accuracy"]) / 100
        for row in _rows("printed_averages")
        if row["table"] == name
    }
    return Published(CREDITS[name], accuracies, means)


def _rows(name: str) -> list[dict[str, str]]:
    text = (files("rkmflow.experiments.comparison") / "published" / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
