"""Dates, times of day and durations as people write them, each as a number of seconds."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rkmflow.data.readers.amounts import is_number
from rkmflow.rows.schema import Kind

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365.25 * DAY
_EPOCH = datetime(1970, 1, 1)
_LATEST_SHORT_YEAR = 2039  # so 39 is 2039, and 40 is 1940
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d([.,]\d+)?))?"
_HALF = r" ?(?P<half>[ap])\.?m\b\.?"
_ZONE = r"( ?(z|utc|gmt|[a-z]{1,3}[sd]t|[cew]et)\b)?( ?[+-]\d\d(:?\d\d)?\b)?"
_TIMES = (re.compile(f"{_CLOCK}({_HALF})?{_ZONE}"), re.compile(rf"(?P<hours>\d\d?){_HALF}"))
_TIME_IN_DATE = re.compile(rf"(?:(?<=\d)[t_:]| ){_CLOCK}({_HALF})?{_ZONE}")
_TIME_IN_DIGITS = re.compile(rf"(?<=\d{{8}})t(?P<hours>\d\d)(?P<minutes>[0-5]\d)(?P<seconds>[0-5]\d)?{_ZONE}")
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th)\b|\bof\b"
)
_MONTH = re.compile(
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|"
    "(nov|dec)(ember)?"
)
_IN_DIGITS = re.compile(r"\d+([-/]\d+){1,2}|\d+\. ?\d+\. ?\d{4}|\d{4}\.\d+\.\d+|\d\d\.\d\d\.\d\d")
_UNIX_TIME = re.compile(r"\d{9,10}(\.\d+)?")
_QUARTER = re.compile(r"((?:19|20)\d\d)[- ]?q([1-4])")
_SHORT_MONTH = re.compile(r"[a-z]{3}-\d\d")  # Oct-21, as a spreadsheet writes a month
_SERIAL = re.compile(r"[1-5]\d{4}([.,]\d+)?")  # a spreadsheet's count of days, from 1927 to 2064
_SERIAL_OF_EPOCH = 25569
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_MONTH_FORMATS = ("%b %Y", "%Y %b", "%Y %m", "%m %Y")
_ORDERED_FORMATS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
ORDERS = tuple(_ORDERED_FORMATS)
"""The orders of day, month and year in a date such as 01/02/03."""

_SPELLINGS = {
    YEAR: "yr yrs year years",
    YEAR / 12: "mo mos month months",
    7 * DAY: "w wk wks week weeks",
    DAY: "d day days",
    HOUR: "h hr hrs hour hours",
    MINUTE: "m min mins minute minutes",
    1: "s sec secs second seconds",
    0.001: "ms",
}
_UNIT_SECONDS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_SPAN = re.compile(r"(-?\d+(?:\.\d+)?) ?([a-z]+)")
_DURATION = re.compile(rf"(?P<spans>(?:{_SPAN.pattern},? ?(?:and )?)*)(?:\+?{_CLOCK})?")
_ISO_DURATION = re.compile(r"p(?:(\d+[wd])t?|t)(.*)")


def typed_seconds(cells: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, Kind]:
    """A column of one of Arrow's temporal types, and its kind. A date is taken by its local clock."""
    if pa.types.is_duration(cells.type):
        kind = Kind.DURATION
    elif pa.types.is_time(cells.type):
        kind, cells = Kind.TIME, cells.cast(pa.time64("ns"))
    elif pa.types.is_date(cells.type):
        kind, cells = Kind.DATE, cells.cast(pa.timestamp("ms"))
    else:
        kind, cells = Kind.DATE, pc.local_timestamp(cells)
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy(zero_copy_only=False) / _PER_SECOND[cells.type.unit], kind


def is_date(text: str) -> bool:
    """Whether a text is a date in any order of its parts. A number alone is not."""
    return not is_number(text) and any(seconds is not None for seconds in date_readings(text))


