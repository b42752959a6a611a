"""The names that people give to labels and identifiers."""

import re
import unicodedata

_LABEL = re.compile(r"(true|class|target)?(labels?|class(es)?|clase|classe|klasse|targets?)(id|name|label)?")
_LIKELY_LABEL = re.compile(
    r"y|ys|ytrue|truey|gt|gnd|truth|gndtruth|groundtruth|lab|lbl|outcome|diagnosis|species|survived"
)
_ID = re.compile(r"(^|[\W_])(?i:id|uuid|guid|identifier)$|[a-z0-9]I[dD]$|^(?i:id)[\W_]|^__index_level_\d+__$")
_ROW_NUMBER = re.compile(
    r"|unnamed\d*|index|idx|row(s|id|name|names|num|number|no)?|n[or]|num|number|sn|s(l|r|erial)?no|serial|key|"
    r"(sample|subject|patient|record|case|instance|obs)(id|no|nr|num|number|code|codenumber)?"
)


def fold(name: object) -> str:
    """A name without its case, accent encoding or outer spaces."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(_letters(name)))


def is_likely_label(name: str) -> bool:
    """A name that is a label's only if the values are classes: y may also be a coordinate."""
    return bool(_LIKELY_LABEL.fullmatch(_letters(name)))


def suggests_label(name: str) -> bool:
    return is_label(name) or is_likely_label(name)


def is_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_likely_id(name: str) -> bool:
    """A name that is an identifier's only if the values are mostly different whole numbers."""
    return bool(_ROW_NUMBER.fullmatch(_letters(name)))
