"""From a table with text and gaps to numbers: one-hot categories, and medians or modes for missing cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rkmflow.data.coded import CodedTable, coded
from rkmflow.errors import InputError
from rkmflow.rows import lazy

MAX_CATEGORIES = 1000
MAX_ENCODED_CELLS = 500_000_000
MEDIAN_CELLS = 2**20
"""The values, over all columns, from which the medians of a table on disk are taken."""


def listing(names: Any, limit: int = 8) -> str:
    """The first few names, for a message."""
    names = [str(name) for name in names]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def fit_encoding(table: Any, title: str) -> dict[str, Any]:
    """The fill value of each numeric column, and each text column's categories, commonest first."""
    names = [str(name) for name in table.columns]
    check_distinct(names, title)
    table = coded(table, title)
    gaps, counts = table.census()
    categories = {}
    for j, count in counts.items():
        order = np.argsort(-count, kind="stable")[: np.count_nonzero(count)]
        check_categories(names[j], len(order), title)
        categories[names[j]] = [table.texts[j][i] for i in order]
    return {
        "columns": names,
        "fill": np.delete(_medians(table, gaps), list(counts)),
        "categories": categories,
        "imputed": {name: int(count) for name, count in zip(names, gaps, strict=True) if count},
    }


def check_distinct(names: list[str], title: str) -> None:
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"{title} has more than one column named {listing(repeated)}. Rename them.")


def check_categories(name: str, count: int, title: str) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"Column '{name}' of {title} has {count} categories; the limit is {MAX_CATEGORIES}. "
            "Leave it out with data.drop, or group its values."
        )


def _medians(table: CodedTable, gaps: np.ndarray) -> np.ndarray:
    """Zero for an empty column. A table on disk gives each column a seeded sample of its own."""
    present = table.shape[0] - gaps
    columns: Any = table.cells.T
    if lazy.is_lazy(table.cells):
        # A sample of whole rows could miss every value of a column that is mostly gaps.
        shares = max(100, MEDIAN_CELLS // len(gaps)) / np.maximum(present, 1)
        random, values, places = np.random.default_rng(0), [], []
        for block in lazy.blocks(table.cells):
            drawn = (random.random((len(block), 1)) < shares) & ~np.isnan(block)
            values.append(block[drawn])
            places.append(drawn.nonzero()[1].astype(np.int32))
        place = np.concatenate(places)
        ends = np.bincount(place, minlength=len(gaps)).cumsum()
        columns = np.split(np.concatenate(values, dtype=np.float64)[place.argsort()], ends[:-1])
    with np.errstate(invalid="ignore"):  # infinities are refused when the table is encoded
        return np.array(
            [np.nanmedian(x) if count else 0.0 for x, count in zip(columns, present, strict=True)]
        )


def encode(table: Any, state: dict[str, Any], title: str) -> Any:
    """Numeric columns, then one indicator for each category. An unseen category sets none of them.

    ``table`` has the columns of ``state``, in order. One that is on disk stays there.
    """
    names, categories = state["columns"], state["categories"]
    table = replace(table, columns=names) if isinstance(table, CodedTable) else table.set_axis(names, axis=1)
    table = coded(table, title, categories)
    numeric = [j for j in range(len(names)) if j not in table.texts]
    targets, width = {}, len(numeric)
    for j, texts in table.texts.items():
        if known := categories[names[j]]:
            place = {text: width + i for i, text in enumerate(known)}
            targets[j] = np.array([*(place.get(text, -1) for text in texts), width])  # a gap is the commonest
            width += len(known)
    plan = _Plan(title, names, numeric, state["fill"], targets, width)
    cells = table.cells
    if lazy.is_lazy(cells):
        if width > 2 * len(names):
            cells = cells.rechunk((lazy.block_rows(width), -1))
        return lazy.map_rows(cells, _encode_block, plan, width)
    if categories and len(cells) * width > MAX_ENCODED_CELLS:
        widest = max(categories, key=lambda name: len(categories[name]))
        raise InputError(
            f"One-hot encoding {title} would give {len(cells)} x {width} cells; the limit is "
            f"{MAX_ENCODED_CELLS:,}. Drop columns with many categories, such as '{widest}', with data.drop."
        )
    return _encode_block(cells, plan)


@dataclass
class _Plan:
    title: str
    names: list[str]
    numeric: list[int]
    fill: np.ndarray
    targets: dict[int, np.ndarray]
    """For each text column, the indicator that each code sets (-1 for none), and lastly a gap's."""
    width: int


def _encode_block(cells: np.ndarray, plan: _Plan) -> np.ndarray:
    if (infinite := np.isinf(cells).any(axis=0)).any():
        name = plan.names[infinite.argmax()]
        raise InputError(
            f"Column '{name}' of {plan.title} holds infinity. Replace it or leave the cell empty."
        )
    encoded = np.zeros((len(cells), plan.width))
    numbers = encoded[:, : len(plan.numeric)]
    numbers[...] = cells if len(plan.numeric) == cells.shape[1] else cells[:, plan.numeric]
    np.copyto(numbers, plan.fill, where=np.isnan(numbers))
    for j, target in plan.targets.items():
        found = target[np.nan_to_num(cells[:, j], nan=-1).astype(int)]
        encoded[found >= 0, found[found >= 0]] = 1.0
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
