"""Distance terms in the Triton programs: how their rows are laid out, and how the programs are launched."""

from dataclasses import dataclass, field
from math import ceil, e, log, log2, sqrt
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rkmflow.kernels.builtin import Matern
from rkmflow.kernels.distance import DistanceKernel
from rkmflow.kernels.packing import SAFE_SIZE
from rkmflow.operator.cuda import card, programs

PANEL = programs.PANEL.value
PROFILES = {DistanceKernel.profile: programs.DECAY.value, Matern.profile: programs.MATERN.value}
"""The profiles that the programs have."""
LARGEST_IN_FLOAT32 = 1e9
LARGEST_IN_FIXED_POINT = 60.0
"""Two rows of this size are under 2^31 units apart."""
LAUNCHED_ROWS = 2**17
"""Left rows of one launch, which so stays short however many there are."""


class Shape(NamedTuple):
    """The rows and columns of the values that a program holds at once, and its warps."""

    height: int
    step: int
    warps: int


MULTIPLYING = {torch.float32: Shape(128, 8, 1), torch.float64: Shape(64, 4, 1)}
"""One warp to a program, so that sums need no shared memory, with few enough registers for many at once."""
FILLING = {torch.float32: Shape(32, 64, 4), torch.float64: Shape(16, 64, 4)}
INTERPRETING = Shape(PANEL, PANEL, 1)
"""The interpreter takes about as long for a large tile as for a small one."""
STRETCH = 2 * PANEL if card.INTERPRETED else 2048


class ScaledTerm:
    """One distance kernel, and the centre and scale that make a distance the argument of its profile."""

    def __init__(self, kernel: DistanceKernel, weight: float, sample: np.ndarray, with_profile: bool) -> None:
        self.metric = kernel.metric
        self.weight = weight
        self.profile = PROFILES[type(kernel).profile] if with_profile else programs.DISTANCE.value
        self.categories = kernel.categories
        self.columns = sample.shape[1] - 2 * self.categories
        # exp(-t) is 2^-(t log2 e), and Matern's profile takes a root first.
        power = {programs.DECAY.value: 1, programs.MATERN.value: 2}.get(self.profile, 0)
        self.rate = kernel.rate * log2(e) ** power
        centre = np.median(sample[:, : self.columns], axis=0)
        self.centre = card.tensor(0 * centre if self.metric == "chi2" else centre)

    @property
    def width(self) -> int:
        return 1 + self.columns + 2 * self.categories

    def scaled(self, rows: Tensor) -> Tensor:
        """Each row's size, its ordinary columns and its categories."""
        scaled = card.empty(len(rows), self.width)
        ordinary = scaled[:, 1 : 1 + self.columns]
        ordinary.copy_(rows[:, : self.columns]).sub_(self.centre)
        if self.metric == "sqeuclidean":
            ordinary *= sqrt(2 * self.rate)
            scaled[:, 0] = ordinary.square().sum(1) / 2
        else:
            ordinary *= self.rate
            scaled[:, 0] = ordinary.abs().sum(1)
        scaled[:, 1 + self.columns :] = rows[:, self.columns :]
        scaled[:, 2 + self.columns :: 2] *= self.rate
        return scaled

    def route(self, size: float, dtype: torch.dtype) -> int:
        """The quickest way to the distance that keeps its digits, for rows of up to this size."""
        if self.metric == "sqeuclidean":
            return (programs.PRODUCTS if size <= SAFE_SIZE[dtype.itemsize] else programs.SQUARES).value
        if self.metric == "chi2":
            return programs.CHI2.value
        return (programs.FIXED_POINT_GAPS if dtype == torch.float32 else programs.GAPS).value

    def fits_float32(self, size: float) -> bool:
        return size < (LARGEST_IN_FIXED_POINT if self.metric == "manhattan" else LARGEST_IN_FLOAT32)


