"""Views whose rows a file already holds, as those of each view's own model and of a blend's members are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import Matrix, spans
from rkmflow.rows.hashes import block_hashes
from rkmflow.rows.view import CHUNK_BYTES, StoredView

MOST_PARTS = 8
"""Of one view. Each is copied on loading, so with no limit a small file could take a great deal of room."""


def file_chunks(view: StoredView, count: int) -> list[slice]:
    """Chunks of ``count`` such rows, small enough that the file can be opened within a small budget."""
    size = max(1, int(CHUNK_BYTES / 4 * view.shape[0] // max(view.nbytes, 1)))
    return list(spans(count, size))


class Whole:
    """A view that is stored in full, from which later ones may take their rows."""

    def __init__(self, view: StoredView) -> None:
        self.view = view
        self._parts = 0

    def places_of(self, other: StoredView) -> np.ndarray | None:
        """Where each row of ``other`` is in this view, or None if it cannot be stored as a part."""
        is_alike = (other.sparse, other.shape[1]) == (self.view.sparse, self.view.shape[1])
        if not is_alike or not 0 < other.shape[0] <= self.view.shape[0] or self._parts == MOST_PARTS:
            return None
        hashes, first_places = self._index
        pieces = []
        for span in file_chunks(other, other.shape[0]):
            rows = other.read(span)
            places = first_places[np.searchsorted(hashes, block_hashes(rows)) % len(hashes)]
            if not _are_equal(self.view.take(places), rows):
                return None
            pieces.append(places)
        self._parts += 1
        return np.concatenate(pieces)

    def check_part(self, places: np.ndarray) -> None:
        """Refuse places that no writer could have given."""
        self._parts += 1
        count = self.view.shape[0]
        if self._parts > MOST_PARTS or places.ndim != 1 or not 0 < len(places) <= count:
            raise ValueError("it takes too many rows from one view")
        if places.min() < 0 or places.max() >= count:
            raise ValueError("it takes rows that a view does not have")

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows' different hashes, sorted, and the first row that has each."""
        chunks = file_chunks(self.view, self.view.shape[0])
        hashes = np.concatenate([block_hashes(self.view.read(span)) for span in chunks])
        return np.unique(hashes, return_index=True)


def _are_equal(first: Matrix, second: Matrix) -> bool:
    if first.dtype != second.dtype:
        return False
    return not (first != second).nnz if sparse.issparse(first) else np.array_equal(first, second)
