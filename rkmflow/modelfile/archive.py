"""The zip archive around a model, opened so that it cannot take more memory than it appears to."""

import zipfile
from typing import IO

from rkmflow.errors import ModelFileError
from rkmflow.runtime.budget import size_text

INFLATED_SHARE = 0.1
"""Of the budget, for compressed entries. Parsed JSON takes many times the size of its text."""


class Archive:
    def __init__(self, contents: zipfile.ZipFile, path: str, budget: int) -> None:
        self.contents, self.path, self.budget = contents, path, budget
        self._opened: set[str] = set()
        self.check_inflation(contents)

    def check_inflation(self, contents: zipfile.ZipFile) -> None:
        """rkmflow compresses nothing, but a small file that was zipped again still opens."""
        packed = [entry for entry in contents.infolist() if entry.compress_type != zipfile.ZIP_STORED]
        size = sum(entry.file_size for entry in packed)
        # Python bounds the output of each step only for deflate.
        unbounded = any(entry.compress_type != zipfile.ZIP_DEFLATED for entry in packed)
        if unbounded or size > INFLATED_SHARE * self.budget:
            raise ModelFileError(
                f"{self.path} has compressed entries that unpack to {size_text(size)}, which a memory "
                f"budget of {size_text(self.budget)} cannot safely open. rkmflow never compresses a model "
                "file: use the original, or zip it again with no compression."
            )

    def open(self, name: str) -> IO[bytes]:
        if name in self._opened:
            raise ValueError(f"it uses the entry {name} twice")
        self._opened.add(name)
        return self.contents.open(name)
