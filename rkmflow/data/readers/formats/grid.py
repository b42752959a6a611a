"""From rows of text cells, as a CSV file, an ARFF file or a sheet gives them, to a table."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.amounts import is_number
from rkmflow.data.readers.cells import MISSING, Cells, Notation, clean
from rkmflow.data.readers.formats.header import counts_columns, extent, find_start, is_comment, usual_length
from rkmflow.data.readers.options import Options
from rkmflow.data.readers.stripes import Batch, first_batches, gathered
from rkmflow.data.readers.table import LineNumbers, RawTable
from rkmflow.data.wording import option
from rkmflow.errors import InputError
from rkmflow.rows.schema import Kind

Rows = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""
_SAMPLE_ROWS = 200
_MOST_COMMENTS = 5000
BATCH_CELLS = 200_000
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
# What may stand around a number: signs, brackets, a currency and a unit.
_BEFORE = r"^[-+( \x{a0}\x{2212}]*([A-Z]{0,2}\p{Sc}[-( \x{a0}]*)?"
_AFTER = r"[ \x{a0}\x{202f}]*([%\p{Sc}]|[°/\pL]{1,6})?[-) ]*$"
_ONLY_COMMA = (
    _BEFORE
    + r"((0|\d{4,}|\d{1,3}([. \x{a0}\x{202f}]\d{3})+),\d+|\d*,(\d{1,2}|\d{4,})|\d+,\d+[eE].*\d)"
    + _AFTER
)
_ONLY_POINT = (
    _BEFORE + r"((0|\d{4,}|\d{1,3}(,\d{3})+)\.\d+|\d*\.(\d{1,2}|\d{4,})|\d{1,3}(,\d{3}){2,})" + _AFTER
)


class NumberedBatch(NamedTuple):
    lines: np.ndarray
    columns: Batch
    last_line: int  # counting any blank rows after these


@dataclass
class Heading:
    """What the top of a table says of its body."""

    names: list[str]
    needed: int  # the cells that a row must have; the rest come from trailing separators
    first_line: int
    header: bool = True
    named: bool = True
    notes: list[str] = field(default_factory=list)


def find_heading(name: str, rows: Rows, options: Options) -> tuple[Heading, Rows]:
    """The heading, which is below any title; and the rows from there on."""
    rows = (row for row in rows if row[0] > (options.skip_rows or 0))
    lines = []
    sample = []
    seen = []
    size = n_rows = 0
    for line, row in rows:
        seen.append((line, row))
        if any(map(str.strip, row)):
            lines.append(line)
            sample.append([clean(cell) for cell in row])
            size += len(row)
            n_rows += not is_comment(sample[-1])
        if n_rows == _SAMPLE_ROWS or len(sample) == _MOST_COMMENTS or (size > BATCH_CELLS and n_rows > 10):
            break
    if not sample:
        raise InputError(f"{name} has no rows. Export or copy it again.")
    start, has_header = find_start(sample, options.known_columns)
    if options.skip_rows is not None and start:
        start = 0
        has_header = not any(map(is_number, sample[0]))
    has_header = has_header if options.header is None else options.header
    if not (body := sample[start + has_header :]):
        raise InputError(f"{name} has a header but no rows of data.")

    body = [row for row in body if not is_comment(row)] or body
    length = usual_length(body[::-1])
    names = _column_names(name, lines[start], sample[start], body) if has_header else None
    named = names is not None and not counts_columns(sample[start])
    # Trailing separators make columns that have neither a name nor values, and that some rows lack.
    needed = max(map(extent, [*(row for row in body if len(row) == length), names or []]))
    if has_header:
        first_line = next(line for line, _ in seen if line > lines[start])
    else:
        first_line = lines[start] if start else seen[0][0]
    heading = Heading(names or [str(j) for j in range(length)], needed, first_line, has_header, named)
    if start:
        heading.notes.append(f"skipped the text above line {lines[start]} ({option('skip_rows')} overrides)")
    if not named:
        found = "the first row numbers the columns" if has_header else "no header row"
        heading.notes.append(f"{found} ({option('header', not has_header)} overrides)")
    return heading, itertools.chain((row for row in seen if row[0] >= first_line), rows)


def _column_names(name: str, line: int, header: list[str], body: list[list[str]]) -> list[str]:
    length = usual_length(body[::-1])
    counts = counts_columns(header)
    header = [header[0].removeprefix("# "), *header[1:]]
    row_names = {row[0] for row in body}
    if len(header) == length - 1 == max(map(extent, body)) - 1 and len(row_names) == len(body):
        header = ["", *header]  # R leaves out the name of its first column
    elif len(header) < max(extent(row) for row in body if len(row) == length) or extent(header) > length:
        raise InputError(
            f"In {name}, the header on line {line} has {len(header)} fields but the rows have {length}. Give "
            "every column a name; if numbers have decimal commas, separate the fields with semicolons."
        )
    names = [*header, *[""] * length][:length]
    if counts and names[-1] in names[:-1] and names[-2].isdecimal():  # a label column numbered 0 on its own
        names[-1] = str(int(names[-2]) + 1)
    return names


def row_batches(name: str, rows: Rows, heading: Heading) -> Iterator[NumberedBatch]:
    """Rows as batches of columns. Each must be blank, a comment, or have one cell for each column."""
    width = len(heading.names)
    while some := list(itertools.islice(rows, max(BATCH_CELLS // width, 50))):
        lines, flat = [], []
        for line, row in some:
            if not any(map(str.strip, row)):
                continue
            if len(row) < heading.needed or any(map(str.strip, row[width:])):
                if is_comment(row):
                    continue
                raise InputError(
                    f"In {name}, line {line} has {len(row)} fields where the other rows have {width}: "
                    f"'{', '.join(row)[:60]}'. The file may be cut short, or the line may be a note or hold "
                    "a stray separator. Correct or remove it."
                )
            flat += row if len(row) == width else [*row, *[""] * width][:width]
            lines.append(line)
        columns = [pa.array(flat[j::width], pa.string()) for j in range(width)]
        yield NumberedBatch(np.array(lines, np.int64), columns, some[-1][0])


def text_table(
    name: str,
    heading: Heading,
    batches: Iterable[NumberedBatch],
    options: Options,
    usual: frozenset[str] = MISSING,
) -> RawTable:
    """The table of these batches: in memory, or on scratch disk if it is large."""
    lines = LineNumbers(heading.first_line)
    width = heading.needed

    def body() -> Iterator[Batch]:
        nonlocal width
        for batch in batches:
            lines.last = max(lines.last, batch.last_line)
            if len(batch.lines):
                lines.add(batch.lines)
                spare = enumerate(batch.columns[width:], width)
                width = max([width, *(j + 1 for j, cells in spare if "".join(cells.to_pylist()).strip())])
                yield batch.columns

    stream = body()
    held, complete = first_batches(stream)
    if not held:
        raise InputError(f"{name} has a header but no rows of data.")
    decimal = options.decimal or _decimal(name, held, lines, options)
    notation = Notation(
        decimal, frozenset(options.missing), usual, options.default_missing, date_order=options.date_order
    )
    cells = gathered(held, None if complete else stream, notation)
    table = RawTable(name, heading.names[:width], cells, notation, heading.named, heading.header, lines)
    table.notes = list(heading.notes)
    if decimal == ",":
        table.notes.append("numbers have a decimal comma")
    _refuse_totals(table)
    return table


def decimal_mark(pieces: Sequence[Cells], *, semicolons: bool = False) -> tuple[str | None, int]:
    """The mark that the cells show to be decimal; or None, and where a cell could go either way.

    "1,234" alone always could. So could "1.234" between semicolons, which go with decimal commas.
    """
    cells = pa.chunked_array(pieces, pa.string())
    if not (semicolons or pc.any(pc.match_substring(cells, ",")).as_py()):
        return ".", -1
    commas, points = (
        pc.sum(pc.match_substring_regex(cells, only)).as_py() for only in (_ONLY_COMMA, _ONLY_POINT)
    )
    if commas or points:
        return "," if commas > points else ".", -1
    either = rf"^ *[+-]?(€ ?)?[1-9]\d{{0,2}}[,{'.' * semicolons}]\d{{3}}{_AFTER}"
    at = pc.index(pc.match_substring_regex(cells, either), True).as_py()
    return "." if at < 0 else None, at


def _decimal(name: str, held: list[Batch], lines: LineNumbers, options: Options) -> str:
    by_column = [cells for pieces in zip(*held, strict=True) for cells in pieces]
    decimal, at = decimal_mark(by_column, semicolons=options.delimiter == ";")
    if decimal is not None:
        return decimal
    doubtful = pa.chunked_array(by_column)[at].as_py().strip()
    if options.known_columns is not None and (options.known_decimal or "." in doubtful):
        return options.known_decimal or "."  # a few new rows may show too little
    raise InputError(
        f"In {name}, the mark in '{doubtful}' on line {lines.of(at % lines.n_rows)} could be decimal or "
        f"could separate thousands. Name the decimal mark with {option('decimal', 'comma')} or "
        f"{option('decimal', 'point')}."
    )


def _refuse_totals(table: RawTable) -> None:
    """Refuse a last row of totals, which would be trained on as one more sample."""
    if table.n_rows < 4:
        return
    sums = []
    last = table.n_rows - 1
    for j, name in enumerate(table.columns[: 6 if table.disk else 20]):
        cells = table.raw(name)
        if (
            j < 2
            and _TOTAL.fullmatch(clean(str(cells[last])))
            and pc.index(cells, cells[last]).as_py() == last
        ):
            sums = [True, True]
            break
        if table.sample(name).is_text or (column := table.column(name)).is_text or column.kind is Kind.DATE:
            continue
        total, rest = column.values[last], column.values[:last]
        if np.isfinite(total) and total and np.count_nonzero(rest) > 2:
            sums.append(bool(np.isclose(np.nansum(rest), total, rtol=1e-4, atol=0)))
    if sum(sums) >= max(2, len(sums) - 1):
        raise InputError(f"In {table.name}, {table.line(last)} is a row of totals, not a sample. Remove it.")
