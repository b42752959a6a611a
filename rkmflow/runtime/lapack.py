"""SciPy's own BLAS and LAPACK routines, called through ctypes because their Python wrappers hold the GIL."""

import ctypes
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack


@cache
def _routine(library: ModuleType, name: str, arguments: int) -> Callable[..., None]:
    exported = LowLevelCallable.from_cython(library, name)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(
        exported.function, exported.signature.encode()
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(library: ModuleType, name: str, *arguments: bytes | int | np.ndarray) -> None:
    """Integers go as 64 bits, low half first, which either integer width can read."""
    held = [np.array(x, "<i8") if isinstance(x, int) else x for x in arguments]
    _routine(library, name, len(held))(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in held))


def call_lapack(name: str, *arguments: bytes | int | np.ndarray) -> bool:
    """Call a routine with all its arguments but the last, ``info``, and say whether it succeeded.

    Arrays are changed in place, and read in Fortran's order.
    """
    info = np.zeros((), "<i8")
    _call(cython_lapack, name, *arguments, info)
    return not info


def add_gram(rows: np.ndarray, sums: np.ndarray) -> None:
    """Add ``rows' rows`` to the upper triangle of a C-ordered float64 square, with no second square."""
    rows, one = np.ascontiguousarray(rows, np.float64), np.ones(())
    count, width = rows.shape
    if sums.shape != (width, width) or sums.dtype != np.float64 or not sums.flags.carray:
        raise ValueError(f"sums must be a C-ordered float64 array of shape {(width, width)}.")
    if rows.size:
        _call(cython_blas, "dsyrk", b"L", b"N", width, count, one, rows, width, one, sums, width)
