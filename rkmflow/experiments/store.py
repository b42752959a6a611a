"""The finished cells of a comparison, one file each, so that a killed run loses only the running ones."""

import json
from dataclasses import asdict
from pathlib import Path

from rkmflow.experiments.cells import Outcome
from rkmflow.files import write_text


class CellStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: str) -> Outcome | None:
        """None for a cell that has to be run, which includes one whose file is damaged."""
        try:
            return Outcome(**json.loads((self.folder / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def changed(self, checksums: dict[str, str]) -> list[str]:
        """Note the datasets' checksums, and return the titles whose data differs from the last run's."""
        path = self.folder / "checksums.json"
        try:
            before = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            before = {}
        write_text(path, json.dumps(before | checksums))
        return [title for title, checksum in checksums.items() if before.get(title, checksum) != checksum]

    def put(self, key: str, outcome: Outcome) -> None:
        write_text(self.folder / f"{key}.json", json.dumps(asdict(outcome)))
