"""Each feature column's kind: as the user says, as its name says, or as its cells show."""

import re
from collections import Counter

import numpy as np

from rkmflow.data.readers import names
from rkmflow.data.readers.table import RawTable
from rkmflow.rows.schema import Kind

MOSTLY_DIFFERENT = 0.9
_STUDIED = 1000  # different texts that show what a column's words are like
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d_]\S*")  # some scripts put no spaces between words
_SMALLEST_DATE = 20_000  # as a number: a spreadsheet's 45322, 20240131, or Unix time
_SHARED_WORDS = 0.3
# Values that repeat are categories. They are text as well if they are many phrases, or some sentences.
_MANY_PHRASES, _PHRASE_WORDS = 50, 1.3
_MANY_SENTENCES, _SENTENCE_WORDS = 20, 5
# Values that do not repeat are text if they have more words than a name has.
_WORDS_IN_A_KEY, _WORDS_IN_A_NAME = 2, 4


def declare_by_name(table: RawTable) -> list[str]:
    """Declare the kinds that only names tell, and return those columns.

    Numbers are categories under a name such as store or zip, and dates under one such as date.
    """
    declared = {}
    for name in table.columns:
        if names.is_postal_code(name) or (names.is_place(name) and not names.is_id(name)):
            kind, suits = Kind.CATEGORY, _are_whole_numbers
        elif names.mentions_date(name):
            kind, suits = Kind.DATE, _are_dates_in_digits
        else:
            continue
        if name not in table.kinds and not table.is_nested(name) and suits(table, name):
            declared[name] = kind
    table.kinds |= declared
    return list(declared)


def _are_whole_numbers(table: RawTable, name: str) -> bool:
    sample = table.sample(name)
    is_coded = sample.kind is Kind.NUMBER or names.is_postal_code(name)
    is_a_key = names.is_place(name) and sample.distinct == table.n_rows
    return is_coded and len(sample.present) > 0 and not sample.is_fractional and not is_a_key


def _are_dates_in_digits(table: RawTable, name: str) -> bool:
    sample = table.sample(name)
    if sample.kind is not Kind.NUMBER or sample.is_text or not (sample.present >= _SMALLEST_DATE).all():
        return False
    return len(sample.present) > 0 and table.column(name, Kind.DATE).strays is None


def kind_of(table: RawTable, name: str) -> Kind:
    if name in table.kinds:
        return table.kinds[name]
    if table.stored_as_numbers(name):
        return Kind.NUMBER
    kind = table.column(name).kind
    return Kind.TEXT if kind is Kind.CATEGORY and is_prose(table, name) else kind


def is_prose(table: RawTable, name: str) -> bool:
    """Whether the words in a column of text say something of the row, beyond which one it is."""
    column = table.column(name)
    if column.texts is None or not column.distinct or table.declares_categories(name):
        return False
    studied = column.texts[:: max(1, column.distinct // _STUDIED)].to_pylist()
    values = [_WORD.findall(text) for text in studied]
    length = sum(map(len, values)) / len(values)
    if column.distinct <= MOSTLY_DIFFERENT * len(column.present):
        many_phrases = column.distinct > _MANY_PHRASES and length >= _PHRASE_WORDS
        return many_phrases or (column.distinct > _MANY_SENTENCES and length >= _SENTENCE_WORDS)
    capitalised = np.mean([all(word[0].isupper() for word in words) for words in values]) > MOSTLY_DIFFERENT
    if names.mentions_name(name):
        return length > _WORDS_IN_A_NAME + 1
    if length >= _WORDS_IN_A_NAME:
        return True
    return length >= _WORDS_IN_A_KEY and not capitalised and _shared_words(values) >= _SHARED_WORDS


def _shared_words(values: list[list[str]]) -> float:
    """The share of the words that occur more than once."""
    counts = Counter(word.casefold() for words in values for word in words)
    return sum(count for count in counts.values() if count > 1) / counts.total()
