"""Putting the files of one dataset together: for training, or as the training files were read."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkmflow.data import lazy
from rkmflow.data.dataset import Dataset
from rkmflow.data.encoding import listing
from rkmflow.data.labels import as_text, check_labels
from rkmflow.data.readers import array_layout, names, roles, table_layout, variables
from rkmflow.data.readers.libsvm import Svmlight
from rkmflow.data.readers.parts import Part, View
from rkmflow.data.readers.sources import as_list
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError


@dataclass
class Choices:
    """The user's word on what is what; see `read_dataset`."""

    label: Any = None
    views: Any = None
    id: Any = None
    drop: Any = None
    categorical: Any = None
    transpose: Any = None


def for_training(parts: list[Part], choices: Choices) -> Dataset:
    _spot_label_files(parts)
    data = [part for part in parts if not part.holds_only_labels]
    tables, stores = _holding(data, Table), _holding(data, dict)
    if choices.views is not None and len(data) > 1 and len(stores) < len(data):
        raise InputError("data.views divides one file into views. With several files, each file is one view.")
    table_layout.apply_column_options(
        _holding(parts, Table), as_list(choices.drop), as_list(choices.categorical)
    )
    for part in _holding(parts, Table):
        table_layout.find_identifiers(part, choices.id, choices.label)
    table_layout.align(_holding(parts, Table), choices.id is not None)

    separate = _read_label_files(parts, choices.label, as_words=False)
    label = None if separate else choices.label
    by_position = isinstance(label, int) and len(stores) == len(data) == 1
    for part in stores:
        if len(part.content) > 1 or (label is not None and len(data) == 1 and not by_position):
            asked = label if len(data) == 1 or str(label) in part.content else None
            part.label_name, part.labels = variables.find_labels(
                part.name, part.content, None if by_position else asked, guess=not (separate or by_position)
            )
            part.labels = None if separate or by_position else part.labels
    for part in _holding(data, Svmlight):
        part.views = [View(part.stem, part.content.view(part.content.first_index, None))]
        part.labels = None if separate else part.content.labels
    if tables:
        table_layout.choose_labels(
            tables, label, next((p.labels for p in parts if p.labels is not None), None)
        )
    for part in tables:
        table_layout.make_views(part, choices.views)

    n_rows = next((len(part.labels) for part in parts if part.labels is not None), None)
    keys = _variable_names(choices.views)
    for part in stores:
        array_layout.choose_matrices(part, keys, n_rows)
    if stores:
        array_layout.turn_for_training(stores, n_rows, choices.transpose)
    if by_position:
        array_layout.take_label_column(data[0], int(choices.label))
    cuts = choices.views if choices.views is not None and not keys and not tables else None
    if cuts is not None:
        if len(data) > 1 or len(data[0].views) > 1:
            raise InputError(
                "data.views gives columns, but there are several matrices. Name variables instead."
            )
        array_layout.cut_into_views(data[0], cuts)
    if all(part.labels is None for part in parts):
        for part in stores:
            if len(part.content) > 1:
                part.notes.append(
                    f"found no labels among {variables.contents(part.content)} (data.label names them)"
                )

    dataset = _dataset(parts, training=True)
    views = [view for part in data for view in part.views]
    dataset.schema = {
        "widths": dataset.widths,
        "columns": [view.columns for view in views],
        "text": [
            [name for name, kind in getattr(view.data, "dtypes", {}).items() if kind.kind == "O"]
            for view in views
        ],
        "text_labels": dataset.labels is not None and dataset.labels.dtype.kind == "U",
        "variables": [view.variable for view in views],
        "turned": [view.turned for view in views],
        "cuts": cuts,
        "label_position": choices.label if by_position else None,
        "files": [_describe(part) for part in data],
    }
    return dataset


