"""Work on few rows stays in NumPy: Numba takes half a second to start, and longer to compile.

Sizes alone decide, so that the same call always gives the same digits.
"""

from rkmflow.kernels.backend import Term
from rkmflow.kernels.packing import JIT_IS_OFF
from rkmflow.kernels.summed import SummedKernel

SMALL_ROWS = 512
SMALL_CELLS = 2**14
"""A table with no more rows and cells than these is small."""
MOST_VALUES = 2**23
"""The kernel values of one prediction that NumPy finds in less time than Numba takes to start."""


def is_small(rows: int, columns: float) -> bool:
    """Whether NumPy is to do the work on a table of this shape. With Numba switched off, it does all."""
    return JIT_IS_OFF or (rows <= SMALL_ROWS and rows * columns <= SMALL_CELLS)


class UncompiledSum(SummedKernel):
    """The same sum, with every tile from NumPy."""

    def _compiled_terms(self) -> list[Term]:
        return []


def sized_for(kernel: SummedKernel, rows: int, queries: int) -> SummedKernel:
    """The kernel as it is best computed between all these training ``rows`` and so many ``queries``."""
    if is_small(rows, sum(kernel.entries)) and rows * queries <= MOST_VALUES:
        return UncompiledSum(kernel.kernels, kernel.weights, kernel.entries, kernel.sparse)
    return kernel
