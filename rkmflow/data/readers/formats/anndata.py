"""AnnData's .h5ad files, through h5py, as variables named X, layers/counts, obsm/X_pca, obs/cell_type."""

import h5py
import numpy as np
from scipy import sparse

from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.formats.arrays import checked_sparse, chunked, open_hdf5
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.variables import COLUMN_NAMES, ROW_NAMES, Variable, Variables
from rkmflow.errors import InputError


def read_anndata(location: Location) -> Variables:
    with open_hdf5(location.path) as file:
        if not isinstance(file.get("obs"), h5py.Group):
            raise InputError(
                f"{location.name} is not laid out as by anndata 0.7 or later. Read it with anndata and write "
                "it again."
            )
        matrices = [name for name in ("X", "raw/X") if name in file]
        matrices += [f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ())]
        variables = {name: _matrix(location, file[name]) for name in matrices if _is_matrix(file[name])}
        for group, key in (("obs", ROW_NAMES), ("var", COLUMN_NAMES)):
            if group in file and (index := file[group].attrs.get("_index", "_index")) in file[group]:
                variables[key] = _annotation(file[group], index)
        others = {file["obs"].attrs.get("_index", "_index"), "__categories"}
        return variables | {
            f"obs/{name}": _annotation(file["obs"], name) for name in file["obs"] if name not in others
        }


def _is_matrix(item: h5py.Dataset | h5py.Group) -> bool:
    return isinstance(item, h5py.Dataset) or "indptr" in item


def _matrix(location: Location, item: h5py.Dataset | h5py.Group) -> Variable:
    if isinstance(item, h5py.Dataset):
        return chunked(location, item, location.path, item.name)
    check_size(location.name, item["data"].nbytes + item["indices"].nbytes)
    kind = sparse.csc_array if item.attrs.get("encoding-type") == "csc_matrix" else sparse.csr_array
    parts = (item["data"][:], item["indices"][:], item["indptr"][:])
    return checked_sparse(kind(parts, shape=tuple(item.attrs["shape"])))


def _annotation(frame: h5py.Group, name: str) -> np.ndarray:
    """One column of obs or var, with None for a gap in a categorical or nullable one."""
    item = frame[name]
    if isinstance(item, h5py.Group) and "mask" in item:
        return _decoded(
            _annotation(item, "values"), np.where(item["mask"][:], -1, np.arange(len(item["mask"])))
        )
    if isinstance(item, h5py.Group):
        return _decoded(_annotation(item, "categories"), item["codes"][:])
    if name in frame.get("__categories", ()):  # as anndata 0.7 wrote them
        return _decoded(_annotation(frame["__categories"], name), item[:])
    return item.asstr("utf-8")[:].astype(str) if h5py.check_string_dtype(item.dtype) else item[:]


def _decoded(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.array([*values.tolist(), None], object)[codes]  # a gap has the code -1
