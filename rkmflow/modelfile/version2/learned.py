"""From format 2: a learned kernel had exactly two terms, whose scales were part of their column maps."""

import numpy as np

from rkmflow.modelfile.records import UNSET, Saved, framework_class

NO_COLUMNS = np.arange(0)


def _term(name: str, column_map: object, width: int, **own: np.ndarray) -> object:
    """A term that reads all of its view's columns as numbers, and scales them no further."""
    inputs = framework_class("term_inputs")(None, NO_COLUMNS, NO_COLUMNS, densify=False)
    return framework_class(name)(inputs, column_map, np.ones(width), level_costs=np.zeros(0), **own)


def upgrade(saved: Saved) -> None:
    if saved.group != "kernel" or "mixed_columns" not in saved.state or "ranked" not in saved.state:
        return
    names = ("smooth", "mixed_columns", "mixing", "ranked")
    smooth, mixed_columns, mixing, ranked = (saved.state.pop(name, UNSET) for name in names)
    if smooth is UNSET:  # a parameter, which has learned nothing
        return
    terms = [_term("smooth_term", smooth, len(smooth.gain), mixed_columns=mixed_columns, mixing=mixing)]
    if ranked is not None:
        width = len(ranked.columns)
        unchanged = {"mixed_columns": NO_COLUMNS, "mixing": np.eye(0), "slopes": np.ones((width, 1))}
        terms.append(_term("rank_term", ranked, width, **unchanged))
    saved.state["learned_terms"] = terms
    saved.state["shares"] = saved.state["shares"][: len(terms)]
