"""NumPy, Zarr and HDF5 files, as named variables. Large matrices stay on disk; nothing is unpickled."""

from __future__ import annotations

import io
import itertools
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from scipy import sparse

from rkmflow.data.readers.failures import check_size, reading
from rkmflow.data.readers.formats.anndata import AnnData, is_anndata, read_anndata
from rkmflow.data.readers.locations import Location
from rkmflow.data.readers.variables import StoredMatrix, Unusable, Variable, Variables, checked_sparse
from rkmflow.errors import InputError
from rkmflow.rows import lazy

_MAX_STRIPE_BLOCKS = 8


@dataclass(frozen=True)
class _ChunkedRows:
    """Reads rows of a Zarr or HDF5 array, opening the file each time. ``by_column`` transposes the array."""

    path: str
    key: str | None  # the HDF5 dataset; None for Zarr, where the path leads to the array itself
    dtype: np.dtype
    shape: tuple[int, int]
    chunks: tuple[int, int] | None
    by_column: bool = False

    def __call__(self, start: int, stop: int) -> np.ndarray:
        block = np.empty((stop - start, self.shape[1]), self.dtype)
        with self._open() as array:
            for column, tile in self._across(array, start, stop):
                block[:, column : column + tile.shape[1]] = tile
        return block

    def view(self) -> lazy.LazyView:
        n_rows, width = self.shape
        step = lazy.block_rows(width)
        tall = self._chunk[0]
        # Any row costs its whole stripe of chunks, so blocks follow the stripes where those are small.
        stripes = lazy.even_bounds(n_rows, max(tall, step // tall * tall))
        if tall > _MAX_STRIPE_BLOCKS * step:
            from rkmflow.rows.scratch_copy import from_tiles

            return from_tiles(self.path, stripes, width, self.dtype, self._tiles(stripes))
        return lazy.from_rows(self, lazy.block_bounds(stripes, step * 3 // 2), width, self.dtype)

    @property
    def _chunk(self) -> tuple[int, int]:
        tall, wide = (
            (1, self.shape[1]) if self.chunks is None else self.chunks[:: -1 if self.by_column else 1]
        )
        return min(tall, self.shape[0]), wide

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.path):
            if self.key is None:
                import zarr

                yield zarr.open_array(self.path, mode="r")
            else:
                with open_hdf5(self.path) as file:
                    yield file[self.key]

    def _across(self, array: Any, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        """These rows, a few chunks at a time: Zarr would decode all that they touch at once."""
        tall, wide = self._chunk
        wide *= max(1, lazy.block_rows(max(tall, stop - start) * wide) // 2)
        for column in range(0, self.shape[1], wide):
            rows, columns = slice(start, stop), slice(column, column + wide)
            yield column, array[columns, rows].T if self.by_column else array[rows, columns]

    def _tiles(self, stripes: list[int]) -> Iterator[tuple[int, int, np.ndarray]]:
        for start, stop in itertools.pairwise(stripes):
            with self._open() as array:
                for column, tile in self._across(array, start, stop):
                    yield start, column, tile


def _is_large_matrix(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return (
        len(shape) == 2
        and min(shape) > 1
        and dtype.kind in "biuf"
        and math.prod(shape) * 8 > lazy.BLOCK_BYTES
    )


def read_npy(location: Location) -> Variables:
    with location.open() as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        return {location.stem: _npy(location, file, size, 0)}


def read_npz(location: Location) -> Variables:
    variables = {}
    with location.open() as file, zipfile.ZipFile(file) as archive:
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            check_size(location.name, sum(member.file_size for member in archive.infolist()))
            file.seek(0)
            return {location.stem: checked_sparse(sparse.load_npz(file))}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                offset = None
                if member.compress_type == zipfile.ZIP_STORED:
                    file.seek(member.header_offset + 26)  # the lengths of the member's name and extra field
                    offset = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
                with archive.open(member) as content:
                    variables[member.filename.removesuffix(".npy")] = _npy(
                        location, content, member.file_size, offset
                    )
    return variables


def _npy(location: Location, file: IO[bytes], size: int, offset: int | None) -> Variable:
    """``offset`` is where these bytes lie in the file, or None if they are compressed."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        return Unusable("holds pickled objects, which are never loaded; save numbers or astype(str)")
    needed = math.prod(shape) * dtype.itemsize
    if size < file.tell() + needed:
        raise InputError(
            f"{location.name} is cut short: an array of shape {shape} does not fit in it. Copy it again."
        )
    if offset is not None and _is_large_matrix(shape, dtype):
        return StoredMatrix(
            lazy.RawRows(location.path, offset + file.tell(), dtype, (shape[0], shape[1]), by_column)
        )
    if len(shape) > 2:
        return _too_deep(shape)
    check_size(location.name, needed)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_zarr(location: Location) -> Variables | AnnData:
    import zarr

    if "cache::" in location.path:
        raise InputError(
            f"{location.name} is a Zarr store, which is fetched chunk by chunk and cannot go through a file "
            "cache. Remove simplecache:: from its address, or copy the store here."
        )
    try:
        root = zarr.open(location.path, mode="r")
    except FileNotFoundError as error:
        raise InputError(f"There is no Zarr array or group at {location.path}. Check the path.") from error
    if isinstance(root, zarr.Array):
        return {location.stem: chunked(location, root, location.path, None)}
    first, chained, rest = location.path.partition("::")

    def read_dense(key: str) -> Variable:
        return chunked(location, root[key], f"{first.rstrip('/')}/{key}{chained}{rest}", None)

    if is_anndata(root):
        return read_anndata(location, root, read_dense)
    arrays = [key for key, item in root.members(max_depth=None) if isinstance(item, zarr.Array)]
    if not arrays and location.path.startswith("http"):
        raise InputError(
            f"The arrays in {location.name} cannot be listed over HTTP. Give each one's own address, or "
            "write the list into the store with zarr.consolidate_metadata."
        )
    return {key: read_dense(key) for key in arrays}


@contextmanager
def open_hdf5(path: str) -> Iterator[Any]:
    import h5py

    if "://" in path:
        with Location(path, path, "hdf5").open() as raw, h5py.File(raw, "r") as file:
            yield file
        return
    try:
        opened = h5py.File(path, "r", locking=False)  # another process may hold the lock
    except OSError:
        opened = h5py.File(path, "r")  # this one has the file open, and all its handles must lock alike
    with opened as file:
        yield file


def read_hdf5(location: Location) -> Variables | AnnData:
    import h5py

    variables = {}

    def visit(key: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError(f"{location.name} was written by pandas, partly as pickles. Save it as Parquet.")
        if isinstance(item, h5py.Dataset) and item.shape:
            variables[key] = chunked(location, item, location.path, key)

    with open_hdf5(location.path) as file:
        if location.format == "anndata" or is_anndata(file):
            return read_anndata(location, file, lambda key: chunked(location, file[key], location.path, key))
        file.visititems(visit)
    return variables


def chunked(location: Location, array: Any, path: str, key: str | None) -> Variable:
    """A Zarr array or an HDF5 dataset, loaded if it is small."""
    if getattr(array, "external", None):
        return Unusable("keeps its values in another file")
    if len(array.shape) > 2:
        return _too_deep(array.shape)
    if _is_large_matrix(array.shape, array.dtype):
        return StoredMatrix(_ChunkedRows(path, key, array.dtype.newbyteorder("="), array.shape, array.chunks))
    check_size(location.name, math.prod(array.shape) * array.dtype.itemsize)
    values = np.asarray(array[...])
    return values.astype(object) if values.dtype.kind == "T" else values


def _too_deep(shape: tuple[int, ...]) -> Unusable:
    return Unusable(f"has shape {shape}; reshape it to one row for each sample")
