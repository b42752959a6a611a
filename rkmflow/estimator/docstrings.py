"""Each parameter is described in the class that declares it, and ``help`` on a subclass shows them all."""

import inspect
import re
from collections.abc import Sequence

INHERITED = ("Parameters", "Attributes")


def _sections(docstring: str) -> tuple[str, dict[str, str]]:
    """A numpydoc docstring's opening text, and the text under each heading."""
    opening, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    return opening.strip(), dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))


def _entries(section: str) -> dict[str, str]:
    """An entry is an unindented line that starts with its name, and the indented lines below it."""
    entries = filter(None, re.split(r"\n(?=\S)", section))
    return {entry.partition(":")[0].strip(): entry.rstrip() for entry in entries}


def with_inherited_entries(docstring: str | None, parents: Sequence[str]) -> str:
    """The docstring, with the parents' parameters and attributes after its own."""
    opening, sections = _sections(docstring or "")
    merged = {}
    for heading in INHERITED:
        entries = _entries(sections.pop(heading, ""))
        for parent in parents:
            for name, entry in _entries(_sections(parent)[1].get(heading, "")).items():
                entries.setdefault(name, entry)
        merged[heading] = "\n".join(entries.values())
    parts = [
        f"{heading}\n{'-' * len(heading)}\n{text}" for heading, text in (merged | sections).items() if text
    ]
    return "\n\n".join([opening, *parts])
