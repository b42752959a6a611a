"""Reading test rows, or rows to predict, the way the training files were read.

The new files may lack labels, and may be in another format than the training files.
"""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkmflow.data.coded import CodedTable, coded, text_columns
from rkmflow.data.dataset import Dataset
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.data.readers import array_layout, identifiers, label_columns
from rkmflow.data.readers.assembly import assemble
from rkmflow.data.readers.label_files import read_label_files
from rkmflow.data.readers.label_variables import find_labels
from rkmflow.data.readers.libsvm import Svmlight
from rkmflow.data.readers.options import Choices
from rkmflow.data.readers.parts import Part, View, holding
from rkmflow.data.readers.selection import select_columns
from rkmflow.data.readers.table import Table
from rkmflow.data.readers.variables import members
from rkmflow.data.readers.view_variables import choose_matrices
from rkmflow.data.wording import as_text
from rkmflow.errors import InputError


@dataclass
class _Expected:
    """What one new file should give: the schema's lists, cut down to that file's views."""

    file: dict[str, Any]  # the layout of the training file in its place, as far as there was one
    widths: list[int]
    columns: list[Any]
    categories: list[dict[str, list[str]]]
    variables: list[Any]
    turned: list[Any]

    @property
    def features(self) -> list[str]:
        """The names of the feature columns, if the training files had columns with names."""
        return list(dict.fromkeys(itertools.chain(*self.columns))) if all(self.columns) else []

    @property
    def whole_width(self) -> int:
        return self.file.get("width", sum(self.widths))

    def cut(self, part: Part) -> None:
        if self.file.get("cuts") is not None or len(self.widths) > 1:
            array_layout.cut_into_views(part, self.file.get("cuts") or self.widths)


def read_new_rows(parts: list[Part], choices: Choices, schema: dict[str, Any]) -> Dataset:
    data = [part for part in parts if not part.holds_only_labels]
    _refuse_batches(data, schema)
    pairs = list(zip(data, _expectations(schema, len(data)), strict=True))
    for part, expected in pairs:
        if isinstance(part.content, Table):
            _name_columns(part, expected)
            _find_identifier(part, expected, choices)
    for part in holding(parts, Table):
        if part.holds_only_labels:
            key = data[0].id_name and part.content.find(data[0].id_name)
            identifiers.find_identifiers(part, key, choices.label)
    identifiers.align(holding(parts, Table), asked=choices.id is not None)

    separate = read_label_files(parts, choices.label, as_words=schema["text_labels"])
    choices = dataclasses.replace(choices, label=None) if separate else choices
    for part, expected in pairs:
        if isinstance(part.content, Table):
            _read_table(part, expected, choices.label, as_words=schema["text_labels"])
        elif isinstance(part.content, Svmlight):
            _read_svmlight(part, expected)
        else:
            _read_variables(part, expected, choices)
        part.labels = None if separate else part.labels
    dataset = assemble(parts, schema.get("target", "classes"), training=False)
    if dataset.labels is not None:
        dataset.labels = _typed(dataset.labels, dataset.name, as_words=schema["text_labels"])
    return dataset


def _refuse_batches(data: list[Part], schema: dict[str, Any]) -> None:
    """Whole tables, one for each month say, must not give one view each: their rows are unrelated."""
    if len(data) < 2 or len(schema.get("files", [])) != 1 or not all(schema["columns"]):
        return
    features = set(itertools.chain(*schema["columns"]))
    if all(isinstance(part.content, Table) and all(map(part.content.find, features)) for part in data):
        raise InputError(
            f"{listing((part.name for part in data), 3)} each hold all the model's columns, but several "
            "files are read as views of the same rows. Give one file at a time, or join them into one."
        )


