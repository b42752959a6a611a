"""The datasets that come with rkmflow, registered like any other plugin's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from rkmflow.hookspecs import hookimpl

if TYPE_CHECKING:
    from rkmflow.data.dataset import Dataset


@hookimpl
def rkmflow_datasets() -> Mapping[str, Callable[..., Dataset]]:
    from rkmflow.data.named.awa import awa
    from rkmflow.data.named.collections import breast_cancer, digits, openml, uci
    from rkmflow.data.readers import read_dataset

    return {
        "breast_cancer": breast_cancer,
        "digits": digits,
        "awa": awa,
        "file": read_dataset,
        "uci": uci,
        "openml": openml,
    }
