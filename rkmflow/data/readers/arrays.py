"""NumPy, Zarr and HDF5 files, as named variables. Large matrices stay on disk; nothing is unpickled."""

from __future__ import annotations

import dataclasses
import io
import itertools
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkmflow.data.readers import scratch
from rkmflow.data.readers.sources import MAX_MEMORY_BYTES, Source, check_size, open_binary, reading
from rkmflow.errors import InputError
from rkmflow.rows import lazy

_MAX_STRIPE_BLOCKS = 8


@dataclass(frozen=True)
class Unusable:
    """A variable that cannot be a view or labels, and why."""

    reason: str


@dataclass(frozen=True)
class StoredMatrix:
    """A large matrix left in its file. ``rows`` is a `lazy.RawRows` or a `_ChunkedRows`."""

    rows: Any
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    @property
    def T(self) -> StoredMatrix:
        rows = self.rows
        return StoredMatrix(dataclasses.replace(rows, shape=rows.shape[::-1], by_column=not rows.by_column))


@dataclass(frozen=True)
class _ChunkedRows:
    """Reads rows of a Zarr or HDF5 array, opening the file each time. ``by_column`` turns the array."""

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

    def view(self) -> Any:
        n_rows, width = self.shape
        step, tall = lazy.block_rows(width), self._chunk[0]
        # Any row costs its whole stripe of chunks, so blocks follow the stripes where those are small.
        stripes = lazy.even_bounds(n_rows, max(tall, step // tall * tall))
        if tall > _MAX_STRIPE_BLOCKS * step:
            return scratch.copied(self.path, stripes, width, self.dtype, self._tiles(stripes))
        return lazy.from_rows(self, scratch.block_bounds(stripes, step * 3 // 2), width, self.dtype)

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


def as_view(matrix: Any) -> Any:
    return matrix.rows.view() if isinstance(matrix, StoredMatrix) else matrix


def stays_on_disk(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return (
        len(shape) == 2
        and min(shape) > 1
        and dtype.kind in "biuf"
        and math.prod(shape) * 8 > lazy.BLOCK_BYTES
    )


def read_npy(source: Source) -> dict[str, Any]:
    with source.open() as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        return {source.stem: _npy(source, file, size, 0)}


def read_npz(source: Source) -> dict[str, Any]:
    variables = {}
    with source.open() as file, zipfile.ZipFile(file) as archive:
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            from scipy.sparse import load_npz

            check_size(source, sum(member.file_size for member in archive.infolist()), MAX_MEMORY_BYTES)
            file.seek(0)
            return {source.stem: checked_sparse(load_npz(file))}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                offset = None
                if member.compress_type == zipfile.ZIP_STORED:
                    file.seek(member.header_offset + 26)  # the lengths of the member's name and extra field
                    offset = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
                with archive.open(member) as content:
                    variables[member.filename[:-4]] = _npy(source, content, member.file_size, offset)
    return variables


def checked_sparse(matrix: Any) -> Any:
    """Indices from a damaged file would otherwise be followed out of bounds."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def _npy(source: Source, file: Any, size: int, offset: int | None) -> Any:
    """``offset`` is where these bytes lie in the source, or None if they are compressed."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        return Unusable("holds pickled objects, which are never loaded; save numbers or astype(str)")
    needed = math.prod(shape) * dtype.itemsize
    if size < file.tell() + needed:
        raise InputError(
            f"{source.name} is cut short: an array of shape {shape} does not fit in it. Copy it again."
        )
    if offset is not None and stays_on_disk(shape, dtype):
        return StoredMatrix(
            lazy.RawRows(source.path, offset + file.tell(), dtype, (shape[0], shape[1]), by_column)
        )
    if len(shape) > 2:
        return _too_deep(shape)
    check_size(source, needed, MAX_MEMORY_BYTES)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_zarr(source: Source) -> dict[str, Any]:
    import zarr

    root = zarr.open(source.path, mode="r")
    if isinstance(root, zarr.Array):
        return {source.stem: chunked(source, root, source.path, None)}
    first, chained, rest = source.path.partition("::")
    arrays = [(key, item) for key, item in root.members(max_depth=None) if isinstance(item, zarr.Array)]
    return {
        key: chunked(source, array, f"{first.rstrip('/')}/{key}{chained}{rest}", None)
        for key, array in arrays
    }


@contextmanager
def open_hdf5(path: str) -> Iterator[Any]:
    import h5py

    if "://" not in path:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    else:
        with open_binary(path) as raw, h5py.File(raw, "r") as file:
            yield file


def read_hdf5(source: Source) -> dict[str, Any]:
    import h5py

    variables = {}

    def visit(key: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError(f"{source.name} was written by pandas, partly as pickles. Save it as Parquet.")
        if isinstance(item, h5py.Dataset) and item.shape:
            variables[key] = chunked(source, item, source.path, key)

    with open_hdf5(source.path) as file:
        file.visititems(visit)
    return variables


def chunked(source: Source, array: Any, path: str, key: str | None) -> Any:
    """A Zarr array or an HDF5 dataset, loaded if it is small."""
    if getattr(array, "external", None):
        return Unusable("keeps its values in another file")
    if len(array.shape) > 2:
        return _too_deep(array.shape)
    if stays_on_disk(array.shape, array.dtype):
        return StoredMatrix(_ChunkedRows(path, key, array.dtype.newbyteorder("="), array.shape, array.chunks))
    check_size(source, math.prod(array.shape) * array.dtype.itemsize, MAX_MEMORY_BYTES)
    values = np.asarray(array[...])
    return values.astype(object) if values.dtype.kind == "T" else values


def _too_deep(shape: tuple[int, ...]) -> Unusable:
    return Unusable(f"has shape {shape}; reshape it to one row for each sample")
