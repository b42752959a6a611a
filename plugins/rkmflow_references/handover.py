"""Handing rows, weights and threads to scikit-learn."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from threadpoolctl import ThreadpoolController

from rkmflow import Matrix, Model, TrainingData


def for_sklearn(X: Matrix) -> Matrix:
    """Its compiled code takes 32-bit indices only, which csr_matrix picks where they fit."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape) if sparse.issparse(X) else X


def weights_of(data: TrainingData) -> np.ndarray | None:
    """None where they are all 1, which scikit-learn fits faster."""
    return None if (data.weights == 1).all() else np.array(data.weights)


def outcomes_of(data: TrainingData) -> np.ndarray:
    """A regressor's targets, of shape (n, targets)."""
    return np.asarray(data.target.y).reshape(len(data), -1)


def normalised(logits: np.ndarray) -> np.ndarray:
    """With more than two classes, log-probabilities: a raw logit does not rank the rows for its class."""
    return log_softmax(logits, axis=1) if logits.ndim == 2 and logits.shape[1] > 2 else logits


def require_memory(model: Model, data: TrainingData, nbytes: float, remedy: str = "") -> None:
    """Refuse unless ``nbytes`` fit in the budget beside the rows, which scikit-learn copies."""
    what = f"{type(model).__name__} on {len(data):,} rows"
    remedy = remedy or "use a kernel machine, which works within any budget"
    data.require_memory(nbytes + 3 * len(data) * data.rows.row_bytes, what, remedy)


def openmp_threads(count: int) -> AbstractContextManager[object]:
    """Left alone, OpenMP starts a thread for every core in each of Dask's. The limit is this thread's own."""
    return _openmp().limit(limits=count)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
