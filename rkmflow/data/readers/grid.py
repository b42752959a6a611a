"""From rows of text cells, as a CSV file or a sheet gives them, to a table."""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers import cells
from rkmflow.data.readers.header import counts_columns, extent, find_start, usual_length
from rkmflow.data.readers.options import TextOptions
from rkmflow.data.readers.table import Table
from rkmflow.errors import InputError

MAX_CELLS = 100_000_000
_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
Rows = Iterable[tuple[int, list[str]]]


def table_from_rows(name: str, rows: Rows, options: TextOptions) -> Table:
    """``rows`` are (line number, cells). Blank rows and any title above the header are left out."""
    rows = ((line, row) for line, row in rows if line > (options.skip_rows or 0) and any(map(str.strip, row)))
    first = list(itertools.islice(rows, _SAMPLE_ROWS))
    if not first:
        raise InputError(f"{name} has no rows. Export or copy it again.")
    sample = [[cells.clean(cell) for cell in row] for _, row in first]
    start, has_header = find_start(sample, options.known)
    if options.skip_rows is not None and start:
        start, has_header = 0, not any(map(cells.is_number, sample[0]))
    has_header = has_header if options.header is None else options.header
    notes = []
    if start:
        notes.append(f"skipped the text above line {first[start][0]} (data.skip_rows overrides)")
    body = sample[start + has_header :]
    if not body:
        raise InputError(f"{name} has a header but no rows of data.")

    length = usual_length(body[::-1])
    names = [str(j) for j in range(length)]
    named = has_header and not counts_columns(sample[start])
    if has_header:
        header = sample[start]
        header[0] = header[0].removeprefix("# ")
        row_names = [row[0] for row in body]
        if len(header) == length - 1 == max(map(extent, body)) - 1 and len(set(row_names)) == len(row_names):
            header = ["", *header]  # R leaves out the name of its first column
        elif len(header) < max(extent(row) for row in body if len(row) == length) or extent(header) > length:
            raise InputError(
                f"In {name}, the header on line {first[start][0]} has {len(header)} fields but the rows have "
                f"{length}. Give every column a name; if numbers have decimal commas, separate the fields "
                "with semicolons."
            )
        names = [*header, *[""] * length][:length]
    if has_header and not named and names[-1] in names[:-1]:  # a label column numbered 0 on its own
        names[-1] = str(int(names[-2]) + 1) if names[-2].isdecimal() else names[-1]
    if not named:
        found = "the first row numbers the columns" if has_header else "no header row"
        notes.append(f"{found} (data.header={str(not has_header).lower()} overrides)")
    # Trailing separators make columns that have neither a name nor values, and that some rows lack.
    needed = max(
        extent(row) for row in [*(row for row in body if len(row) == length), names[: length * has_header]]
    )

    table = table_from_body(name, names, itertools.chain(first[start + has_header :], rows), options, needed)
    table.named, table.header = named, has_header
    table.notes = notes + table.notes
    _refuse_totals(table)
    return table


def table_from_body(name: str, names: list[str], rows: Rows, options: TextOptions, needed: int) -> Table:
    """A table of these rows. Each must have at least ``needed`` cells, and no values beyond the names."""
    width, lines, pieces = len(names), array("q"), []
    flat: list[str] = []
    for line, row in rows:
        if len(row) != width:
            if len(row) < needed or any(map(str.strip, row[width:])):
                raise InputError(
                    f"In {name}, line {line} has {len(row)} fields where the other rows have {width}: "
                    f"'{', '.join(row)[:60]}'. The file may be cut short, or the line may be a note or hold "
                    "a stray separator. Correct or remove it."
                )
            row = [*row, *[""] * width][:width]
        flat += row
        lines.append(line)
        if len(flat) > 200_000:
            pieces.append(pc.utf8_trim_whitespace(pa.array(flat, pa.large_string())))
            flat = []
            if len(lines) * width > MAX_CELLS:
                raise InputError(
                    f"{name} has more than {MAX_CELLS:,} cells, the limit for a text file. Save it as "
                    "Parquet or .npy, which are read in blocks."
                )
    if not lines:
        raise InputError(f"{name} has a header but no rows of data.")
    grid = pa.concat_arrays([*pieces, pc.utf8_trim_whitespace(pa.array(flat, pa.large_string()))])
    del pieces, flat

    decimal = options.decimal or _decimal(name, grid, lambda at: lines[at // width], options)

    def column(j: int) -> pa.Array:
        return grid.take(np.arange(j, len(grid), width))

    count = width
    while count > needed and not pc.max(pc.binary_length(column(count - 1))).as_py():
        count -= 1
    notes = ["numbers have a decimal comma"] * (decimal == ",")
    return Table(
        name,
        names[:count],
        len(lines),
        column,
        lines=lines,
        decimal=decimal,
        markers=options.missing,
        notes=notes,
    )


def _decimal(name: str, grid: pa.Array, line_of: Callable[[int], int], options: TextOptions) -> str:
    decimal, at = cells.decimal_mark(grid, semicolons=options.delimiter == ";")
    if decimal is None and options.known is not None:  # a few new rows may show too little
        decimal = options.known_decimal or ("." if "." in grid[at].as_py() else None)
    if decimal is None:
        raise InputError(
            f"In {name}, the mark in '{grid[at].as_py()}' on line {line_of(at)} could be decimal or could "
            "separate thousands. Name the decimal mark with data.decimal=comma or data.decimal=point."
        )
    return decimal


def _refuse_totals(table: Table) -> None:
    """A row of totals under the data would be trained on as one more sample."""
    last = table.n_rows - 1
    if last < 3:
        return
    sums = []
    for j, name in enumerate(table.columns[:20]):
        raw = table.raw(j)
        if _TOTAL.fullmatch(raw[last].as_py()) and pc.index(raw, raw[last]).as_py() == last and j < 2:
            sums = [True, True]
            break
        column = table.column(name)
        if not column.is_text and np.isfinite(column.values[last]) and column.values[last]:
            rest = column.values[:last]
            if np.count_nonzero(rest) > 2:
                sums.append(bool(np.isclose(np.nansum(rest), column.values[last], rtol=1e-4, atol=0)))
    if sum(sums) >= max(2, len(sums) - 1):
        raise InputError(f"In {table.name}, {table.line(last)} is a row of totals, not a sample. Remove it.")
