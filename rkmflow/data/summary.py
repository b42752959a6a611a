"""The lines in which a Dataset describes itself."""

import numpy as np

from rkmflow.advice import counted
from rkmflow.data.coded import DataView, has_columns, kinds_of, stays_on_disk
from rkmflow.data.labels import class_counts
from rkmflow.data.wording import listing
from rkmflow.rows import lazy
from rkmflow.rows.schema import Kind

_CLASSES_SHOWN = 20
_COLUMNS_SHOWN = 30
_PATTERNS_SHOWN = 8


def of_view(view: DataView) -> str:
    """A view's width and form. Unless it is all numbers, a line follows for each kind of column."""
    heading = counted(view.shape[1], "column")
    if lazy.is_sparse(view):
        heading += ", sparse"
    elif stays_on_disk(view):
        heading += ", read in blocks"
    names: dict[Kind, list[str]] = {}
    for name, kind in zip(view.columns, kinds_of(view), strict=True) if has_columns(view) else ():
        names.setdefault(kind, []).append(name)
    if names.keys() <= {Kind.NUMBER}:
        return heading
    lines = [f"{kind}: {listing(names[kind], _COLUMNS_SHOWN)}" for kind in Kind if kind in names]
    return "\n    ".join([heading, *lines])


def of_presence(present: np.ndarray, names: list[str], rows: np.ndarray, ids: np.ndarray | None) -> list[str]:
    """Which samples lack which views, the commonest cases first. Nothing if none lacks any."""
    if present.all():
        return []
    patterns, which, sizes = np.unique(~present, axis=0, return_inverse=True, return_counts=True)
    lines = [f"samples with every view: {present.all(axis=1).sum()} of {len(present)}"]
    partial = [p for p in np.argsort(-sizes, kind="stable") if patterns[p].any()]
    for p in partial[:_PATTERNS_SHOWN]:
        own = which.ravel() == p
        examples = f"rows {listing(rows[own] + 1, 4)}" if ids is None else listing(ids[own], 4)
        lines.append(f"samples without {' and '.join(np.array(names)[patterns[p]])}: {sizes[p]} ({examples})")
    if rest := partial[_PATTERNS_SHOWN:]:
        lines.append(f"samples that lack other sets of views: {sizes[rest].sum()}")
    return lines


def of_classes(labels: np.ndarray) -> str:
    classes, counts = class_counts(labels)
    shown = [f"{name}: {size}" for name, size in zip(classes[:_CLASSES_SHOWN], counts, strict=False)]
    if len(classes) > _CLASSES_SHOWN:
        shown.append("...")
    return f"{counted(len(classes), 'class', 'classes')}; {', '.join(shown)}"


def of_numbers(labels: np.ndarray, noun: str = "numbers") -> str:
    several = f"{labels.shape[1]} columns of " if labels.ndim == 2 else ""
    return f"{several}{noun} from {labels.min():g} to {labels.max():g}"


def of_flags(labels: np.ndarray) -> str:
    return f"{labels.shape[1]} yes-or-no labels; yes in {listing(labels.sum(axis=0))} rows"


def of_survival(labels: np.ndarray) -> str:
    times, events = labels.T
    return f"survival; {events.sum():.0f} events in {len(events)} rows, times up to {times.max():g}"
