"""The names that people give to labels and identifiers."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from rkmflow.data.wording import fold, words

_LABEL = re.compile(r"(true|class|target)?(labels?|class(es)?|clase|classe|klasse|targets?)(id|name|label)?")
_LIKELY_LABEL = re.compile(
    r"y|ys|ytrue|truey|gt|gnd|truth|gndtruth|groundtruth|lab|lbl|outcome|diagnosis|species|survived"
)
_LABEL_WORD = re.compile(r"\b(labels?|class|target|outcome|diagnosis|response|phenotype)\b")
_RESULT_WORD = re.compile(
    r"\b(result|status|group|(sub)?type|kind|category|quality|condition|disease|churn(ed)?|default|fraud)\b"
)
_BACKGROUND = re.compile(r"sex|gender|country|state|region|city|town|site|location|month|(week)?day|season")
_ID = re.compile(r"(^|[\W_])(?i:id|uuid|guid|identifier)$|[a-z0-9]I[dD]$|^(?i:id)[\W_]|^__index_level_\d+__$")
_ROW_NUMBER = re.compile(
    r"|unnamed\d*|index(level\d+)?|idx|row(s|name|names|num|number|no)?|n[or]|num|number|sn|s(l|r|erial)?no"
)
_SUFFIX = "(id|identifier|no|nr|nbr|num|number|name|code|codenumber)?"
_PERSON = "patient|subject|participant|person|individual|donor|customer|client|user"
_SUBJECT = re.compile(f"({_PERSON}){_SUFFIX}")
_OTHER_PERSON = (
    "member|employee|student|pupil|child|respondent|speaker|writer|author|player|driver|animal|mouse|rat|"
    "subj|pat|pt|cust"
)
_PERSON_ID = re.compile(
    rf"\b({_PERSON}|{_OTHER_PERSON}) ?(id|identifier|uuid|guid)$|^id ({_PERSON})$|^[ug]*id$"
)
_PLACE = re.compile(f"(store|shop|branch|outlet|warehouse|depot|dept|department){_SUFFIX}")
_PARTNER = re.compile(f"(manager|mgr|supervisor|seller|vendor|supplier|merchant|brand){_SUFFIX}")
_POSTAL_CODE = re.compile(r"\b(zip|(zip|post|postal|pin) ?code|plz)5?$")
_PERSONAL = re.compile(
    f"(sur|first|last|full|given|family|{_PERSON}|employee|student|passenger)name|"
    "e?mail(address)?|(tele)?phone(no|number)?"
)
_RECORD = re.compile(f"rowid|serial|key|(sample|record|case|instance|obs){_SUFFIX}")


@lru_cache(maxsize=2**16)
def letters(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", fold(name))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(letters(name)))


def is_likely_label(name: str) -> bool:
    """A name that is a label's only if the values suit: y may also be a coordinate."""
    return bool(_LIKELY_LABEL.fullmatch(letters(name)))


def suggests_label(name: str) -> bool:
    return is_label(name) or is_likely_label(name)


def mentions_label(name: str) -> bool:
    """Whether a name has a label's word in it, as OVERALL_DIAGNOSIS has: enough to make it a rival."""
    return bool(_LABEL_WORD.search(words(name)))


def mentions_result(name: str) -> bool:
    """Whether a name speaks of a result, as LoanStatus does: enough to confirm a label that stands last."""
    return mentions_label(name) or bool(_RESULT_WORD.search(words(name)))


def is_background(name: str) -> bool:
    """A category that tables often start with, and that is seldom their label."""
    return bool(_BACKGROUND.fullmatch(letters(name)))


def family(name: str) -> str | None:
    """What F1, F2 and F3 share, or S1.T and S2.T; None for a name that holds no number."""
    stem = re.sub(r"\d+", "#", name)
    return stem if stem != name else None


def is_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_row_number(name: str) -> bool:
    """A name for a count that each file may have made for itself."""
    return bool(_ROW_NUMBER.fullmatch(letters(name)))


def is_subject(name: str) -> bool:
    """A name for someone who may have several rows."""
    return bool(_SUBJECT.fullmatch(letters(name)))


def identifies_person(name: str) -> bool:
    """A name for the id of whoever the rows are about: patient, delivery_driver_id, or just id."""
    return is_subject(name) or bool(_PERSON_ID.search(words(name)))


def is_place(name: str) -> bool:
    """A name for a store or a branch, whose number is a category."""
    return bool(_PLACE.fullmatch(letters(name)))


def is_partner(name: str) -> bool:
    """A name for a supplier, a manager or the like, whom new rows will share with the old."""
    return bool(_PARTNER.fullmatch(letters(name)))


def is_postal_code(name: str) -> bool:
    return bool(_POSTAL_CODE.search(words(name)))


def is_personal(name: str) -> bool:
    """A name for what a person is called or reached by, which tells only who they are."""
    return bool(_PERSONAL.fullmatch(letters(name)))


def mentions_name(name: str) -> bool:
    """Whether a column is called a name or an address."""
    return bool(re.search(r"name$|\baddress\b", words(name)))


def mentions_date(name: str) -> bool:
    return bool(re.search(r"(?<!to )\b(date|datetime|timestamp|dob)\b|^(day|dt|stamp)$", words(name)))


def share_a_word(first: str, second: str) -> bool:
    return bool(set(words(first).split()) & set(words(second).split()))


def is_likely_id(name: str) -> bool:
    """A name that is an identifier's only if the values are mostly different."""
    return is_row_number(name) or is_subject(name) or bool(_RECORD.fullmatch(letters(name)))


def numbered_apart(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat.

    >>> numbered_apart(["a", "b", "a"])
    ['a', 'b', 'a.1']
    """
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct
