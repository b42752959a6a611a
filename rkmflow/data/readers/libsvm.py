"""LIBSVM (svmlight) files, through scikit-learn's reader."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rkmflow.errors import InputError

MAX_FEATURES = 10_000_000


class Svmlight(NamedTuple):
    """Column j of ``matrix`` is the feature that the file numbers j."""

    matrix: Any
    labels: np.ndarray | None

    @property
    def first_index(self) -> int:
        return 0 if (self.matrix.indices == 0).any() else 1

    def view(self, first: int, width: int | None) -> Any:
        """Features from ``first`` on. The file shows no width, since it leaves out zeros."""
        matrix = self.matrix[:, first:]
        if width is not None:
            matrix.resize(matrix.shape[0], width)
        return matrix


def read_libsvm(name: str, lines: Iterable[str]) -> Svmlight:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO()
    labelled: dict[bool, int] = {}
    for number, line in enumerate(lines, 1):
        if words := line.split("#")[0].split(maxsplit=1):
            labelled.setdefault(":" not in words[0], number)
            content.write((f"0 {line}" if ":" in words[0] else line).encode())
    if len(labelled) > 1:
        raise InputError(f"In {name}, line {labelled[False]} has no label. Add it or remove the line.")
    content.seek(0)
    try:
        matrix, labels = load_svmlight_file(content, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a whole LIBSVM file ({error}). Each line needs one numeric label and then "
            "index:value pairs in rising order; the file may be cut short."
        ) from error
    if matrix.shape[1] > MAX_FEATURES:
        raise InputError(f"{name} has {matrix.shape[1]:,} features; the limit is {MAX_FEATURES:,}.")
    return Svmlight(matrix, labels if True in labelled else None)
