"""Standardised numbers from a view of raw columns, codes and text, for a model that takes only those.

A run prepares one set of rows. In a blend it is the learned kernel's, and the other members get this. It
is no second ``Preprocessor``: it starts from that one's codes and hashed words, and makes far fewer columns.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse

from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.rows.blocks import Block, Matrix, dense
from rkmflow.rows.schema import Kind
from rkmflow.rows.view import sample_rows

SAMPLE_ROWS = 5000
INDICATED_LEVELS = 32
"""The commonest levels of a category get an indicator each. The others show only how common they are."""
TEXT_COMPONENTS = 30
TEXT_WORDS = 4000
"""A text's components are made of its commonest hashed words."""


class Conversion(TypedDict):
    """How one view is converted. Positions are those of its columns as a model is given them."""

    numbers: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    categories: list[tuple[int, np.ndarray]]
    """Each category's position, and the share of the rows that each of its codes has."""
    texts: list[tuple[np.ndarray, np.ndarray]]
    """The positions of each text's words, and its components of shape (words, components)."""


def fit_conversion(data: TrainingData, view: int, centred: bool) -> Conversion | None:
    """The conversion of one view, from a sample and with no labels. None for sparse numbers, which stay."""
    schema = data.schema[view]
    stored = data.rows.only([view])
    if stored.views[0].sparse and not schema.is_coded:
        return None
    size = data.workspace.budget.largest(SAMPLE_ROWS, lambda count: 4 * count * stored.row_bytes)
    [sample] = stored.take(sample_rows(len(data), size, data.seed))

    numbers = schema.positions(Kind.NUMBER, Kind.INDICATOR, Kind.WORD_COUNTS)
    values = dense(sample[:, numbers]).astype(np.float64)
    spreads = values.std(axis=0)
    categories = []
    for column, span in schema.spans(Kind.CATEGORY):
        codes = dense(sample[:, span]).ravel().astype(np.intp)
        categories.append((span.start, np.bincount(codes, minlength=len(column.levels)) / len(codes)))
    return Conversion(
        numbers=numbers,
        means=values.mean(axis=0) if centred else np.zeros(len(numbers)),
        spreads=np.where(spreads > 0, spreads, 1),
        categories=categories,
        texts=[_text_components(sample, span, data.seed) for _, span in schema.spans(Kind.TEXT)],
    )


def _text_components(sample: Matrix, span: slice, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a text's commonest words, and their leading singular vectors."""
    from sklearn.utils.extmath import randomized_svd

    text = sparse.csr_array(sample[:, span])
    words = np.sort(np.argsort(-text.count_nonzero(axis=0), kind="stable")[:TEXT_WORDS])
    components = randomized_svd(text[:, words], TEXT_COMPONENTS, random_state=seed % 2**32)[2]
    return span.start + words, components.T.astype(np.float32)


def converted(conversion: Conversion, block: Block) -> np.ndarray:
    """The plain numbers for a block that holds the one view."""
    [rows] = block
    columns = [(dense(rows[:, conversion["numbers"]]) - conversion["means"]) / conversion["spreads"]]
    for position, shares in conversion["categories"]:
        codes = dense(rows[:, [position]]).astype(np.intp)
        indicated = np.argsort(-shares, kind="stable")[: min(INDICATED_LEVELS, np.count_nonzero(shares))]
        columns.append(codes == indicated)
        if len(shares) > INDICATED_LEVELS:
            columns.append(shares[codes])
    columns += [rows[:, words] @ components for words, components in conversion["texts"]]
    return np.hstack(columns, dtype=np.float64)


def converted_bytes(conversion: Conversion) -> int:
    """The most that one converted row takes."""
    for_categories = sum(min(len(shares), INDICATED_LEVELS + 1) for _, shares in conversion["categories"])
    return 8 * (len(conversion["numbers"]) + for_categories + TEXT_COMPONENTS * len(conversion["texts"]))
