"""Text as weighted, hashed words and runs of characters.

Words with pairs of words make one half of a row, and runs of three and four characters the other. In each,
a count c becomes (1 + log c) times its inverse document frequency, and the half gets length 1 / sqrt(2).
The product of two rows is thus the mean of two cosines. Hash buckets that training never met count towards
a row's length, but get no column.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from scipy import sparse

from rkmflow.rows.blocks import spans
from rkmflow.rows.view import sample_rows

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import HashingVectorizer

BUCKETS = 2**20
"""For each half. These, like the two vectorisers, are part of the model file's format."""
CHARACTERS_READ = 1000
"""Runs of characters come from the start of a long text. Its words all count."""
MOST_COLUMNS = 2**17
MOST_STUDIED = 50_000
"""The distinct texts from which document frequencies are counted."""
COMPONENTS, COMPONENT_COLUMNS, COMPONENT_TEXTS = 64, 4096, 5000
"""For a model that needs numbers: principal components, of the commonest columns, in a sample of texts."""
COMPONENT_VARIANCE = 4.0
"""Together the components weigh as much as this many standardised numbers."""
_TEXTS_AT_ONCE = 1000


class Vocabulary(TypedDict):
    """What was learned about one column of text."""

    buckets: np.ndarray
    """Those that have a column, ascending."""
    frequencies: np.ndarray
    """The number of texts in which each occurs."""
    texts: int
    entries: float
    """The values in an average row."""
    basis: np.ndarray | None
    """Shape (buckets, components), for a model that needs numbers."""


@cache
def _vectorisers() -> "tuple[HashingVectorizer, HashingVectorizer]":
    from sklearn.feature_extraction.text import HashingVectorizer

    counting = {"n_features": BUCKETS, "alternate_sign": False, "norm": None}
    return (
        HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), **counting),
        HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **counting),
    )


def _counts(texts: Sequence[str]) -> sparse.csr_array:
    """The buckets of words, and then those of characters."""
    words, characters = _vectorisers()
    halves = words.transform(texts), characters.transform([text[:CHARACTERS_READ] for text in texts])
    return sparse.csr_array(sparse.hstack(halves, format="csr"))


def fit_vocabulary(texts: Sequence[str], counts: np.ndarray, as_numbers: bool) -> Vocabulary:
    """From how many training rows hold each of the ``texts``."""
    present = np.flatnonzero(counts)
    studied = present[sample_rows(len(present), MOST_STUDIED, seed=0)]
    frequencies = np.zeros(2 * BUCKETS, np.int32)
    for some in spans(len(studied), _TEXTS_AT_ONCE) if len(studied) else ():
        found = _counts([texts[place] for place in studied[some]])
        np.add.at(
            frequencies,
            found.indices,
            np.repeat(counts[studied[some]], np.diff(found.indptr)).astype(np.int32),
        )
    met = np.flatnonzero(frequencies) if len(studied) else np.arange(1)
    commonest = np.argsort(-frequencies[met], kind="stable")
    buckets = np.sort(met[commonest[: COMPONENT_COLUMNS if as_numbers else MOST_COLUMNS]]).astype(np.int32)
    rows = int(counts[studied].sum())
    vocabulary = Vocabulary(
        buckets=buckets,
        frequencies=frequencies[buckets],
        texts=rows,
        entries=float(frequencies[buckets].sum() / max(rows, 1)),
        basis=None,
    )
    if as_numbers:
        sample = studied[sample_rows(len(studied), COMPONENT_TEXTS, seed=0)]
        vocabulary["basis"] = _basis(weighted_words([texts[place] for place in sample], vocabulary))
    return vocabulary


def _basis(rows: sparse.csr_array) -> np.ndarray:
    """The leading singular vectors, scaled so that the rows' scores have ``COMPONENT_VARIANCE`` in all."""
    from sklearn.utils.extmath import randomized_svd

    if rows.shape[0] < 2:
        return np.zeros((rows.shape[1], 1), np.float32)
    basis = randomized_svd(rows, min(COMPONENTS, *rows.shape), random_state=0)[2].T
    variance = max((rows @ basis).var(axis=0).sum(), 1e-3)
    return (basis * np.sqrt(COMPONENT_VARIANCE / variance)).astype(np.float32)


def weighted_words(texts: Sequence[str], vocabulary: Vocabulary) -> sparse.csr_array:
    """One row for each text, with a column for each of the vocabulary's buckets."""
    if not texts:
        return sparse.csr_array((0, len(vocabulary["buckets"])))
    pieces = [_weighted(_counts(texts[some]), vocabulary) for some in spans(len(texts), _TEXTS_AT_ONCE)]
    return pieces[0] if len(pieces) == 1 else sparse.vstack(pieces, format="csr")


def _weighted(counts: sparse.csr_array, vocabulary: Vocabulary) -> sparse.csr_array:
    buckets = vocabulary["buckets"]
    columns = np.searchsorted(buckets, counts.indices).clip(max=len(buckets) - 1)
    is_known = buckets[columns] == counts.indices
    frequencies = np.where(is_known, vocabulary["frequencies"][columns], 1)
    values = (1 + np.log(counts.data)) * (1 + np.log((2 + vocabulary["texts"]) / (1 + frequencies)))

    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    halves = 2 * rows + counts.indices // BUCKETS
    values /= np.sqrt(2 * np.bincount(halves, values**2))[halves]
    values = values.astype(np.float32).astype(np.float64)  # which a model file then stores in half the space

    starts = np.searchsorted(rows[is_known], np.arange(counts.shape[0] + 1)).astype(np.int32)
    shape = counts.shape[0], len(buckets)
    return sparse.csr_array((values[is_known], columns[is_known].astype(np.int32), starts), shape)