def as_in_training(parts: list[Part], choices: Choices, schema: dict[str, Any]) -> Dataset:
    """New rows, with or without labels. They may come in another format than the training rows did."""
    count, files = len(schema["widths"]), schema.get("files", [])
    if len(parts) > (len(files) or count):
        _spot_label_files(parts)
    data = [part for part in parts if not part.holds_only_labels]
    if len(data) == len(files):
        cuts = [0, *itertools.accumulate(file["views"] for file in files)]
        shares, owns = [list(range(*span)) for span in itertools.pairwise(cuts)], files
    elif len(data) in (1, count):
        shares = [list(range(count))] if len(data) == 1 else [[v] for v in range(count)]
        shared = next(({"label": file["label"], "id": file["id"]} for file in files if file["label"]), {})
        owns = [shared] * len(data)
    else:
        raise InputError(f"The model was trained on {count} views, but data.path gives {len(data)} files.")

    for part, own, wanted in zip(data, owns, shares, strict=True):
        if isinstance(part.content, Table):
            features = [name for v in wanted for name in schema["columns"][v] or []]
            table_layout.name_as_in_training(part, own, features)
            asked = choices.id if choices.id is not None else own.get("id") and part.content.find(own["id"])
            if features and asked in (None, False):
                continue
            if features:
                part.id_name = part.content.require(asked, "data.id")
                part.left_out[part.id_name] = "data.id"
            else:
                table_layout.find_identifiers(part, asked, choices.label)
    key = next((part.id_name for part in data if part.id_name), None)
    for part in _holding(parts, Table):
        if part.holds_only_labels:
            table_layout.find_identifiers(part, key and part.content.find(key), choices.label)
    table_layout.align(_holding(parts, Table), asked=True)
    separate = _read_label_files(parts, choices.label, as_words=schema["text_labels"])
    label = None if separate else choices.label

    for part, own, wanted in zip(data, owns, shares, strict=True):
        widths = [schema["widths"][v] for v in wanted]
        if isinstance(part.content, Table):
            table_layout.match_training(part, schema, own, wanted, label)
        elif isinstance(part.content, Svmlight):
            _svmlight_as_in_training(part, own, widths, schema.get("cuts"))
        else:
            _store_as_in_training(part, own, wanted, schema, dataclasses.replace(choices, label=label))
        part.labels = None if separate else part.labels
    dataset = _dataset(parts, training=False)
    if dataset.labels is not None:
        dataset.labels = _typed_as_in_training(dataset, schema["text_labels"])
    return dataset


def _svmlight_as_in_training(part: Part, own: dict[str, Any], widths: list[int], cuts: Any) -> None:
    first = own.get("first_index", part.content.first_index)
    if part.content.first_index < first:
        raise InputError(f"{part.name} numbers its features from 0, but the training file did from 1.")
    width = own.get("width", sum(widths))
    if part.content.matrix.shape[1] - first > width:
        part.notes.append(f"features beyond the {width} seen in training are left out")
    part.views, part.labels = [View(part.stem, part.content.view(first, width))], part.content.labels
    if cuts is not None or len(widths) > 1:
        array_layout.cut_into_views(part, widths if cuts is None else cuts)


def _store_as_in_training(
    part: Part, own: dict[str, Any], wanted: list[int], schema: dict[str, Any], choices: Choices
) -> None:
    widths = [schema["widths"][v] for v in wanted]
    turned = [bool(own.get("matlab") == part.matlab and schema["turned"][v]) for v in wanted]
    if len(part.content) > 1:
        asked = choices.label if choices.label is not None else own.get("label")
        asked = asked if choices.label is not None or asked in part.content else None
        part.label_name, part.labels = variables.find_labels(part.name, part.content, asked, guess=False)
    keys = list(dict.fromkeys(schema["variables"][v] for v in wanted)) if "variables" in schema else [None]
    keys = _variable_names(choices.views) or (keys if variables.has_views(part.content, keys) else [])
    array_layout.choose_matrices(part, keys, None)
    place = choices.label if isinstance(choices.label, int) else schema.get("label_position")
    cuts = schema.get("cuts") if len(part.views) == 1 and "width" in own else None
    if len(part.views) == 1 and (place is not None or cuts is not None):
        width = own.get("width", sum(widths))
        labelled = place is not None and part.views[0].data.shape[not turned[0]] == width + 1
        array_layout.turn_as_in_training(part, [width + labelled], turned, choices.transpose)
        if labelled:
            array_layout.take_label_column(part, int(place or 0))
        if len(widths) > 1 or cuts is not None:
            array_layout.cut_into_views(part, widths if cuts is None else cuts)
    else:
        array_layout.turn_as_in_training(part, widths, turned, choices.transpose)


def _holding(parts: list[Part], kind: type) -> list[Part]:
    return [part for part in parts if isinstance(part.content, kind)]


def _variable_names(views: Any) -> list[Any] | None:
    """``views`` if it names variables; None if it gives widths or column ranges."""
    keys = list(views.values()) if isinstance(views, Mapping) else as_list(views)
    return keys if keys and all(isinstance(key, str) and key.strip("0123456789:-") for key in keys) else None


def _spot_label_files(parts: list[Part]) -> None:
    """Among several files, one named like labels.csv or y.npy holds the labels."""
    if len(parts) > 1 and not any(part.holds_only_labels for part in parts):
        for part in parts:
            words = part.stem.replace("-", "_").split("_")
            if any(names.is_label(word) or names.is_likely_label(word) for word in words):
                content = part.content
                if isinstance(content, Table):
                    part.holds_only_labels = len(content.columns) <= 2
                elif isinstance(content, dict) and len(content) == 1:
                    part.holds_only_labels = variables.label_values(*content.values()) is not None
    if all(part.holds_only_labels for part in parts):
        raise InputError("data.path names only files of labels. Give at least one file of features.")


