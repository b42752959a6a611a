"""From a table with text and gaps to numbers: one-hot categories, and medians or modes for missing cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from rkmflow.data.labels import as_text
from rkmflow.errors import InputError

MAX_CATEGORIES = 1000
MAX_ENCODED_CELLS = 500_000_000


def listing(names: Any, limit: int = 8) -> str:
    """The first few names, for a message."""
    names = [str(name) for name in names]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def fit_encoding(table: Any, title: str) -> dict[str, Any]:
    """The fill value of each numeric column, and each text column's categories, commonest first."""
    names = [str(name) for name in table.columns]
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"{title} has more than one column named {listing(repeated)}. Rename them.")
    kinds = [dtype.kind for dtype in table.dtypes]
    categories, gaps = {}, {}
    for j, name in enumerate(names):
        if kinds[j] in "biuf":
            continue
        codes, values = _codes(table.iloc[:, j])
        if len(values) > MAX_CATEGORIES:
            raise InputError(
                f"Column '{name}' of {title} has {len(values)} categories; the limit is {MAX_CATEGORIES}. "
                "Leave it out with data.drop, or group its values."
            )
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        categories[name] = [values[i] for i in np.argsort(-counts, kind="stable")]
        gaps[name] = int((codes < 0).sum())
    numeric = [j for j, name in enumerate(names) if name not in categories]
    numbers = _numbers(table if len(numeric) == len(names) else table.iloc[:, numeric], title)
    missing = np.isnan(numbers).sum(axis=0)
    gaps |= {names[j]: int(count) for j, count in zip(numeric, missing, strict=True)}
    fill = np.zeros(len(numeric))
    fill[missing == 0] = np.median(numbers[:, missing == 0], axis=0)
    for j in np.flatnonzero((missing > 0) & (missing < len(numbers))).tolist():
        fill[j] = np.nanmedian(numbers[:, j])
    return {
        "columns": names,
        "fill": fill,
        "categories": categories,
        "imputed": {name: gaps[name] for name in names if gaps[name]},
    }


def encode(table: Any, state: dict[str, Any], title: str) -> np.ndarray:
    """Numeric columns, then one indicator for each category. An unseen category sets none of them.

    ``table`` has the columns of ``state``, in order.
    """
    categories = state["categories"]
    numeric = [j for j, name in enumerate(state["columns"]) if name not in categories]
    numbers = _numbers(table.iloc[:, numeric] if categories else table, title)
    numbers = np.where(np.isnan(numbers), state["fill"], numbers)
    if not categories:
        return numbers
    width = len(numeric) + sum(map(len, categories.values()))
    if len(table) * width > MAX_ENCODED_CELLS:
        widest = max(categories, key=lambda name: len(categories[name]))
        raise InputError(
            f"One-hot encoding {title} would give {len(table)} x {width} cells; the limit is "
            f"{MAX_ENCODED_CELLS:,}. Drop columns with many categories, such as '{widest}', with data.drop."
        )
    encoded = np.zeros((len(table), width))
    start = len(numeric)
    encoded[:, :start] = numbers
    for j, name in enumerate(state["columns"]):
        if known := categories.get(name):
            codes, values = _codes(table.iloc[:, j])
            place = {value: i for i, value in enumerate(known)}
            found = np.array([*(place.get(value, -1) for value in values), 0])[codes]
            encoded[found >= 0, start + found[found >= 0]] = 1.0
            start += len(known)
    return encoded


def describe_encoding(state: dict[str, Any]) -> list[str]:
    lines = []
    if categories := state["categories"]:
        columns = listing(f"{name} ({len(values)})" for name, values in categories.items())
        lines.append(f"one-hot encoded: {columns}")
    if imputed := state["imputed"]:
        columns = listing(f"{name} ({count})" for name, count in imputed.items())
        lines.append(f"missing cells imputed with the training median or commonest value: {columns}")
    return lines


def _codes(column: Any) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's sorted texts, or -1 where it is missing."""
    codes, values = column.factorize()
    texts = [as_text(value) for value in values]
    distinct = sorted(set(texts) - {""})
    place = {text: i for i, text in enumerate(distinct)}
    return np.array([*(place.get(text, -1) for text in texts), -1])[codes], distinct


def _numbers(table: Any, title: str) -> np.ndarray:
    try:
        numbers = table.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        numbers = np.column_stack([_column_numbers(column, title) for _, column in table.items()])
    if np.isinf(numbers).any():
        name = table.columns[np.isinf(numbers).any(axis=0).argmax()]
        raise InputError(f"Column '{name}' of {title} holds infinity. Replace it or leave the cell empty.")
    return numbers


def _column_numbers(column: Any, title: str) -> np.ndarray:
    try:
        return np.where(column.isna(), np.nan, column.to_numpy(object)).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column '{column.name}' of {title} held numbers in training: {error}.") from error
