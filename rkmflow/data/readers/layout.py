"""What was understood of the training files: inferred once, saved with the model, and applied to any file."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from rkmflow.data.readers.options import ColumnKey


@dataclass
class ViewLayout:
    """Some columns of a table, or of a matrix."""

    name: str
    width: int
    number: int = 0  # its place among the dataset's views
    columns: list[str] | None = None
    categories: dict[str, list[str]] = field(default_factory=dict)  # each text column's known values
    variable: str | None = None
    transposed: bool = False
    places: list[int] | None = None  # the matrix's columns, if not all; found anew for each file


@dataclass
class FileLayout:
    """The part that each column or variable of one file plays."""

    views: list[ViewLayout] = field(default_factory=list)
    stem: str = ""
    label: str | list[str] | None = None
    id: str | None = None
    groups: str | None = None
    # For a table:
    columns: list[str] | None = None
    named: bool = False
    decimal: str = "."
    padding: list[str] = field(default_factory=list)  # a kernel's columns of zeros, for samples it lacked
    # For matrices:
    matlab: bool = False
    width: int | None = None  # of a lone matrix, without its labels
    cuts: Any = None  # the option ``views`` that divided it
    label_position: int | list[int] | None = None
    first_index: int | None = None  # of a LIBSVM file's features
    kernel: bool = False

    @property
    def features(self) -> list[str]:
        """The names of the feature columns, if they have any."""
        columns = [view.columns or [] for view in self.views]
        return list(dict.fromkeys(itertools.chain(*columns))) if all(columns) else []


@dataclass
class Layout:
    files: list[FileLayout]
    target: str = "classes"
    text_labels: bool = False
    missing: list[str] = field(default_factory=list)
    default_missing: bool = True
    sheet: ColumnKey | list[ColumnKey] | None = None
    needs_every_view: bool = False

    @property
    def views(self) -> list[ViewLayout]:
        return [view for file in self.files for view in file.views]

    def first(self, role: Literal["label", "id", "groups"]) -> Any:
        """The column or variable with this role, in the first file that has one."""
        return next(filter(None, (getattr(file, role) for file in self.files)), None)

    def to_schema(self) -> dict[str, Any]:
        """As plain data. A Preprocessor adds the categories, since it alone knows the training rows."""
        schema = {each.name: getattr(self, each.name) for each in fields(self)}
        schema["files"] = [vars(file) | {"views": len(file.views)} for file in self.files]
        schema["text_columns"] = [list(view.categories) for view in self.views]
        return schema | {key: [getattr(view, name) for view in self.views] for key, name in _PER_VIEW.items()}

    @classmethod
    def from_schema(cls, schema: Mapping[str, Any]) -> Layout:
        """Data from no file has only ``widths``, ``columns``, ``categories`` and ``text_labels``."""
        views = []
        for v, width in enumerate(schema["widths"]):
            own = {name: schema[key][v] for key, name in _PER_VIEW.items() if key in schema}
            if "categories" in schema:
                categories = dict(schema["categories"][v])
            else:
                categories = {name: [] for name in schema["text_columns"][v]}
            own = {"name": f"view {v + 1}"} | own | {"width": width, "categories": categories}
            views.append(ViewLayout(number=v, **own))
        remaining = iter(views)
        files = [
            FileLayout(**file | {"views": list(itertools.islice(remaining, file["views"]))})
            for file in schema.get("files") or [{"views": len(views)}]
        ]
        given = {each.name: schema[each.name] for each in fields(cls) if each.name in schema}
        given["files"] = files
        return cls(**given)


_PER_VIEW = {
    "names": "name",
    "widths": "width",
    "columns": "columns",
    "variables": "variable",
    "turned": "transposed",
}
