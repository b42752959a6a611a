"""What was understood of the training files: inferred once, saved with the model, and applied to any file."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rkmflow.rows.schema import Schema


@dataclass
class ViewLayout:
    """Where one view comes from: some columns of a table, a column of lists, or a matrix."""

    name: str
    width: int
    number: int = 0
    """Its place among the dataset's views."""
    columns: list[str] | None = None
    """The file's columns that it is read from, if they have names."""
    schema: Schema | None = None
    """A table's columns and their kinds. One with a ``source`` holds the units of that column."""
    units: dict[str, list[str]] = field(default_factory=dict)
    """The units that stood beside a column's numbers."""
    date_orders: dict[str, str] = field(default_factory=dict)
    """How a column wrote dates such as 01/02/03."""
    of_lists: bool = False
    """Whether it is one column, with a list of numbers in each cell."""
    variable: str | None = None
    transposed: bool = False
    places: list[int] | None = None
    """The matrix's columns, if not all. They are found anew for each file."""

    def with_levels(self, fitted: Schema | None) -> ViewLayout:
        """The same view, with the levels that its categories have in ``fitted``."""
        if fitted is None or self.schema is None:
            return self
        levels = {column.name: column.levels for column in fitted}
        columns = (column._replace(levels=levels.get(column.name, ())) for column in self.schema)
        return replace(self, schema=Schema(tuple(columns)))


@dataclass
class FileLayout:
    """The part that each column or variable of one file plays."""

    views: list[ViewLayout] = field(default_factory=list)
    stem: str = ""
    label: str | list[str] | None = None
    id: str | None = None
    groups: str | None = None
    time: str | None = None
    weights: str | None = None
    # For a table:
    columns: list[str] | None = None
    named: bool = False
    decimal: str = "."
    word_lists: list[str] = field(default_factory=list)  # columns with a list of words in each cell
    padding: list[str] = field(default_factory=list)  # a kernel's columns of zeros, for samples it lacked
    # For matrices:
    matlab: bool = False
    width: int | None = None  # of a lone matrix, without its labels
    cuts: Any = None  # the option ``views`` that divided it
    label_position: int | list[int] | None = None
    first_index: int | None = None  # of a LIBSVM file's features
    kernel: bool = False

    @property
    def row_values(self) -> list[str | None]:
        """The columns or variables that hold the groups, the times and the weights."""
        return [self.groups, self.time, self.weights]

    @property
    def features(self) -> list[str]:
        """The names of the feature columns, if they have any."""
        columns = [view.columns or [] for view in self.views]
        return list(dict.fromkeys(itertools.chain(*columns))) if all(columns) else []


@dataclass
class Layout:
    """How the training rows were read, so that new rows can be read in the same way."""

    files: list[FileLayout]
    target: str = "classes"
    text_labels: bool = False
    time_stated: bool | None = None
    """True if the user named the time, False if they said there is none, and None if it is looked for."""
    needs_every_view: bool = False
    # The options of `read_dataset` that hold for new files too:
    missing: list[str] = field(default_factory=list)
    default_missing: bool = True
    date_order: str | None = None
    unreadable: str = "error"
    sheet: str | int | list[str | int] | None = None

    @classmethod
    def of_views(cls, widths: Sequence[int], schemas: Sequence[Schema | None], text_labels: bool) -> Layout:
        """The layout of views that came from no file. An array's schema is None."""
        views = []
        for number, (width, schema) in enumerate(zip(widths, schemas, strict=True)):
            view = ViewLayout(f"view {number + 1}", width, number)
            if schema is not None:
                view.columns = schema.names
                view.schema = schema
            views.append(view)
        return cls([FileLayout(views)], text_labels=text_labels)

    @property
    def views(self) -> list[ViewLayout]:
        return [view for file in self.files for view in file.views]

    @property
    def widths(self) -> list[int]:
        return [view.width for view in self.views]

    def first(self, role: Literal["label", "id", "groups", "time", "weights"]) -> Any:
        """The column or variable with this role, in the first file that has one."""
        return next(filter(None, (getattr(file, role) for file in self.files)), None)

    def with_levels(self, schemas: Sequence[Schema | None]) -> Layout:
        """The same layout, knowing the levels of the training rows. ``schemas`` has one for each view."""
        files = [
            replace(file, views=[view.with_levels(schemas[view.number]) for view in file.views])
            for file in self.files
        ]
        return replace(self, files=files)
