"""The finished cells of a comparison, one file each, so that a killed run loses only the running ones."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from rkmflow.experiments.comparison.cells import CellScores
from rkmflow.files import write_text

_CHECKSUMS = "cells/datasets.json"


@dataclass(frozen=True)
class CellStore:
    file: Callable[[str], Path]
    """Where a name in the run's folder lies."""
    earlier: Collection[str]
    """The names that earlier runs wrote there."""

    def get(self, key: str) -> CellScores | None:
        """A stored cell's scores. None if it has to be run, as it does if its file is damaged."""
        try:
            return CellScores(**self._read(f"cells/{key}.json"))
        except TypeError:
            return None

    def put(self, key: str, scores: CellScores) -> None:
        write_text(self.file(f"cells/{key}.json"), json.dumps(asdict(scores)))

    def changed(self, checksums: dict[str, str]) -> list[str]:
        """Note the datasets' checksums, and return the titles whose data differs from the last run's."""
        before = self._read(_CHECKSUMS)
        write_text(self.file(_CHECKSUMS), json.dumps(before | checksums))
        return [title for title, checksum in checksums.items() if before.get(title, checksum) != checksum]

    def _read(self, name: str) -> dict:
        try:
            return json.loads(self.file(name).read_bytes()) if name in self.earlier else {}
        except ValueError:
            return {}
