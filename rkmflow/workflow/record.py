"""``run.json``: how a run was started and how it ended, and the checks that it may be resumed."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from rkmflow.errors import AlreadyFinished, InputError

RECORD = "run.json"
VERSION = 3


@dataclass
class RunRecord:
    task: str
    config: dict[str, Any]
    arguments: list[str] | None
    """None for a run that was started from Python."""
    directory: str
    facts: dict[str, Any] = field(default_factory=dict)
    finished: bool = False
    error: str | None = None
    version: int = VERSION
    text: str = ""
    """The file as it was found."""

    @classmethod
    def begin(cls, task: str, settings: Mapping[str, Any], command: Sequence[str] | None) -> Self:
        config = json.loads(json.dumps(dict(settings), default=repr))
        return cls(task, config, None if command is None else list(command), os.getcwd())

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The folder's record, or None unless it has one that a run wrote."""
        try:
            stored = json.loads(text := (folder / RECORD).read_text("utf-8"))
            if "version" not in stored:  # format 1 told a finished run by its results
                finished = (folder / "results.json").exists()
                stored |= {"version": 1, "task": stored["config"]["task"], "finished": finished}
            return cls(**stored, text=text)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "text"}

    def resuming(self, earlier: "RunRecord | None", folder: Path) -> "RunRecord":
        """The earlier record, if this run may carry on from it."""
        earlier = resumable(earlier, folder)
        then = _flat(earlier.config)
        now = _flat(self.config)
        for key in then | now:
            if then.get(key) != now.get(key):
                raise InputError(
                    f"Cannot resume {folder}: a parameter has changed. {key} was {then.get(key)!r} and "
                    f"is now {now.get(key)!r}. Leave it as it was, or start a new run."
                )
        return replace(earlier, facts=dict(earlier.facts), error=None)


def resumable(record: RunRecord | None, folder: Path) -> RunRecord:
    """The record, unless its run cannot be carried on whatever the settings."""
    if record is None:
        raise InputError(f"Cannot resume {folder}: it has no readable {RECORD}. Give a run's own folder.")
    if record.finished and (record.version != VERSION or record.task == "predict"):
        raise AlreadyFinished(folder)
    if record.version != VERSION:
        raise InputError(
            f"Cannot resume {folder}: another release of rkmflow began it, with other defaults and another "
            "search. Finish it with that release, or start a new run."
        )
    return record


def _flat(tree: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {k: v for key, branch in tree.items() for k, v in _flat(branch, f"{prefix}{key}.").items()}
