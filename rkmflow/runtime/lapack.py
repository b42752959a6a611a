"""SciPy's own BLAS and LAPACK routines, called through ctypes because their Python wrappers hold the GIL."""

import ctypes
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack

MIRRORED_ROWS = 128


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


def routine_for(array: np.ndarray, name: str) -> str:
    """The routine's full name in the array's precision, such as "spotrf" for "potrf" in float32."""
    return ("s" if array.dtype == np.float32 else "d") + name


def call_blas(name: str, *arguments: bytes | int | np.ndarray) -> None:
    """Call a routine. Arrays are changed in place, and read in Fortran's order."""
    _call(cython_blas, name, *arguments)


def call_lapack(name: str, *arguments: bytes | int | np.ndarray) -> bool:
    """Call a routine with all its arguments but the last, ``info``, and say whether it succeeded.

    Arrays are changed in place, and read in Fortran's order.
    """
    info = np.zeros((), "<i8")
    _call(cython_lapack, name, *arguments, info)
    return not info


def add_gram(rows: np.ndarray, sums: np.ndarray, factor: float = 1.0) -> None:
    """Add ``factor * rows' rows`` to the upper triangle of a C-ordered square, with no second square."""
    rows = np.ascontiguousarray(rows, sums.dtype)
    count, width = rows.shape
    if sums.shape != (width, width) or sums.dtype not in (np.float32, np.float64) or not sums.flags.carray:
        raise ValueError(f"sums must be a C-ordered array of floats, of shape {(width, width)}.")
    if rows.size:
        times, one = np.array(factor, sums.dtype), np.ones((), sums.dtype)
        call_blas(routine_for(sums, "syrk"), b"L", b"N", width, count, times, rows, width, one, sums, width)


def upper_triangle(square: np.ndarray) -> np.ndarray:
    """``np.triu(square)``, in a tenth of its time."""
    square, n = np.ascontiguousarray(square), len(square)
    triangle = np.zeros_like(square)
    _call(cython_lapack, routine_for(square, "lacpy"), b"L", n, n, square, n, triangle, n)
    return triangle


def mirror_upper(square: np.ndarray) -> None:
    """Copy the upper triangle into a lower one of zeros, in bands, so that no second square is held."""
    for start in range(0, len(square), MIRRORED_ROWS):
        band = slice(start, start + MIRRORED_ROWS)
        square[band.stop :, band] = square[band, band.stop :].T
        square[band, band] += np.triu(square[band, band], 1).T
