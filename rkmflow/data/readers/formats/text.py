"""Text files: delimited tables, ARFF and KEEL, and LIBSVM. The content tells them apart, not the name."""

import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rkmflow.data.readers.amounts import amount
from rkmflow.data.readers.cells import clean
from rkmflow.data.readers.formats.arff import read_arff
from rkmflow.data.readers.formats.grid import (
    Heading,
    NumberedBatch,
    Rows,
    find_heading,
    row_batches,
    text_table,
)
from rkmflow.data.readers.formats.header import COMMENT_MARKS
from rkmflow.data.readers.formats.libsvm import read_libsvm
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.options import Options
from rkmflow.data.readers.table import RawTable
from rkmflow.data.readers.variables import Variables
from rkmflow.data.wording import option
from rkmflow.errors import InputError

BATCH_BYTES = 2**20
_SNIFFED_LINES = 200
_SNIFFED_CHARACTERS = 2**21
_SCORED = 50  # rows, and cells in each, by which a delimiter is judged
_SCORED_CHARACTERS = 100_000
_LONGEST_LINE = 10**8
_PAIR = re.compile(r"(\d+|qid):[^\s:,;]*")


def read_text(location: Location, options: Options) -> tuple[str, RawTable | Variables]:
    """Which kind of text file this is, and its content."""
    parts = [Location(path, PurePosixPath(path.split("::")[0]).name, "text") for path in location.parts]
    parts = parts or [location]
    with parts[0].text(options.encoding) as file:
        lines = _lines(file, location.name)
        start, content = _sniff(lines, location.name)
        lines = itertools.chain(start, lines)
        if any(line.lstrip().lower().startswith(("@relation", "@attribute")) for line in content[:3]):
            return "arff", read_arff(location.name, lines, options)
        if not options.delimiter and sum(map(_has_pairs, content)) > len(content) / 2:
            return "libsvm", read_libsvm(location.name, lines)

        declared = re.fullmatch(r'"?sep=(.)"?', start[0].rstrip("\n")) if start else None
        delimiter = options.delimiter or (declared[1] if declared else None)
        delimiter = delimiter or _delimiter(start[options.skip_rows or 0 :], options.labels_only)
        options = dataclasses.replace(options, delimiter=delimiter)
        rows = itertools.islice(_rows(location.name, lines, delimiter), bool(declared), None)
        heading, _ = find_heading(location.name, rows, options)
    for part in parts[1:] if heading.header else ():
        with part.text(options.encoding) as file:
            if list(itertools.islice(file, heading.first_line - 1)) not in (
                [],
                start[: heading.first_line - 1],
            ):
                raise InputError(
                    f"The parts of {location.name} differ in their headers, first in {part.name}."
                )
    line_length = max(map(len, start))
    batches = (batch for part in parts for batch in _batches(part, heading, options, line_length))
    table = text_table(location.name, heading, batches, options)
    table.lines = table.lines if len(parts) == 1 else None
    return "delimited", table


def _lines(file: IO[str], name: str) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{name} has a line of over {_LONGEST_LINE:,} characters, so it is not a table.")
        yield line


def _sniff(lines: Iterator[str], name: str) -> tuple[list[str], list[str]]:
    """The first lines, and those of them that are neither blank nor comments."""
    start = []
    content = []
    size = 0
    for line in lines:
        start.append(line)
        content += [line] if line.strip()[:1] not in ("", *COMMENT_MARKS) else []
        size += len(line)
        if len(content) == _SNIFFED_LINES or (size > _SNIFFED_CHARACTERS and len(content) > 10):
            break
    if start and start[0].count("\0") > len(start[0]) / 4:
        raise InputError(f"{name} is not UTF-8 text. If it is UTF-16, set {option('encoding', 'utf-16-le')}.")
    return start, content


def _has_pairs(line: str) -> bool:
    """Whether a line is index:value pairs, perhaps after a label."""
    words = line.split("#")[0].split(maxsplit=6)[:6]
    pairs = words[":" not in words[0] :]
    return bool(pairs) and all(map(_PAIR.fullmatch, pairs))


def _batches(
    location: Location, heading: Heading, options: Options, line_length: int
) -> Iterator[NumberedBatch]:
    """The body, through Arrow for as long as each line is one even row.

    From the first that is not, Python's reader goes on: it can pad a row, and name a line that is at fault.
    """
    line = heading.first_line
    delimiter = str(options.delimiter)
    if delimiter != " " and delimiter.isascii():
        try:
            with (
                location.open(decompress=True) as file,
                _stream(file, heading, options, line_length) as stream,
            ):
                for batch in stream:
                    columns = batch.columns
                    if _spans_lines(columns):
                        break
                    yield _without_blank_rows(np.arange(line, line + len(batch)), columns)
                    line += len(batch)
                else:
                    return
        except (pa.ArrowInvalid, UnicodeError):
            pass
    with location.text(options.encoding) as text:
        rest = itertools.islice(_lines(text, location.name), line - 1, None)
        yield from row_batches(location.name, _rows(location.name, rest, delimiter, line), heading)