def date_readings(text: str) -> list[float | None]:
    """The seconds from 1970 to a date by its local clock, for each of ``ORDERS``.

    >>> texts = ("3/1/1970 6:00 PM", "Sat, Jan 3rd 1970", "19700103T0600", "25571")
    >>> [date_readings(text)[0] / DAY for text in texts]
    [2.75, 2.0, 2.25, 2.0]
    """
    text = text.lower()
    if _SERIAL.fullmatch(text):
        return [round((float(text.replace(",", ".")) - _SERIAL_OF_EPOCH) * DAY)] * len(ORDERS)
    time: float | None = 0
    if clock := _TIME_IN_DATE.search(text) or _TIME_IN_DIGITS.search(text):
        time = _time_of_day(clock)
        text = text[: clock.start()] + text[clock.end() :]
    midnights = (_midnight(text, order) for order in ORDERS)
    return [None if midnight is None or time is None else midnight + time for midnight in midnights]


@lru_cache(maxsize=2**15)
def _midnight(text: str, order: str) -> float | None:
    """The start of the day that a text names, in seconds from 1970."""
    text = _FILLER.sub("", text).removesuffix(" at").strip(" ,")
    if text.isdecimal() or _UNIX_TIME.fullmatch(text):
        return _from_digits(text)
    if quarter := _QUARTER.fullmatch(text):
        return _first_reading(f"{quarter[1]} {3 * int(quarter[2]) - 2}", ("%Y %m",))
    if _SHORT_MONTH.fullmatch(text):
        return _first_reading(text, ("%b-%y",))
    parts = re.findall(r"\d+|[^-\d/., ]+", text)
    words = [part for part in parts if not part.isdecimal()]
    if not (all(map(_MONTH.fullmatch, words)) if words else _IN_DIGITS.fullmatch(text)):
        return None
    formats = _PLAIN_FORMATS + _ORDERED_FORMATS[order]
    if any(re.fullmatch(r"(19|20)\d\d", part) for part in parts):
        formats += _MONTH_FORMATS
    return _first_reading(" ".join(part[:3] if part in words else part for part in parts), formats)


def _from_digits(text: str) -> float | None:
    """A year, a day such as 20240131, or Unix time in seconds or milliseconds."""
    if _UNIX_TIME.fullmatch(text):
        return float(text)
    if len(text) in (12, 13):
        return float(text) / 1000
    return _first_reading(text, ("%Y", "%Y%m%d")) if len(text) in (4, 8) else None


def _first_reading(text: str, formats: tuple[str, ...]) -> float | None:
    for spelling in formats:
        with suppress(ValueError):
            day = datetime.strptime(text, spelling)
            if "%y" in spelling and day.year > _LATEST_SHORT_YEAR:
                day = day.replace(year=day.year - 100)
            return (day - _EPOCH).total_seconds()
    return None


def time_seconds(text: str) -> float | None:
    """The seconds from midnight to a time of day.

    >>> [time_seconds(text) for text in ("01:00", "1:00:30 am", "1PM", "25:00")]
    [3600.0, 3630.0, 46800.0, None]
    """
    clock = next(filter(None, (pattern.fullmatch(text.lower()) for pattern in _TIMES)), None)
    return None if clock is None else _time_of_day(clock)


def _time_of_day(clock: re.Match[str]) -> float | None:
    seconds = _clock_seconds(clock)
    if half := clock.groupdict().get("half"):
        return seconds % (12 * HOUR) + (12 * HOUR if half == "p" else 0) if seconds < 13 * HOUR else None
    return seconds if seconds <= DAY else None


def _clock_seconds(clock: re.Match[str]) -> float:
    parts = clock.groupdict("0")
    seconds = float(parts.get("seconds", "0").replace(",", "."))
    return int(parts["hours"]) * HOUR + int(parts.get("minutes", 0)) * MINUTE + seconds


def duration_seconds(text: str) -> float | None:
    """The seconds in a length of time. A clock's reading is of hours and minutes, and then seconds.

    >>> [duration_seconds(text) / HOUR for text in ("1h 30m", "PT1H30M", "1 day, 2:00:00", "36:30")]
    [1.5, 1.5, 26.0, 36.5]
    """
    text = text.lower()
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(iso.groups(""))
    if not text or not (match := _DURATION.fullmatch(text)):
        return None
    spans = _SPAN.findall(match["spans"])
    if not all(unit in _UNIT_SECONDS for _, unit in spans):
        return None
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in spans) + _clock_seconds(match)