@dataclass
class Panels:
    """Rows of shape (panels, width, PANEL) in each precision, and each term's largest size among them."""

    count: int
    sizes: list[float]
    values: dict[torch.dtype, Tensor] = field(default_factory=dict)

    def __getitem__(self, rows: slice) -> "Panels":
        """With no copy. The slice starts at a whole panel, and ends at one or with the rows."""
        own = slice(rows.start // PANEL, ceil(rows.stop / PANEL))
        return Panels(rows.stop - rows.start, self.sizes, {dtype: x[own] for dtype, x in self.values.items()})


def _padded(vector: Tensor, dtype: torch.dtype) -> Tensor:
    padded = card.zeros(PANEL * ceil(len(vector) / PANEL), dtype=dtype)
    padded[: len(vector)] = vector
    return padded


class PanelSum:
    """Terms that one program computes together."""

    def __init__(self, terms: list[ScaledTerm]) -> None:
        self.terms = terms
        self.starts = np.cumsum([0, *(term.width for term in terms)]).tolist()
        factors = np.array([[term.weight, term.weight * log(2)] for term in terms])
        self.factors = {dtype: card.tensor(factors, dtype) for dtype in (torch.float32, torch.float64)}

    def place(self, rows: list[Tensor]) -> Panels:
        """From each term's prepared rows. They get a float32 copy if its digits would be enough."""
        count = len(rows[0])
        width = self.starts[-1]
        flat = card.zeros(PANEL * ceil(count / PANEL), width)
        for term, own, start in zip(self.terms, rows, self.starts, strict=False):
            flat[:count, start : start + term.width] = term.scaled(own)
        panels = Panels(count, flat[:, self.starts[:-1]].amax(0).tolist())
        exact = panels.values[torch.float64] = flat.view(-1, PANEL, width).mT.contiguous()
        del flat
        if all(term.fits_float32(size) for term, size in zip(self.terms, panels.sizes, strict=True)):
            panels.values[torch.float32] = self._rounded(exact)
        return panels

    def _rounded(self, exact: Tensor) -> Tensor:
        rounded = exact.to(torch.float32)
        for term, start in zip(self.terms, self.starts, strict=False):
            if term.metric == "manhattan":
                own = slice(start + 1, start + 1 + term.columns)
                rounded.view(torch.int32)[:, own] = (exact[:, own] / programs.FIXED_POINT_UNIT.value).round()
        return rounded

    def _constants(self, left: Panels, right: Panels, dtype: torch.dtype, shape: Shape) -> dict[str, object]:
        # Rounding spoils only the distance between two large rows: a large and a small one are far apart.
        sizes = map(min, left.sizes, right.sizes)
        terms = tuple(
            (term.route(size, dtype), term.profile, start, term.columns, term.categories)
            for term, size, start in zip(self.terms, sizes, self.starts, strict=False)
        )
        return {
            "TERMS": terms,
            "WIDTH": self.starts[-1],
            "HEIGHT": shape.height,
            "STEP": shape.step,
            "num_warps": shape.warps,
            "enable_fp_fusion": True,
        }

    def tile(self, left: Panels, right: Panels, dtype: torch.dtype) -> Tensor:
        tile = card.empty(left.count, right.count, dtype=dtype)
        shape = INTERPRETING if card.INTERPRETED else FILLING[dtype]
        grid = ceil(left.count / shape.height), ceil(right.count / shape.step)
        given = left.values[dtype], right.values[dtype], self.factors[dtype], tile, left.count, right.count
        programs.fill[grid](*given, **self._constants(left, right, dtype, shape))
        return tile

    def multiply(
        self, left: Panels, right: Panels, by_right: Tensor, by_left: Tensor | None, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        """``K by_right`` and ``K' by_left``, for one vector each. With one object on both sides and a
        ``by_left``, only a triangle is computed, and the two results add up to its product."""
        mirrored = by_left is not None
        triangular = mirrored and left is right
        shape = INTERPRETING if card.INTERPRETED else MULTIPLYING[dtype]
        constants = self._constants(left, right, dtype, shape)
        left_panels, right_panels = left.values[dtype], right.values[dtype]
        by_right = _padded(by_right, dtype)
        by_left = _padded(card.zeros(left.count) if by_left is None else by_left, dtype)
        onto_left, onto_right = card.zeros(len(by_left)), card.zeros(len(by_right))
        for top in range(0, left.count, LAUNCHED_ROWS):
            first = top if triangular else 0
            height = min(LAUNCHED_ROWS, len(by_left) - top)
            programs.multiply[ceil((len(by_right) - first) / STRETCH), height // shape.height](
                left_panels[top // PANEL :],
                right_panels[first // PANEL :],
                self.factors[dtype],
                by_left[top:],
                by_right[first:],
                onto_left[top:],
                onto_right[first:],
                len(right_panels) - first // PANEL,
                STRETCH=STRETCH,
                MIRRORED=mirrored,
                TRIANGULAR=triangular,
                **constants,
            )
        return onto_left[: left.count], onto_right[: right.count]
