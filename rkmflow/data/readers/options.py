"""The options of `read_dataset`, grouped by the step that uses them."""

from __future__ import annotations

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rkmflow.data.readers.sources import as_list
from rkmflow.errors import InputError


@dataclass
class TextOptions:
    """How to read the cells of a text file or a sheet. None means "work it out from the file"."""

    header: bool | None = None
    skip_rows: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: Any = None
    missing: Any = None
    # From the training file: its column names, for telling the header in a file of very few rows.
    known: frozenset[str] | None = None
    known_decimal: str | None = None
    known_sheets: Sequence[Any] = ()
    labels_only: bool = False

    def __post_init__(self) -> None:
        self.missing = [str(marker).strip() for marker in as_list(self.missing)]
        words = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
        self.delimiter = words.get(str(self.delimiter), self.delimiter)
        self.decimal = words.get(str(self.decimal), self.decimal)
        one_character = isinstance(self.delimiter, str) and len(self.delimiter) == 1
        checks = {
            "header": (isinstance(self.header, bool), "true or false"),
            "skip_rows": (isinstance(self.skip_rows, int) and self.skip_rows >= 0, "a number of lines"),
            "delimiter": (one_character, "comma, semicolon, tab, space or one character"),
            "decimal": (self.decimal in (",", "."), "comma or point"),
        }
        for name, (valid, wanted) in checks.items():
            if getattr(self, name) is not None and not valid:
                raise InputError(f"data.{name} must be {wanted}, not {getattr(self, name)!r}.")
        try:
            if codecs.lookup(str(self.encoding)).name == "utf-8":
                self.encoding = "utf-8-sig"
        except LookupError as error:
            raise InputError(
                f"data.encoding names {self.encoding!r}; try utf-8, cp1252 or utf-16."
            ) from error


@dataclass
class Choices:
    """The user's word on what is what; see `read_dataset`."""

    label: Any = None
    views: Any = None
    id: Any = None
    drop: Any = None
    categorical: Any = None
    transpose: Any = None
    groups: Any = None
    target: str = "auto"

    @property
    def variables(self) -> list[str]:
        """``views`` if it could name variables; empty if it gives widths or column ranges."""
        keys = list(self.views.values()) if isinstance(self.views, Mapping) else as_list(self.views)
        return keys if all(isinstance(key, str) and key.strip("0123456789:-") for key in keys) else []
