"""``task=list``: every plugin, where it comes from, and what can be set on it."""

import inspect
import json
import textwrap
from collections.abc import Iterator
from typing import Any

from rkmflow.cli.groups import options
from rkmflow.registry import Entry, claimants, plugins

SECTIONS = {
    "model": ("Models", "model=NAME", "model.PARAMETER=VALUE", "model"),
    "weighting": ("Weighting schemes", "weighting=NAME", "weighting.PARAMETER=VALUE", "weighting"),
    "kernel": ("Kernels", "model.kernel=NAME", "model.degree and model.coef0", "weighting"),
    "dataset": ("Datasets", "data=NAME", "data.PARAMETER=VALUE", "data"),
}
"""For each kind: a title, how to choose one, how to set it, and the group whose rules apply."""


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 110, initial_indent=" " * 6, subsequent_indent=" " * 6, break_on_hyphens=False)


def _shown(value: Any) -> str:
    """A default as it would be typed."""
    return value if isinstance(value, str) and value else json.dumps(value, separators=(",", ":"))


def _describe(entry: Entry, group: str) -> Iterator[str]:
    yield f"  {entry.name}  from {entry.origin}"
    summary = inspect.cleandoc(entry.target.__doc__ or "").partition("\n\n")[0]
    if summary and not summary.startswith(f"{getattr(entry.target, '__name__', '')}("):  # a dataclass's own
        yield _wrapped(summary)
    try:
        defaults = options(group, entry.target)
    except (TypeError, ValueError):
        yield _wrapped("UNUSABLE: the hook must return a class or a function, not an instance.")
        return
    if defaults:
        yield _wrapped(" ".join(f"{name}={_shown(value)}" for name, value in defaults.items()))


def listing() -> str:
    registry = plugins()
    lines = []
    for kind, (title, choose, adjust, group) in SECTIONS.items():
        lines += ["", f"{title} ({choose}; {adjust})"]
        for name, offered in sorted(registry.entries(kind).items()):
            entries = claimants(offered)
            for entry in entries:
                lines += _describe(entry, group)
            if len(entries) > 1:
                owners = " and ".join(entry.origin for entry in entries)
                lines.append(f"  CLASH: {name!r} is claimed by {owners}. Rename or uninstall one.")
    if registry.broken:
        lines += ["", "Plugins that failed to load"]
        lines += (f"  {origin}: {reason}" for origin, reason in registry.broken.items())
    return "\n".join(lines[1:])
