"""ARFF, dense or sparse, and KEEL's dialect of it.

SciPy's reader refuses string attributes, sparse rows and KEEL's header, so the header is parsed here.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rkmflow.data.readers.cells import as_levels
from rkmflow.data.readers.formats.grid import Heading, Rows, row_batches, text_table
from rkmflow.data.readers.options import Options, one_or_list
from rkmflow.data.readers.table import RawTable
from rkmflow.data.wording import listing, match_categories
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(numeric|real|integer|string|date)\b.*)",
    re.IGNORECASE,
)
_FIELD = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)\s*")
_COMMENT = re.compile(rf"({_QUOTED})|(?:^|(?<=\s))%.*|(?<=[\w}}])%\s+\w.*")
_WEIGHT = re.compile(r"(?<=\S)[\s,]*\{\s*[-+.\deE]+\s*\}$")
_KINDS = {"nominal": Kind.CATEGORY, "string": Kind.CATEGORY, "date": Kind.DATE}
_MISSING = frozenset(("?", "<null>"))


class _Attribute(NamedTuple):
    name: str
    kind: str  # numeric, real, integer, string, date or nominal
    values: list[str]


def read_arff(name: str, lines: Iterable[str], options: Options) -> RawTable:
    content = ((i, text) for i, line in enumerate(lines, 1) if (text := _without_comment(line)))
    attributes, roles = _read_header(name, content)
    heading = Heading([attribute.name for attribute in attributes], len(attributes), 0)
    batches = row_batches(name, _rows(name, content, attributes, heading.notes), heading)
    table = text_table(name, heading, batches, dataclasses.replace(options, decimal="."), _MISSING)
    for column, attribute in zip(table.columns, attributes, strict=True):
        if attribute.kind != "string" or not table.holds_text(column):  # words may be categories or prose
            table.kinds[column] = _KINDS.get(attribute.kind, Kind.NUMBER)
        if attribute.kind == "nominal":
            _check_declared(table, column, attribute.values)

    if undeclared := [key for keys in roles.values() for key in keys if table.find(key) is None]:
        raise InputError(
            f"In {name}, @inputs or @outputs names {listing(undeclared)}, which no @attribute does."
        )
    inputs, outputs = (
        [str(table.find(key)) for key in roles.get(role, [])] for role in ("@input", "@output")
    )
    others = [column for column in table.columns if inputs and column not in (*inputs, *outputs)]
    if not outputs and len(others) == 1:
        outputs = others
        others = []
    table.unused |= dict.fromkeys(others, "not among the file's @inputs")
    table.label = one_or_list(outputs)
    return table


def _without_comment(line: str) -> str:
    return (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _read_header(
    name: str, content: Iterator[tuple[int, str]]
) -> tuple[list[_Attribute], dict[str, list[str]]]:
    """The attributes, and the names after KEEL's @inputs and @outputs."""
    attributes: list[_Attribute] = []
    roles: dict[str, list[str]] = {}
    for line, text in content:
        keyword = text.split()[0].lower()
        if keyword == "@data":
            if not attributes:
                raise InputError(f"{name} declares no @attribute before @data.")
            return attributes, roles
        if keyword in ("@input", "@inputs", "@output", "@outputs"):
            roles[keyword.removesuffix("s")] = list(filter(None, _values(text[len(keyword) :].strip())))
        elif keyword == "@attribute":
            if not (match := _ATTRIBUTE.match(text)):
                raise InputError(
                    f"In {name}, line {line} is not a numeric, nominal, string or date attribute."
                )
            values = _values(match[2].strip()) if match[2] else []
            attributes.append(_Attribute(_unquote(match[1]), (match[3] or "nominal").lower(), values))
    raise InputError(f"{name} has no @data line. It may be cut short; copy it again.")


def _rows(
    name: str, content: Iterator[tuple[int, str]], attributes: list[_Attribute], notes: list[str]
) -> Rows:
    # A sparse row leaves out zeros, and the first value of a nominal attribute.
    zeros = ["1970-01-01" if attribute.kind == "date" else "0" for attribute in attributes]
    defaults = [next(iter(attribute.values), zero) for attribute, zero in zip(attributes, zeros, strict=True)]
    for line, text in content:
        if text.endswith("}") and (weight := _WEIGHT.search(text)):
            text = text[: weight.start()]
            notes[:] = ["the rows' weights in braces are not used"]
        if not text.startswith("{"):
            yield line, _values(text)
            continue
        row = defaults.copy()
        for field in filter(str.strip, _fields(text[1:-1])):
            match = re.fullmatch(r"\s*(\d+)\s+(.+)", field)
            if not match or int(match[1]) >= len(row) or not text.endswith("}"):
                raise InputError(f"In {name}, line {line} is not a whole sparse row. Correct or remove it.")
            row[int(match[1])] = _unquote(match[2])
        yield line, row


def _check_declared(table: RawTable, name: str, values: list[str]) -> None:
    column = table.column(name)
    known = as_levels(pa.array(values, pa.string()), table.notation).levels
    if None in (matches := match_categories(column.levels, known)):
        place = matches.index(None)
        raise InputError(
            f"In {table.name}, {table.line(int(np.argmax(column.values == place)))} has "
            f"'{column.levels[place]}' for '{name}', whose declared values are {listing(known)}. Correct the "
            "value, or declare it."
        )


def _values(text: str) -> list[str]:
    fields = _fields(text) if "," in text else re.findall(rf"{_QUOTED}|\S+", text)
    return (
        [_unquote(field) for field in fields] if "'" in text or '"' in text else list(map(str.strip, fields))
    )


def _fields(text: str) -> list[str]:
    return _FIELD.findall(text) if "'" in text or '"' in text else text.split(",")


def _unquote(text: str) -> str:
    text = text.strip()
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
