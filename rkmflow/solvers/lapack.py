"""SciPy's own LAPACK routines, called through ctypes because their Python wrappers hold the GIL."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    exported = LowLevelCallable.from_cython(cython_lapack, name)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(
        exported.function, exported.signature.encode()
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def call_lapack(name: str, *arguments: bytes | int | np.ndarray) -> bool:
    """Call a routine with all its arguments but the last, ``info``, and say whether it succeeded.

    Arrays are changed in place, and read in Fortran's order. Integers go as 64 bits, low half first, which
    either integer width can read.
    """
    held = [np.array(x, "<i8") if isinstance(x, int) else x for x in (*arguments, 0)]
    _routine(name, len(held))(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in held))
    return not held[-1]
