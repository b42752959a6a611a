"""``resume=``: the first run's command line, followed by what is new."""

import os
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from rkmflow.cli.arguments import key_of, quote
from rkmflow.errors import InputError
from rkmflow.workflow.record import RunRecord, resumable


def with_resumed(arguments: list[str]) -> list[str]:
    for argument in arguments:
        if key_of(argument) == "resume" and argument != "resume=null":
            folder = OverridesParser.create().parse_override(argument).value()
            return _resumed(arguments, Path(str(folder)).expanduser().resolve())
    return arguments


def _resumed(arguments: list[str], folder: Path) -> list[str]:
    """The arguments that resume a run. Paths count from where it was first started."""
    record = resumable(RunRecord.find(folder), folder)
    if record.arguments is None:
        raise InputError(f"The run in {folder} was started from Python. Repeat that call with resume=True.")
    if os.path.isdir(record.directory):
        os.chdir(record.directory)
    new = [argument for argument in arguments if key_of(argument) not in ("resume", "hydra.run.dir")]
    keys = set(map(key_of, new)) - {None}
    replaced = ("cluster.",) * ("cluster" in keys)
    old = [x for x in record.arguments if key_of(x) not in keys and not x.startswith(replaced)]
    place = quote(str(folder))
    return [*old, *new, f"resume={place}", f"hydra.run.dir={place}"]