def _read_label_files(parts: list[Part], asked: Any, *, as_words: bool) -> bool:
    files = [part for part in parts if part.holds_only_labels]
    for part in files:
        content = part.content
        if isinstance(content, Svmlight):
            part.labels = content.labels
        elif isinstance(content, dict):
            lone = next(iter(content)) if len(content) == 1 else None
            part.label_name, part.labels = variables.find_labels(
                part.name, content, asked or lone, guess=True
            )
        elif content.n_rows == 1 and not content.named and len(content.columns) > 2:  # all on one line
            part.labels = np.array([content.column(name).values[0] for name in content.columns], object)
        else:
            columns = table_layout.usable(part) or content.columns
            name = (
                roles.named_label(content, columns) if asked is None else content.require(asked, "data.label")
            )
            name = name or (columns[0] if len(columns) == 1 else None)
            table_layout.set_label(part, name, as_words=as_words)
        if part.labels is None:
            found = (
                variables.contents(content)
                if isinstance(content, dict)
                else listing(getattr(content, "columns", []))
            )
            raise InputError(
                f"Cannot tell where the labels are in {part.name}, which has {found}. Set data.label."
            )
    return bool(files)


def _describe(part: Part) -> dict[str, Any]:
    """What a later file in this one's place needs to know."""
    own = {"views": len(part.views), "label": part.label_name, "id": part.id_name, "matlab": part.matlab}
    if isinstance(part.content, Table):
        return own | {
            "columns": part.content.columns,
            "named": part.content.named,
            "decimal": part.content.decimal,
        }
    if isinstance(part.content, Svmlight):
        first = part.content.first_index
        return own | {"first_index": first, "width": int(part.content.matrix.shape[1]) - first}
    return own | ({} if part.whole_width is None else {"width": part.whole_width})


def _typed_as_in_training(dataset: Dataset, as_words: bool) -> Any:
    """Labels 1 and "1" must count as the same class when predictions are scored."""
    labels: Any = dataset.labels
    if as_words and labels.dtype.kind != "U":
        return np.array([as_text(label) for label in labels.tolist()])
    if not as_words and labels.dtype.kind == "U":
        if set(labels.tolist()) <= {"True", "False"}:
            return labels == "True"
        raise InputError(
            f"The labels of {dataset.name} are text ({listing(np.unique(labels), 4)}), but the training labels were numbers."
        )
    return labels


def _dataset(parts: list[Part], *, training: bool) -> Dataset:
    data = [part for part in parts if not part.holds_only_labels]
    labelled = sorted(
        (part for part in parts if part.labels is not None), key=lambda part: not part.holds_only_labels
    )
    for part in labelled:
        where = f"in '{part.label_name}' of {part.name}" if part.label_name else f"of {part.name}"
        part.labels = check_labels(part.labels, where, training=training)
    for part in labelled[1:]:
        _check_agree(labelled[0], part)
    notes = []
    for part in parts:
        reasons = defaultdict(list)
        for column, reason in part.left_out.items():
            reasons[reason].append(column)
        lines = [*getattr(part.content, "notes", []), *part.notes]
        lines += [f"not a feature: {listing(columns)} ({reason})" for reason, columns in reasons.items()]
        notes.append(lines)
    common = [line for line in notes[0] if all(line in lines for lines in notes)]
    source, keyed = labelled[0] if labelled else None, next((part for part in data if part.id_name), None)
    label_name = source and (source.name if source.holds_only_labels else source.label_name)
    views = [view for part in data for view in part.views]
    titles = [
        view.name if len(data) == 1 or len(part.views) > 1 else part.stem
        for part in data
        for view in part.views
    ]
    return Dataset(
        [view.data for view in views],
        source.labels if source else None,
        listing((part.name for part in data), 3),
        titles,
        label_name or None,
        ["maxabs" if lazy.is_sparse(view.data) else "standard" for view in views],
        notes=common
        + [
            f"{part.name}: {line}"
            for part, lines in zip(parts, notes, strict=True)
            for line in lines
            if line not in common
        ],
        ids=table_layout.identifiers(keyed) if keyed else None,
        id_name=keyed
        and ("id" if not keyed.content.named or str(keyed.id_name).startswith("unnamed") else keyed.id_name)
        or None,
        training=training,
    )


def _check_agree(first: Any, other: Any) -> None:
    if len(first.labels) != len(other.labels):
        raise InputError(
            f"{first.name} has {len(first.labels)} rows but {other.name} has {len(other.labels)}. Each file is one "
            "view of the same rows; a test file goes in data.test."
        )
    if not variables.same_classes(first.labels, other.labels):
        row = int(np.argmax(first.labels.astype(str) != other.labels.astype(str)))
        raise InputError(
            f"The labels in {first.name} and {other.name} differ, first in data row {row + 1}. The files must "
            "hold the same rows in the same order, or have an id column (data.id) to match them by."
        )
