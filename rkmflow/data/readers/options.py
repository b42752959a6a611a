"""The options of `read_dataset`, checked once."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rkmflow.data.targets import TARGETS
from rkmflow.data.wording import listing, option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

ColumnKey = str | int
_WORDS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_TABLES = ("delimited", "excel", "arff", "typed", "frame")
_HONOURED_BY = {
    "delimiter": ("delimited text files", ("delimited",)),
    "encoding": ("text files", ("delimited", "arff", "libsvm")),
    "sheet": ("workbooks", ("excel",)),
    **dict.fromkeys(("header", "skip_rows", "decimal"), ("text tables and workbooks", _TABLES[:2])),
    **dict.fromkeys(("id", "drop", "missing", "date_order", "unreadable"), ("tables", _TABLES)),
    **dict.fromkeys(("categorical", "text", "dates", "kinds"), ("tables", _TABLES)),
}
_KINDS = {
    "number": Kind.NUMBER,
    "category": Kind.CATEGORY,
    "text": Kind.TEXT,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "duration": Kind.DURATION,
}
_DATE_ORDERS = ("dmy", "mdy", "ymd")


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def one_or_list(items: Sequence[Any]) -> Any:
    """The inverse of :func:`as_list`: None, the only item, or a list of several."""
    if len(items) == 1:
        return items[0]
    return list(items) or None


@dataclass
class Options:
    """How the user said to read the files; see `read_dataset`. None means "work it out from the file"."""

    label: ColumnKey | Sequence[ColumnKey] | None = None
    views: Any = None
    id: ColumnKey | None = None
    groups: ColumnKey | None = None
    target: str = "auto"
    drop: ColumnKey | list[ColumnKey] | None = None
    categorical: ColumnKey | list[ColumnKey] | None = None
    text: ColumnKey | list[ColumnKey] | None = None
    dates: ColumnKey | list[ColumnKey] | None = None
    kinds: Mapping[ColumnKey, str] | None = None
    date_order: str | None = None
    unreadable: str = "error"
    time: ColumnKey | None = None
    weights: ColumnKey | None = None
    transpose: bool | list[bool | None] | None = None
    missing: Any = None
    default_missing: bool = True
    sheet: ColumnKey | list[ColumnKey] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    # What training showed, for new files of so few rows that they show too little themselves.
    known_columns: frozenset[str] | None = None
    known_decimal: str | None = None
    known_sheets: list[ColumnKey] = field(default_factory=list)
    known_lists: frozenset[str] = frozenset()
    labels_only: bool = False

    def __post_init__(self) -> None:
        self.missing = [str(marker).strip() for marker in as_list(self.missing)]
        self.delimiter = _WORDS.get(str(self.delimiter), self.delimiter)
        self.decimal = _WORDS.get(str(self.decimal), self.decimal)
        if isinstance(self.label, list | tuple):
            self.label = one_or_list(self.label)
        one_character = isinstance(self.delimiter, str) and len(self.delimiter) == 1
        are_kinds = isinstance(self.kinds, Mapping) and all(
            str(kind) in _KINDS for kind in self.kinds.values()
        )
        checks = {
            "kinds": (are_kinds, f"a dict from columns to {listing(_KINDS)}"),
            "date_order": (self.date_order in _DATE_ORDERS, f"one of {listing(_DATE_ORDERS)}"),
            "unreadable": (self.unreadable in ("error", "missing"), "error or missing"),
            "header": (isinstance(self.header, bool), "true or false"),
            "default_missing": (isinstance(self.default_missing, bool), "true or false"),
            "skip_rows": (isinstance(self.skip_rows, int) and self.skip_rows >= 0, "a number of lines"),
            "delimiter": (one_character, "comma, semicolon, tab, space or one character"),
            "decimal": (self.decimal in (",", "."), "comma or point"),
            "target": (self.target in TARGETS, f"one of {listing(TARGETS)}"),
            "label": (all(isinstance(key, ColumnKey) for key in as_list(self.label)), "names or positions"),
            "transpose": (all(isinstance(t, bool | None) for t in as_list(self.transpose)), "true or false"),
        }
        for name, (valid, wanted) in checks.items():
            if (value := getattr(self, name)) is not None and not valid:
                raise InputError(f"{option(name)} must be {wanted}, not {value!r:.60}.")
        try:
            self.encoding = codecs.lookup(str(self.encoding)).name.removesuffix("-sig")
        except LookupError as error:
            raise InputError(
                f"{option('encoding')} names {self.encoding!r}; try utf-8, cp1252 or utf-16."
            ) from error

    @property
    def variables(self) -> list[str]:
        """``views`` if it could name variables; empty if it gives widths or column ranges."""
        keys = list(self.views.values()) if isinstance(self.views, Mapping) else as_list(self.views)
        return keys if all(isinstance(key, str) and key.strip("0123456789:-") for key in keys) else []

    @property
    def stated_kinds(self) -> list[tuple[str, Any, Kind]]:
        """Each option that states a kind: its name, the columns that it picks, and the kind."""
        return [
            ("categorical", self.categorical, Kind.CATEGORY),
            ("text", self.text, Kind.TEXT),
            ("dates", self.dates, Kind.DATE),
            *(("kinds", key, _KINDS[kind]) for key, kind in (self.kinds or {}).items()),
        ]

    def transposes(self, count: int) -> list[bool | None]:
        """``transpose`` for each of ``count`` files or matrices."""
        flags = as_list(self.transpose) or [None]
        if len(flags) not in (1, count):
            raise InputError(f"{option('transpose')} has {len(flags)} values; give one, or {count}.")
        return flags * (count // len(flags))

    def refuse_unused(self, formats: Collection[str], name: str) -> None:
        """Refuse an option that none of the files' formats can honour."""
        unset = Options()
        for key, (kinds, able) in _HONOURED_BY.items():
            value = getattr(self, key)
            harmless = value == getattr(unset, key) or (key == "id" and value is False)
            if not harmless and not any(kind in formats for kind in able):
                raise InputError(f"{option(key)} applies to {kinds} only, not to {name}. Leave it out.")
