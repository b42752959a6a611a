"""Terms whose tiles come from PyTorch: on wide or sparse rows, or with a profile of their own."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rkmflow.kernels.builtin import Polynomial
from rkmflow.kernels.compiled import compiled_formula
from rkmflow.kernels.distance import FARTHEST, DistanceKernel
from rkmflow.kernels.metrics import squared_norms
from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.panels import Panels, PanelSum, ScaledTerm
from rkmflow.rows.blocks import Matrix, dense, spans

DENSE_VALUES = 2**26
"""Sparse rows are multiplied by a dense copy of a few others, of this size."""


class SparseRows:
    """A CSR matrix's entries on the card."""

    def __init__(self, starts: np.ndarray, columns: Tensor, values: Tensor, width: int) -> None:
        self.starts = starts
        self.columns = columns
        self.values = values
        self.width = width

    @classmethod
    def of(cls, rows: sparse.csr_array) -> "SparseRows":
        rows = rows.sorted_indices()
        return cls(rows.indptr, card.tensor(rows.indices, torch.int64), card.tensor(rows.data), rows.shape[1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice) -> "SparseRows":
        starts = self.starts[rows.start : rows.stop + 1]
        own = slice(int(starts[0]), int(starts[-1]))
        return SparseRows(starts - starts[0], self.columns[own], self.values[own], self.width)

    def to(self, dtype: torch.dtype) -> Tensor:
        rows = torch.repeat_interleave(card.tensor(np.diff(self.starts), torch.int64))
        entries = torch.stack([rows, self.columns]), self.values.to(dtype), (len(self), self.width)
        with torch.sparse.check_sparse_tensor_invariants(False):  # SciPy has sorted them
            return torch.sparse_coo_tensor(*entries, is_coalesced=True)


@dataclass
class PlainRows:
    """Rows as they are, with their squared norms."""

    values: Tensor | SparseRows
    norms: Tensor

    def __getitem__(self, rows: slice) -> "PlainRows":
        return PlainRows(self.values[rows], self.norms[rows])


def _products(left: PlainRows, right: PlainRows, dtype: torch.dtype) -> Tensor:
    """x'z for each pair of rows."""
    rows = left.values.to(dtype)
    others = right.values
    if not isinstance(others, SparseRows):
        return rows @ others.to(dtype).T
    pieces = spans(len(others), max(1, DENSE_VALUES // others.width))
    return torch.cat([rows @ others[some].to(dtype).t().to_dense() for some in pieces], dim=1)


def apply_formula(formula: str, t: Tensor) -> Tensor:
    """A profile's value, from the steps that ``formula_of`` noted."""
    results = [t]
    for name, *operands in json.loads(formula):
        given = [results[x] if isinstance(x, int) else t.new_tensor(x) for x in operands]
        results.append(torch.exp(-given[0]) if name == "decay" else getattr(torch, name)(*given))
    return results[-1]


class TensorTerm:
    """One weighted kernel. This one is linear."""

    def __init__(self, kernel: Any, weight: float, sample: Matrix) -> None:
        self.kernel = kernel
        self.weight = weight

    def place(self, rows: Matrix) -> Any:
        """The prepared rows on the card, in a form that can be sliced."""
        values = SparseRows.of(rows) if sparse.issparse(rows) else card.tensor(rows)
        return PlainRows(values, card.tensor(squared_norms(rows)))

    def fits_float32(self, rows: Any) -> bool:
        return False

    def tile(self, left: Any, right: Any, dtype: torch.dtype) -> Tensor:
        """A new tensor of the kernel values, without the weight."""
        return _products(left, right, dtype)


class LinearTerm(TensorTerm):
    def multiply(self, left: PlainRows, right: PlainRows, vectors: Tensor) -> Tensor:
        """X (Z' vectors), which needs no tile."""
        sums = right.values.to(torch.float64).t() @ vectors
        return self.weight * (left.values.to(torch.float64) @ sums)

    def fits_float32(self, rows: PlainRows) -> bool:
        return float(rows.norms.max()) < FARTHEST


class PolynomialTerm(TensorTerm):
    kernel: Polynomial

    def tile(self, left: PlainRows, right: PlainRows, dtype: torch.dtype) -> Tensor:
        products = _products(left, right, dtype)
        return products.div_(2 * self.kernel.sigma**2).add_(self.kernel.coef0).pow_(self.kernel.degree)


class EuclideanTerm(TensorTerm):
    """Distances from a matrix product, for wide rows near their centre. In float64 a card's tensor cores are
    as quick as float32 is without them."""

    kernel: DistanceKernel

    def __init__(self, kernel: DistanceKernel, weight: float, sample: Matrix) -> None:
        super().__init__(kernel, weight, sample)
        self.centre = None if sparse.issparse(sample) else np.median(sample, axis=0)

    def place(self, rows: Matrix) -> PlainRows:
        return super().place(rows if self.centre is None else rows - self.centre)

    def size(self, rows: Matrix) -> float:
        """The largest squared norm, in the units of the profile's argument."""
        return self.kernel.rate * squared_norms(rows if self.centre is None else rows - self.centre).max()

    def fits_float32(self, rows: PlainRows) -> bool:
        return True

    def tile(self, left: PlainRows, right: PlainRows, dtype: torch.dtype) -> Tensor:
        squares = _products(left, right, torch.float64).mul_(-2).add_(left.norms[:, None]).add_(right.norms)
        t = squares.mul_(self.kernel.rate).clamp_(0, FARTHEST).to(dtype)
        return apply_formula(str(compiled_formula(self.kernel)), t)


class ProfileTerm(TensorTerm):
    """Distances from Triton, under a profile of the kernel's own."""

    kernel: DistanceKernel

    def __init__(self, kernel: DistanceKernel, weight: float, sample: Matrix) -> None:
        super().__init__(kernel, weight, sample)
        self.distances = PanelSum([ScaledTerm(kernel, 1.0, dense(sample), with_profile=False)])

    def place(self, rows: Matrix) -> Panels:
        return self.distances.place([card.tensor(dense(rows))])

    def tile(self, left: Panels, right: Panels, dtype: torch.dtype) -> Tensor:
        t = self.distances.tile(left, right, dtype).clamp_(max=FARTHEST)
        return apply_formula(str(compiled_formula(self.kernel)), t)
