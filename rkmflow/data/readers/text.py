"""Text files: delimited tables, ARFF and KEEL, and LIBSVM. The content tells them apart, not the name."""

from __future__ import annotations

import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from rkmflow.data.readers.arff import read_arff
from rkmflow.data.readers.cells import clean, is_number
from rkmflow.data.readers.grid import Rows, table_from_rows
from rkmflow.data.readers.libsvm import Svmlight, read_libsvm
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.sources import MAX_TEXT_BYTES, Source, check_size
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

_SNIFFED_LINES = 200
_PAIR = re.compile(r"(\d+|qid):[^\s:,;]*")


def read_text(source: Source, options: TextOptions) -> Table | Svmlight:
    with source.text(options.encoding) as file:
        lines = _limited(file, source)
        start, content = [], []
        for line in lines:
            start.append(line)
            content += [line] if line.strip()[:1] not in ("", "%", "#") else []
            if len(content) == _SNIFFED_LINES:
                break
        if start and start[0].count("\0") > len(start[0]) / 4:
            raise InputError(
                f"{source.name} is not UTF-8 text. If it is UTF-16, set data.encoding=utf-16-le."
            )
        lines = itertools.chain(start, lines)
        if any(line.lstrip().lower().startswith(("@relation", "@attribute")) for line in content[:3]):
            return read_arff(source.name, lines, options)
        if not options.delimiter and sum(map(_has_pairs, content)) > len(content) / 2:
            return read_libsvm(source.name, lines)

        declared = re.fullmatch(r'"?sep=(.)"?', start[0].rstrip("\n")) if start else None
        delimiter = options.delimiter or (declared[1] if declared else None)
        delimiter = delimiter or _delimiter(start[options.skip_rows or 0 :], options.labels_only)
        rows = itertools.islice(_rows(source.name, lines, delimiter), bool(declared), None)
        return table_from_rows(source.name, rows, dataclasses.replace(options, delimiter=delimiter))


def _has_pairs(line: str) -> bool:
    """Whether a line is index:value pairs, perhaps after a label."""
    words = line.split("#")[0].split(maxsplit=6)[:6]
    pairs = words[":" not in words[0] :]
    return bool(pairs) and all(map(_PAIR.fullmatch, pairs))


def _limited(file: io.TextIOWrapper, source: Source) -> Iterator[str]:
    """The file's lines. A compressed file shows its true size only as it is read."""
    size = 0
    while line := file.readline(MAX_TEXT_BYTES // 10):
        size += len(line)
        check_size(source, size, MAX_TEXT_BYTES)
        yield line


def _rows(name: str, lines: Iterable[str], delimiter: str) -> Rows:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # An open quote takes in the rows after it, to the end of the file or to the next quote.
            if ended or (reader.line_num - line > 1 and _swallowed(row, delimiter)):
                raise csv.Error("the file ends inside it" if ended else "it runs over other rows")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"In {name}, a quote opened on line {line} is not closed ({error}). The file may be cut short; "
            "close the quote or remove it."
        ) from error


def _swallowed(row: list[str], delimiter: str) -> bool:
    inner = [line for cell in row for line in cell.split("\n")[1:-1]]
    return bool(inner) and all(line.count(delimiter) == len(row) - 1 > 0 for line in inner)


def _delimiter(lines: list[str], labels_only: bool) -> str:
    """Of the separators found on most lines, the one that yields the most numbers and the evenest rows."""
    lines = [line.rstrip("\n") for line in lines if line.strip()][-50:]
    scores = {}
    for delimiter in "\t;|, ":
        texts = [line.replace("\t", " ").strip() if delimiter == " " else line for line in lines]
        rows = [
            next(csv.reader([text[:100_000]], delimiter=delimiter, skipinitialspace=True)) for text in texts
        ]
        if rows and sum(len(row) > 1 for row in rows) >= len(rows) / 2:
            numbers = sum(is_number(clean(cell)) for row in rows for cell in row[:50])
            scores[delimiter] = (numbers, Counter(map(len, rows)).most_common(1)[0][1] / len(rows))
    spaces = scores.pop(" ", None)
    best = max(scores, key=lambda delimiter: scores[delimiter], default=None)
    if spaces is None or (labels_only and spaces[0] < len(lines) - 1):  # a class name may hold a space
        return best or ","
    # Columns lined up with runs of tabs are separated by white space, not by single tabs.
    aligned = (
        best == "\t"
        and spaces[1] == 1
        and (scores[best][1] < 1 or spaces[0] > 2 * scores[best][0] + len(lines))
    )
    return " " if best is None or aligned else best
