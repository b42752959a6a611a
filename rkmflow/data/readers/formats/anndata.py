"""AnnData, in HDF5 or Zarr, as variables named X, layers/counts, obsm/X_pca and obs/cell_type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.names import numbered_apart
from rkmflow.data.readers.variables import ROW_NAMES, Unusable, Variable, Variables, checked_sparse
from rkmflow.errors import InputError

Node = Any
"""A group or an array, of h5py or of Zarr. The two are used alike."""


class AnnData(NamedTuple):
    variables: Variables
    column_names: dict[str, list[str]]
    """For each matrix whose columns have names, such as genes, those names."""


def is_anndata(root: Node) -> bool:
    return root.attrs.get("encoding-type") == "anndata"


def read_anndata(location: Location, root: Node, read_dense: Callable[[str], Variable]) -> AnnData:
    """The matrices and the columns of obs. ``read_dense`` gives the array with a name, lazily if large."""
    if "obs" not in root or _is_array(root["obs"]):
        raise InputError(
            f"{location.name} is not laid out as by anndata 0.7 or later. Read it with anndata and write "
            "it again."
        )
    found = AnnData({}, {})
    for name, genes in _matrices(root).items():
        node = root[name]
        if _is_array(node):
            found.variables[name] = read_dense(name)
        elif "indptr" in node:
            found.variables[name] = _sparse(location, node)
        elif "column-order" in node.attrs:
            found.variables[name] = _frame_matrix(node)
            found.column_names[name] = _column_order(node)
        if genes is not None and genes in root:
            found.column_names[name] = numbered_apart(map(str, _index(root[genes])))
    obs = root["obs"]
    found.variables[ROW_NAMES] = _index(obs)
    for name in _column_order(obs):
        found.variables[f"obs/{name}"] = _column(obs, name)
    return found


def _matrices(root: Node) -> dict[str, str | None]:
    """Each matrix's name, and the frame that names its genes if it has any."""
    layers = {f"layers/{name}": "var" for name in root.get("layers", ())}
    embeddings = {f"obsm/{name}": None for name in root.get("obsm", ())}
    matrices = {"X": "var", "raw/X": "raw/var", **layers, **embeddings}
    return {name: genes for name, genes in matrices.items() if name in root}


def _is_array(node: Node) -> bool:
    return hasattr(node, "dtype")


def _sparse(location: Location, node: Node) -> Variable:
    check_size(location.name, node["data"].nbytes + node["indices"].nbytes)
    kind = sparse.csc_array if node.attrs.get("encoding-type") == "csc_matrix" else sparse.csr_array
    parts = (node["data"][:], node["indices"][:], node["indptr"][:])
    return checked_sparse(kind(parts, shape=tuple(node.attrs["shape"])))


def _frame_matrix(frame: Node) -> Variable:
    table = pd.DataFrame({name: _column(frame, name) for name in _column_order(frame)})
    try:
        return table.astype(np.float64).to_numpy()
    except ValueError:
        return Unusable("holds text, where a view needs numbers")


def _index_name(frame: Node) -> str:
    return frame.attrs.get("_index", "_index")


def _index(frame: Node) -> np.ndarray:
    return _column(frame, _index_name(frame))


def _column_order(frame: Node) -> list[str]:
    """A frame's columns. Listing its members would miss those with a slash, which are stored as paths."""
    names = frame.attrs.get("column-order", frame)
    return [str(name) for name in names if name not in (_index_name(frame), "__categories")]


def _column(frame: Node, name: str) -> np.ndarray:
    """One column of a frame, with None for a blank in a categorical or nullable one."""
    node = frame[name]
    if not _is_array(node) and "mask" in node:
        blank = node["mask"][:]
        return _decoded(_column(node, "values"), np.where(blank, -1, np.arange(len(blank))))
    if not _is_array(node):
        return _decoded(_column(node, "categories"), node["codes"][:])
    if name in frame.get("__categories", ()):  # as anndata 0.7 wrote them
        return _decoded(_column(frame["__categories"], name), node[:])
    if node.dtype.kind in "OST":
        return np.array([text.decode() if isinstance(text, bytes) else text for text in node[:]], str)
    return node[:]


def _decoded(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.array([*values.tolist(), None], object)[codes]  # a blank has the code -1
