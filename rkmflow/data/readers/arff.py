"""ARFF, dense or sparse, and KEEL's dialect of it.

SciPy's reader refuses string attributes, sparse rows and KEEL's header, so the header is parsed here.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator

from rkmflow.data.readers.grid import Rows, table_from_body
from rkmflow.data.readers.names import is_label
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)\s*")


def read_arff(name: str, lines: Iterable[str], options: TextOptions) -> Table:
    content = ((i, text) for i, line in enumerate(lines, 1) if (text := line.strip()) and text[0] != "%")
    names: list[str] = []
    defaults, nominal, output = [], set(), None
    for line, text in content:
        keyword = text.split()[0].lower()
        if keyword == "@data":
            break
        if keyword in ("@output", "@outputs"):
            output = text[len(keyword) :].strip()
        elif keyword == "@attribute":
            if not (match := _ATTRIBUTE.match(text)) or match[2].lower().startswith("relational"):
                raise InputError(
                    f"In {name}, line {line} is not a numeric, nominal, string or date attribute."
                )
            if match[2].startswith("{"):
                nominal.add(len(names))
            names.append(_unquote(match[1]))
            # A sparse row leaves out zeros, and the first value of a nominal attribute.
            defaults.append(_unquote(_fields(match[2][1:].rstrip("} "))[0]) if match[2][0] == "{" else "0")
    else:
        raise InputError(f"{name} has no @data line. It may be cut short; copy it again.")
    if not names:
        raise InputError(f"{name} declares no @attribute before @data.")

    options = dataclasses.replace(options, decimal=".")
    table = table_from_body(name, names, _rows(name, content, defaults), options, len(names))
    table.text = {table.columns[j] for j in nominal}
    if output is not None:
        table.label = table.find(_unquote(output))
    elif len(names) - 1 in nominal and not any(map(is_label, names)):
        table.label = table.columns[-1]
    return table


def _rows(name: str, content: Iterator[tuple[int, str]], defaults: list[str]) -> Rows:
    for line, text in content:
        if not text.startswith("{"):
            fields = _fields(text) if "," in text else re.findall(rf"{_QUOTED}|\S+", text)
            yield line, [_unquote(field) for field in fields] if "'" in text or '"' in text else fields
            continue
        row = defaults.copy()
        for field in filter(str.strip, _fields(text[1:-1])):
            match = re.fullmatch(r"\s*(\d+)\s+(.+)", field)
            if not match or int(match[1]) >= len(row) or not text.endswith("}"):
                raise InputError(f"In {name}, line {line} is not a whole sparse row. Correct or remove it.")
            row[int(match[1])] = _unquote(match[2])
        yield line, row


def _fields(text: str) -> list[str]:
    return _FIELD.findall(text) if "'" in text or '"' in text else text.split(",")


def _unquote(text: str) -> str:
    text = text.strip()
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