def _stream(file: IO[bytes], heading: Heading, options: Options, line_length: int) -> pa.RecordBatchReader:
    """Arrow's reader of the body. Every cell comes as text, since only a whole column shows its kind."""
    names = [str(j) for j in range(len(heading.names))]
    # Long lines get larger batches, since each batch has a cost for every column.
    block_size = max(BATCH_BYTES, min(256 * line_length, 4 * BATCH_BYTES), 8 * line_length)
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=block_size,
        skip_rows=heading.first_line - 1,
        column_names=names,
        encoding=options.encoding,
    )
    parsing = pyarrow.csv.ParseOptions(delimiter=options.delimiter, ignore_empty_lines=False)
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pyarrow.csv.open_csv(file, reading, parsing, converting)


def _spans_lines(columns: list[pa.Array]) -> bool:
    characters = pa.concat_arrays(columns).buffers()[2].to_pybytes()
    return b"\n" in characters or b"\r" in characters


def _without_blank_rows(lines: np.ndarray, columns: list[pa.Array]) -> NumberedBatch:
    blank = np.ones(len(lines), bool)
    for cells in columns:
        blank &= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
        if not blank.any():
            return NumberedBatch(lines, columns, int(lines[-1]) if len(lines) else 0)
    filled = pa.array(~blank)
    return NumberedBatch(lines[~blank], [cells.filter(filled) for cells in columns], int(lines[-1]))


def _rows(name: str, lines: Iterable[str], delimiter: str, first_line: int = 1) -> Rows:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    ended = False

    def watched() -> Iterator[str]:
        nonlocal ended
        yield from lines
        ended = True

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for row in reader:
            following = first_line + reader.line_num
            # An open quote takes in the rows after it, to the end of the file or to the next quote.
            if ended or (following - line > 2 and _swallowed(row, delimiter)):
                raise csv.Error("the file ends inside it" if ended else "it runs over other rows")
            yield line, row
            line = following
    except csv.Error as error:
        raise InputError(
            f"In {name}, a quote opened on line {line} is not closed ({error}). The file may be cut short; "
            "close the quote or remove it."
        ) from error


def _swallowed(row: list[str], delimiter: str) -> bool:
    inner = [line for cell in row for line in cell.split("\n")[1:-1]]
    return bool(inner) and all(line.count(delimiter) == len(row) - 1 > 0 for line in inner)


def _holds_number(cell: str) -> bool:
    return any(amount(clean(cell), decimal) for decimal in ".,")


def _last_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    """The last few rows that a delimiter makes of these lines. A quoted cell may span several."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    starts = (line[:_SCORED_CHARACTERS] for line in lines)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(starts, delimiter=delimiter, skipinitialspace=True))
    return rows[-_SCORED:]


class _Score(NamedTuple):
    """How well a delimiter divides some lines."""

    n_numbers: int
    evenness: float
    """The share of the rows that have the commonest length."""


def _delimiter(lines: list[str], labels_only: bool) -> str:
    """Of the separators found on most lines, the one that yields the most numbers and the evenest rows."""
    lines = [line.rstrip("\n") for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    n_rows = min(len(lines), _SCORED)
    scores = {}
    for delimiter in "\t;|, ":
        rows = _last_rows(lines, delimiter)
        if rows and sum(len(row) > 1 for row in rows) >= len(rows) / 2:
            n_numbers = sum(_holds_number(cell) for row in rows for cell in row[:_SCORED])
            scores[delimiter] = _Score(n_numbers, max(Counter(map(len, rows)).values()) / len(rows))
    spaces = scores.pop(" ", None)
    best = max(scores, key=scores.__getitem__, default=None)
    if spaces is None or (labels_only and spaces.n_numbers < n_rows - 1):  # a class name may hold a space
        return best or ","
    if best != "\t":
        return best or " "
    # Columns lined up with runs of tabs are separated by white space, not by single tabs.
    tabs = scores[best]
    are_aligned = spaces.evenness == 1 and (
        tabs.evenness < 1 or spaces.n_numbers > 2 * tabs.n_numbers + n_rows
    )
    return " " if are_aligned else best