def _expectations(schema: dict[str, Any], n_files: int) -> list[_Expected]:
    """The files stand for the training files one by one, or for all views at once, or for one view each."""
    count, files = len(schema["widths"]), schema.get("files", [])
    if n_files == len(files):
        sizes = [file["views"] for file in files]
    elif n_files in (1, count):
        sizes = [count // n_files] * n_files
        files = [
            {key: next((file[key] for file in files if file[key]), None) for key in ("label", "id")}
        ] * n_files
    else:
        raise InputError(f"The model was trained on {count} views, but {n_files} files were given.")
    lists = [
        schema.get(key, [None] * count) for key in ("widths", "columns", "categories", "variables", "turned")
    ]
    spans = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [
        _Expected(file, *(each[a:b] for each in lists)) for file, (a, b) in zip(files, spans, strict=True)
    ]


def _name_columns(part: Part, expected: _Expected) -> None:
    """Where either file has no names, columns go by position: with the label, or without it."""
    table: Table = part.content
    columns, label = expected.file.get("columns"), expected.file["label"]
    if not columns or (table.named and expected.file["named"]):
        return
    if table.header and {name for name in table.columns if name.isdigit()} - {label} == set(
        expected.features
    ):
        return  # both files number their features alike, whatever stands before and after
    layouts = {"": columns, ", without the label": [name for name in columns if name != label]}
    for how, layout in (*layouts.items(), (", features only", expected.features)):
        if len(layout) == len(table.columns):
            table.rename(layout)
            part.notes.append(f"columns matched to the training file by position{how}")
            return
    raise InputError(
        f"{part.name} has {len(table.columns)} columns, but the training file had {len(columns)}"
        f"{' with its label' * bool(label)}. Without names, columns are matched by position."
    )


def _find_identifier(part: Part, expected: _Expected, choices: Choices) -> None:
    trained = expected.file["id"] and part.content.find(expected.file["id"])
    if choices.id is None and trained:
        identifiers.set_identifier(part, trained)
    elif len(part.content.columns) > sum(expected.widths):
        passed_over = [*expected.features, *part.content.opaque]
        part.left_out = dict.fromkeys(filter(None, map(part.content.find, passed_over)), "")
        identifiers.find_identifiers(part, choices.id, choices.label)


def _read_table(part: Part, expected: _Expected, asked: Any, *, as_words: bool) -> None:
    table: Table = part.content
    if features := expected.features:
        if absent := [name for name in features if table.find(name) is None]:
            raise InputError(
                f"{part.name} lacks columns that the model was trained on: {listing(absent)}. It has "
                f"{listing(table.columns, 20)}."
            )
        groups = [[table.require(name, "") for name in group] for group in expected.columns]
        table.text = {table.require(name, "") for name in itertools.chain(*expected.categories)}
        used = set(itertools.chain(*groups))
        if asked is not None:
            label = table.find(asked)
        elif expected.file["label"] is not None:
            label = table.find(expected.file["label"])
        else:
            label = label_columns.named_label(table, [name for name in table.columns if name not in used])
        label = None if label in used else label
    else:
        groups, label = _by_width(part, expected, asked)
        used = set(itertools.chain(*groups))

    gaps = 0 if label is None else int(table.column(label).gaps.sum())
    if gaps:
        part.notes.append(f"'{label}' is empty in {gaps} of {table.n_rows} rows, so it is not used as labels")
    else:
        label_columns.set_label(part, label, as_words=as_words)
    for group, trained, categories in zip(groups, expected.columns, expected.categories, strict=True):
        data = table.view(group, numbers_only=True)
        if trained:
            data.columns = trained
            part.notes += _novelties(coded(data, part.name, categories), categories)
        part.views.append(View(part.stem if len(groups) == 1 else f"{group[0]} to {group[-1]}", data))
    part.left_out = {
        name: "not used in training" for name in table.columns if name not in used and name != label
    }


def _novelties(view: CodedTable, categories: dict[str, list[str]]) -> list[str]:
    """Notes on the cells that preprocessing will have to fill in or pass over."""
    gaps = [f"{name} ({count})" for name, count in zip(view.columns, view.census()[0], strict=True) if count]
    unseen = [
        f"{name}={value}"
        for name, texts in text_columns(view).items()
        for value in sorted(set(texts).difference(categories[name]))
    ]
    titles = {"missing cells, to be imputed": gaps, "categories not seen in training, taken as none": unseen}
    return [f"{title}: {listing(found)}" for title, found in titles.items() if found]


def _by_width(part: Part, expected: _Expected, asked: Any) -> tuple[list[list[str]], str | None]:
    """The views' columns and the label, for a model that was trained on arrays and knows only widths."""
    table: Table = part.content
    width, label = expected.whole_width, None
    asked = expected.file.get("label_position") if asked is None else asked
    columns = table.columns if len(table.columns) <= width else part.features
    if len(columns) != width:
        label = label_columns.named_label(table, columns) if asked is None else table.find(asked)
        label = label or (label_columns.placed_label(table, columns) if len(columns) == width + 1 else None)
        columns = [name for name in columns if name != label]
    if len(columns) != width:
        raise InputError(
            f"{part.name} has {len(columns)} feature columns, but the model was trained on {width}."
        )
    places = [str(j) for j in range(width)]
    groups = select_columns(part.name, places, places, expected.file.get("cuts") or expected.widths)
    return [[columns[int(j)] for j in group] for group in groups.values()], label


def _read_svmlight(part: Part, expected: _Expected) -> None:
    content: Svmlight = part.content
    first, width = expected.file.get("first_index", content.first_index), expected.whole_width
    if content.first_index < first:
        raise InputError(f"{part.name} numbers its features from 0, but the training file did from 1.")
    if content.matrix.shape[1] - first > width:
        part.notes.append(f"features beyond the {width} seen in training are left out")
    part.views, part.labels = [View(part.stem, content.view(first, width))], content.labels
    expected.cut(part)


def _read_variables(part: Part, expected: _Expected, choices: Choices) -> None:
    position = choices.label if isinstance(choices.label, int) else expected.file.get("label_position")
    if len(part.content) > 1 and position is None:
        trained = expected.file["label"] if expected.file["label"] in part.content else None
        asked = trained if choices.label is None else choices.label
        part.label_name, part.labels = find_labels(part.name, part.content, asked, guess=False)
    same_names = set(expected.variables) <= set(members(part.content))
    choose_matrices(part, list(dict.fromkeys(expected.variables)) if same_names else choices.variables, None)

    turned = [bool(turn) and expected.file.get("matlab") == part.matlab for turn in expected.turned]
    if len(part.views) > 1:
        array_layout.turn_as_in_training(part, expected.widths, turned, choices.transpose)
        return
    matrix, width = part.views[0].data, expected.whole_width
    labelled = position is not None and matrix.shape[not turned[0]] == width + 1
    array_layout.turn_as_in_training(part, [width + labelled], turned, choices.transpose)
    if labelled:
        array_layout.take_label_column(part, position or 0)
    expected.cut(part)


def _typed(labels: np.ndarray, name: str, *, as_words: bool) -> np.ndarray:
    """Labels 1 and "1" must count as the same class when predictions are scored."""
    if as_words == (labels.dtype.kind == "U"):
        return labels
    if as_words:
        return np.array([as_text(label) for label in labels.tolist()])
    if set(labels.tolist()) <= {"True", "False"}:
        return labels == "True"
    raise InputError(
        f"The labels of {name} are text ({listing(np.unique(labels), 4)}), but the training labels were "
        "numbers. Use the same labels, or remove them."
    )
