"""Rows and columns that have names: pandas and Dask indexes, and the columns of any kind of frame."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rkmflow.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def as_pandas(table: Any) -> Any:
    """An Arrow or polars table as a pandas frame. Anything else is returned as it is."""
    if type(table).__name__ == "LazyFrame":
        table = table.collect()
    is_table = hasattr(table, "to_pandas") and hasattr(table, "schema")
    return table.to_pandas() if is_table else table


def column_names(table: Any) -> list[str] | None:
    """The names of a frame's columns as text, or None if it is no frame."""
    names = getattr(table, "column_names", None) or getattr(table, "columns", ())
    return [str(name) for name in names] or None


def has_text_names(table: Any) -> bool:
    """Whether scikit-learn would note this frame's names as ``feature_names_in_``."""
    return hasattr(table, "columns") and all(isinstance(name, str) for name in table.columns)


def check_columns(given: Sequence[str] | None, trained: Sequence[str] | None, label: str) -> None:
    """Refuse columns that are not the training columns in their order. Both are equally many."""
    if not given or not trained or list(given) == list(trained):
        return
    positions = [str(place) for place in range(len(given))]
    # A frame made from an array has 0, 1, 2... for names, which say nothing unless they were shuffled.
    if positions in (list(given), list(trained)) and set(given) != set(trained):
        return
    new, old = next(pair for pair in zip(given, trained, strict=True) if pair[0] != pair[1])
    raise InputError(
        f"{label} has the column {new!r} where training had {old!r}. The feature names should "
        "match those that were passed during fit, in the same order."
    )


def _is_lazy_frame(item: Any) -> bool:
    return hasattr(item, "to_dask_array") and hasattr(item, "index")


def has_index(item: Any) -> bool:
    pandas = sys.modules.get("pandas")  # nobody holds a frame who has not imported pandas
    return _is_lazy_frame(item) or bool(pandas and isinstance(item, pandas.DataFrame | pandas.Series))


def _index(item: Any) -> "pd.Index":
    return item.index.compute() if _is_lazy_frame(item) else item.index


def _is_unnamed_count(index: "pd.Index") -> bool:
    return index.dtype.kind in "iu" and index.name is None


def _is_default(index: "pd.Index") -> bool:
    return _is_unnamed_count(index) and np.array_equal(index, np.arange(len(index)))


def _order(leader: "pd.Index", other: "pd.Index", names: tuple[str, str], lazy: bool) -> np.ndarray | None:
    """The other's rows in the leader's order, or None if they are to be paired by position."""
    if len(leader) != len(other) or leader.equals(other):
        return None
    shared = leader.isin(other)
    if shared.all() and other.isin(leader).all():
        # Beside 0, 1, 2..., a shuffled index may name those rows, or the plain one may have been reset.
        if leader.is_unique and not (_is_default(leader) or _is_default(other) or lazy):
            return other.get_indexer(leader)
        problem = "the same index in another order"
        by_name = "give them one order with .loc or .sort_index()"
    elif shared.any() and not (_is_unnamed_count(leader) or _is_unnamed_count(other)):
        problem = f"indexes that overlap in part ({leader.symmetric_difference(other)[0]!r} is in one only)"
        by_name = "give them one index with .reindex(), where a row of NaN stands for a missing view"
    else:
        return None  # nothing shows that the two indexes name the same things
    raise InputError(
        f"{names[0]} and {names[1]} have {problem}. To pair their rows by name, {by_name}. "
        "To pair them by position, use .reset_index(drop=True) on both."
    )


def matched_rows(items: Mapping[str, Any]) -> dict[str, Any]:
    """The items, with those that have an index put in the row order of the first that has one.

    >>> import pandas as pd
    >>> first, second = pd.Series([1, 2], index=["a", "b"]), pd.Series([20, 10], index=["b", "a"])
    >>> matched_rows({"X": first, "y": second})["y"].tolist()
    [10, 20]
    """
    matched = dict(items)
    indexed = [name for name, item in items.items() if has_index(item)]
    if len(indexed) > 1:
        leader = _index(items[indexed[0]])
        for name in indexed[1:]:
            item = items[name]
            order = _order(leader, _index(item), (indexed[0], name), _is_lazy_frame(item))
            if order is not None:
                matched[name] = item.iloc[order]
    return matched
