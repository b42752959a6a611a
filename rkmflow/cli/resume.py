"""What a run notes in its folder so that ``resume=`` can carry on, and the checks that it may."""

import json
import os
from pathlib import Path
from typing import Any

from rkmflow.cli.arguments import key_of, quote
from rkmflow.errors import InputError
from rkmflow.files import write_text

FILE = "run.json"
FREE = ("memory", "cluster", "scratch", "resume", "checkpoint_every")
"""Settings that change how a run is carried out, not its result."""


def _read(folder: Path) -> dict[str, Any]:
    try:
        state = json.loads((folder / FILE).read_text("utf-8"))
        return {key: state[key] for key in ("arguments", "directory", "config", "facts")}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"Cannot resume {folder}: it has no readable {FILE}. Give a run's own folder."
        ) from None


def resumed_arguments(arguments: list[str], folder: Path) -> list[str]:
    """The first run's command line, then this one's. Paths count from where the first was started."""
    folder = folder.expanduser().resolve()
    state = _read(folder)
    if os.path.isdir(state["directory"]):
        os.chdir(state["directory"])
    new = [argument for argument in arguments if key_of(argument) not in ("resume", "hydra.run.dir")]
    keys = set(map(key_of, new)) - {None}
    replaced = ("cluster.",) * ("cluster" in keys)
    old = [x for x in state["arguments"] if key_of(x) not in keys and not x.startswith(replaced)]
    place = quote(str(folder))
    return [*old, *new, f"resume={place}", f"hydra.run.dir={place}", "hydra.output_subdir=null"]


def _flat(tree: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix[:-1]: tree}
    return {k: v for key, branch in tree.items() for k, v in _flat(branch, f"{prefix}{key}.").items()}


class RunRecord:
    def __init__(self, folder: Path, config: dict[str, Any], arguments: list[str]) -> None:
        self.folder, self.resumed = folder, bool(config["resume"])
        essential = json.loads(json.dumps({key: value for key, value in config.items() if key not in FREE}))
        if not self.resumed:
            self._state = {"arguments": arguments, "directory": os.getcwd(), "config": essential, "facts": {}}
            self._write()
            return
        self._state = _read(folder)
        then, now = _flat(self._state["config"]), _flat(essential)
        for key in then | now:
            if then.get(key) != now.get(key):
                raise InputError(
                    f"Cannot resume {folder}: a parameter has changed. {key} was {then.get(key)!r} and "
                    f"is now {now.get(key)!r}. Leave it as it was, or start a new run."
                )

    def _write(self) -> None:
        write_text(self.folder / FILE, json.dumps(self._state, indent=1))

    def get(self, name: str) -> Any:
        return self._state["facts"].get(name)

    def note(self, name: str, value: Any) -> None:
        self._state["facts"][name] = value
        self._write()

    def check_data(self, checksum: str) -> None:
        if self.get("checksum") not in (None, checksum):
            raise InputError(
                f"Cannot resume {self.folder}: the data has changed since it began. Start a new run."
            )
        self.note("checksum", checksum)
