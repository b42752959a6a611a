"""From format 2: how a preprocessor encodes its tables.

It knew numbers and categories. Every level had an indicator, a blank became the median or the commonest
level, and a new level set no indicator. A migrated preprocessor goes on doing all that.
"""

from typing import Any

from rkmflow.modelfile.records import Saved
from rkmflow.rows.schema import Column, Kind, Schema

COMMONEST = 1


def upgrade(saved: Saved) -> None:
    if (saved.group, saved.name) != ("framework", "preprocessor"):
        return
    saved.state["codes"] = False
    for step in saved.state.get("steps") or ():
        if step["encoding"]:
            step["encoding"] = _encoding(step["encoding"])


def _encoding(old: dict[str, Any]) -> dict[str, Any]:
    categories = old["categories"]
    columns = (Column(name, Kind.CATEGORY if name in categories else Kind.NUMBER) for name in old["columns"])
    return {
        "table": Schema(tuple(columns)).to_plain(),
        "as_codes": False,
        "sparse": old["sparse"],
        "fill": old["fill"],
        "two_valued": [],
        "blanks": old["imputed"],
        "flagged": [],
        "dates": {},
        "categories": {
            name: {"known": known, "complete": True, "own": len(known), "blank": COMMONEST, "rare_rows": 0}
            for name in old["columns"]
            if (known := categories.get(name))
        },
        "texts": {},
    }
