"""Finding where a table starts among the first rows of a file, and whether it has a header."""

import itertools
from collections import Counter

from rkmflow.data.readers.amounts import is_amount, is_number
from rkmflow.data.readers.cells import MISSING
from rkmflow.data.readers.dates import is_date, time_seconds
from rkmflow.data.readers.names import is_label
from rkmflow.data.wording import fold

COMMENT_MARKS = ("#", "%", "!")
_SEARCHED = 50  # rows among which the header is looked for
Row = list[str]


def extent(row: Row) -> int:
    """The row's length without trailing empty cells."""
    return next((j + 1 for j in range(len(row) - 1, -1, -1) if row[j]), 0)


def usual_length(rows: list[Row]) -> int:
    """The commonest length; of equally common ones, the last, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def is_comment(row: Row) -> bool:
    """Whether a row starts as a comment does. Below the header, one with a cell for each column is data."""
    return row[0].lstrip().startswith(COMMENT_MARKS) and row[0] not in MISSING


def find_start(rows: list[Row], known: frozenset[str] | None) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    plain = [i for i, row in enumerate(rows) if not is_comment(row)]
    if not plain or _marks_are_values(rows, plain):
        return _find_start(rows, known)
    first = plain[0]
    start, has_header = _find_start([rows[i] for i in plain], known)
    if first and not has_header and len(rows[first - 1]) == len(rows[plain[start]]):
        # The last comment may be the header, as in "#OTU ID" and in what NumPy writes.
        start, has_header = _find_start([rows[i] for i in (first - 1, *plain)], known)
        return (first - 1, *plain)[start], has_header
    return plain[start], has_header


def _marks_are_values(rows: list[Row], plain: list[int]) -> bool:
    """Whether whole rows below the first plain one start with a mark, as colours and ranks do."""
    length = len(rows[plain[-1]])
    return any(is_comment(row) and len(row) == length and extent(row) > 1 for row in rows[plain[0] :])


def _find_start(rows: list[Row], known: frozenset[str] | None) -> tuple[int, bool]:
    """The same, below any title."""
    names = known or frozenset()
    for i, row in enumerate(rows[:_SEARCHED] if names else []):
        matches = sum(fold(cell) in names for cell in row)
        if matches > min(extent(row), len(names)) / 2 and extent(row) >= min(2, len(names)):
            return i, True
    length = usual_length(rows)
    used = {j for row in rows[len(rows) // 2 :] for j, cell in enumerate(row) if cell}

    def is_full(row: Row) -> bool:
        shift = len(row) == length - 1  # R leaves out the name of its first column
        return sum(j - shift < len(row) and bool(row[j - shift]) for j in used if j) == len(used - {0})

    def is_value(cell: str) -> bool:
        return is_number(cell) or sum(row[0] == cell for row in rows if len(row) == length) > 1

    def is_title(row: Row) -> bool:
        short = extent(row) == 1 < len(used) - 1 or (len(row) < length - 1 and extent(row) <= 2)
        return (short or (len(row) == 1 < length)) and not is_value(row[0])

    def is_header(i: int) -> bool:
        row = ["", *rows[i]] if len(rows[i]) == length - 1 else rows[i]
        return _is_header(
            row, [below for below in rows[i + 1 :] if len(below) >= length], sure=known is not None
        )

    start = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    full = next((i for i in range(start, min(len(rows), _SEARCHED)) if is_full(rows[i])), start)
    if full > start and not _has_names(rows[full], rows[full + 1 :]):
        full = start
    grouped = len(set(rows[full])) < extent(rows[full]) and full + 2 < len(rows)
    if grouped and is_header(full) and _has_names(rows[full + 1], rows[full + 2 :]):
        return full + 1, True  # a row of group names above the column names
    # A header with a blank name, above a row of units, is still the header.
    nearly = full > start and sum(map(bool, rows[full - 1])) > max(2, 0.7 * len(used))
    full -= nearly and _has_names(rows[full - 1], rows[full + 1 :])
    return full, is_header(full)


def counts_columns(row: Row) -> bool:
    """Whether a row reads 0, 1, 2, ... or 1, 2, 3, ..., as a header of column numbers does."""
    return _run(row) >= 2


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, money, a date or a time, and so unlikely to be a name."""
    if is_number(cell):
        return True
    if not any(map(str.isdigit, cell)):
        return False
    return is_amount(cell) or time_seconds(cell) is not None or is_date(cell)


