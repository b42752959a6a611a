"""MATLAB files of version 5 (through SciPy) and 7.3 (through h5py), as the same named variables.

A struct's fields become STRUCT/FIELD, and a cell array becomes a list.
"""

import math
from typing import Any

import numpy as np

from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.formats.arrays import chunked, open_hdf5
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.variables import Unusable, Variables, checked_sparse
from rkmflow.rows import lazy

_NUMERIC = {
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def read_matlab(location: Location) -> Variables:
    from scipy.io import loadmat, matlab, whosmat

    with location.open() as file:
        if file.read(4) != b"\x89HDF" and matlab.matfile_version(file)[0] < 2:
            dense = [shape for _, shape, kind in whosmat(file) if kind in _NUMERIC - {"logical"}]
            check_size(location.name, 8 * sum(map(math.prod, dense)))
            variables = loadmat(file)
            return _flatten(
                {name: _v5(value) for name, value in variables.items() if not name.startswith("__")}
            )
    with open_hdf5(location.path) as file:
        return _flatten(_fields(location, file))


def _flatten(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        while isinstance(value, list) and len(value) == 1 and isinstance(value[0], list | dict):
            value = value[0]
        flat |= _flatten(value, f"{prefix}{name}/") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _v5(value: Any) -> Any:
    if lazy.is_sparse(value):
        return checked_sparse(value)
    if type(value) is not np.ndarray:
        return Unusable("is a MATLAB object, such as a table or categorical; save plain arrays")
    if value.dtype.names:
        fields = {name: [_v5(item) for item in value[name].ravel()] for name in value.dtype.names}
        return {name: items[0] if value.size == 1 else items for name, items in fields.items()}
    if value.dtype == object:
        return [_v5(item) for item in value.ravel(order="F")]
    return value if value.ndim <= 2 else Unusable(f"has shape {value.shape}; reshape it to a matrix")


def _fields(location: Location, group: Any) -> dict[str, Any]:
    import h5py

    own = [
        name for name in group if name[0] != "#" and isinstance(group.get(name, getlink=True), h5py.HardLink)
    ]
    return {name: _v73(location, group[name]) for name in own}


def _v73(location: Location, item: Any) -> Any:
    """HDF5 holds every MATLAB array transposed."""
    import h5py

    kind = item.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_sparse" in item.attrs:
        from scipy.sparse import csc_array

        starts = item["jc"][:].astype(np.int64)
        values, rows = (item["data"][:], item["ir"][:].astype(np.int64)) if "data" in item else ([], [])
        return checked_sparse(
            csc_array((values, rows, starts), (int(item.attrs["MATLAB_sparse"]), len(starts) - 1))
        )
    if isinstance(item, h5py.Group):
        return _fields(location, item)
    if item.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if h5py.check_ref_dtype(item.dtype):
        return [_v73(location, item.file[reference]) for reference in item[...].ravel()]
    if kind == "char":
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(item[...].T)])
    if kind and kind not in _NUMERIC:
        return Unusable(f"is a MATLAB {kind}; save plain arrays")
    value = chunked(location, item, location.path, item.name)
    return value if isinstance(value, Unusable) else value.T
