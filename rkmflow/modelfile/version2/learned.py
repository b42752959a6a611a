"""From format 2: a learned kernel had exactly two terms, whose scales were part of their column maps."""

import numpy as np

from rkmflow.modelfile.records import UNSET, Saved, build, framework_class

NO_COLUMNS = np.arange(0)


def _term(name: str, column_map: object, width: int, mixed_columns: np.ndarray, mixing: np.ndarray) -> object:
    inputs = {"numbers": None, "categories": NO_COLUMNS, "first_levels": NO_COLUMNS, "densify": False}
    return framework_class(name)(
        inputs=build(framework_class("term_inputs"), inputs),
        column_map=column_map,
        scales=np.ones(width),
        mixed_columns=mixed_columns,
        mixing=mixing,
        level_costs=np.zeros(0),
    )


def upgrade(saved: Saved) -> None:
    if saved.group != "kernel" or "mixed_columns" not in saved.state or "ranked" not in saved.state:
        return
    names = ("smooth", "mixed_columns", "mixing", "ranked")
    smooth, mixed_columns, mixing, ranked = (saved.state.pop(name, UNSET) for name in names)
    if smooth is UNSET:  # a parameter, which has learned nothing
        return
    terms = [_term("smooth_term", smooth, len(smooth.gain), mixed_columns, mixing)]
    if ranked is not None:
        terms.append(_term("rank_term", ranked, len(ranked.columns), NO_COLUMNS, np.eye(0)))
    saved.state["learned_terms"] = terms
    saved.state["shares"] = saved.state["shares"][: len(terms)]