def _is_name(top: str, values: list[str]) -> bool:
    """Whether a cell above values is no value of their sort. A date may name a column of numbers."""
    return not is_number(top) and (not _is_value(top) or all(map(is_number, values[:20])))


def _run(row: Row) -> int:
    """The length of such a count, if it spans the row but for an index before it and a label after it."""
    cells = row[not row[0] : extent(row)]
    first = 1 if cells[:1] == ["1"] else 0
    run = next((j for j, cell in enumerate(cells) if cell != str(first + j)), len(cells))
    return run if run >= len(cells) - 1 else 0


def _columns(row: Row, below: list[Row]) -> list[tuple[str, list[str], bool]]:
    """For up to 200 columns at the two ends: the row's cell, the cells below it, and if those are numbers."""
    places = [j for j in range(len(row)) if j < 100 or j >= len(row) - 100]
    columns = []
    for j in places:
        if values := [other[j] for other in below if j < len(other) and other[j] not in MISSING]:
            columns.append((row[j], values, sum(map(_is_value, values)) > len(values) / 2))
    return columns


def _has_names(row: Row, below: list[Row]) -> bool:
    """Whether words stand above most of the numeric columns, or a label's name above any column."""
    columns = _columns(row, below)
    if any(is_label(top) and top not in values for top, values, _ in columns):
        return True
    tops = [(top, values) for top, values, numeric in columns if numeric and top not in MISSING]
    return bool(tops) and sum(_is_name(*top) for top in tops) >= len(tops) / 2 + (len(tops) == 2) / 2


def _holds_sample_numbers(columns: list[tuple[str, list[str], bool]]) -> bool:
    """Whether different whole numbers stand above fractions, as the ids of samples in columns do."""
    tops = [top for top, _, _ in columns[1:]]
    below = [value for _, values, _ in columns[1:] for value in values[:20]]
    fractions = sum(is_number(value) and not value.lstrip("+-").isdigit() for value in below)
    return len(set(tops)) == len(tops) >= 5 and all(map(str.isdecimal, tops)) and fractions > 0.9 * len(below)


def _is_header(row: Row, below: list[Row], *, sure: bool) -> bool:
    """Whether a row names the columns below. ``sure`` accepts only evidence that holds for few rows."""
    if not below:
        return not sure and not any(map(is_number, row))
    if _has_names(row, below):
        return True
    columns = _columns(row, below)
    if run := _run(row):
        fractions = all(
            any(not value.lstrip("+-").isdigit() for value in values) for _, values, _ in columns[:2]
        )
        unseen = not sure and sum(top not in values for top, values, _ in columns) > 1
        if (
            run >= 5 - (row[0] != "1")
            or (run >= 3 and unseen)
            or (run >= 2 and fractions and (row[0] != "1" or run >= 3))
        ):
            return True
    if _holds_sample_numbers(columns):
        return True
    if sure:
        return False
    numeric = [top for top, _, is_numeric in columns if is_numeric and top not in MISSING]
    if numeric:
        # Numbers can be names too, as years and wavelengths are: then they rise, and a word stands at an end.
        ends = [columns[0], columns[-1]]
        word = any(top not in MISSING and not _is_value(top) and top not in values for top, values, _ in ends)
        new = all(top not in values for top, values, is_numeric in columns if not is_numeric)
        names = [float(top) for top in numeric if top.replace(".", "", 1).isdecimal()]
        steps = {round(after - before, 6) for before, after in itertools.pairwise(names)}
        ordered = (len(names) >= 3 and len(steps) == 1) or (len(names) >= 8 and min(steps) * max(steps) > 0)
        over_numbers = any(
            is_numeric and top not in MISSING and not _is_value(top) for top, _, is_numeric in ends
        )
        return word and new and ((ordered and 0 not in steps) or (over_numbers and len(numeric) == 2))
    # Only words: a value recurs in its column, and a name does not.
    repeating = [top in values for top, values, _ in columns if len(set(values)) <= len(values) / 2]
    return sum(repeating) < len(repeating) / 2 or (not repeating and len(set(row)) == len(row))
