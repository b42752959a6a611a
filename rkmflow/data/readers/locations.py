"""From the paths a user gives, local or remote, to files of a known format."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import fsspec

from rkmflow.data.readers.failures import reading, refuse_foreign
from rkmflow.data.readers.options import as_list
from rkmflow.data.wording import option
from rkmflow.errors import InputError

_SUFFIXES = {
    "text": ".csv .tsv .tab .txt .dat .data .arff .libsvm .svm .svmlight",
    "excel": ".xlsx .xlsm .xls .ods",
    "parquet": ".parquet .parq .pq",
    "feather": ".feather .arrow .ipc",
    "json": ".jsonl .ndjson",
    "stata": ".dta",
    "anndata": ".h5ad",
    "matlab": ".mat",
    "npy": ".npy",
    "npz": ".npz",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "zarr": ".zarr",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    b"MATLAB": "matlab",
    b"\x93NUMPY": "npy",
    b"\x89HDF": "hdf5",
    b"PAR1": "parquet",
    b"ARROW1": "feather",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_PART = re.compile(r"part[-.]\d.*\.(parquet|csv(\.\w+)?)")  # as Spark, Dask and Arrow name a table's pieces
_NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e|index$)", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    """One file. ``path`` is absolute or a URL, so that a worker in another folder finds it."""

    path: str
    name: str
    format: str
    parts: tuple[str, ...] = ()  # the files of a table that is a folder

    @property
    def stem(self) -> str:
        return self.name.split(".")[0] or self.name

    @contextmanager
    def open(self, decompress: bool = False) -> Iterator[IO[bytes]]:
        compression = _COMPRESSIONS.get(PurePosixPath(self.name.lower()).suffix) if decompress else None
        # fsspec would take a local name that holds * or :: for a pattern or a chain.
        with fsspec.open(self.path) if "://" in self.path else open(self.path, "rb") as file:
            yield fsspec.compression.compr[compression](file, mode="rb")

    @contextmanager
    def text(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        """The decompressed text, with a leading byte-order mark dropped and every line end as one."""
        with self.open(decompress=True) as file:
            try:
                with io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding) as text:
                    yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not {encoding} text. Save it as CSV UTF-8, or name its encoding: "
                    f"{option('encoding', 'cp1252')} for Excel's plain CSV, utf-16 for its Unicode text."
                ) from error


def natural(name: str) -> list[int | str]:
    """A sort key that puts X2 before X10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def format_of(name: str) -> str | None:
    stem, suffix = os.path.splitext(name.lower())
    if suffix not in _COMPRESSIONS:
        return _FORMATS.get(suffix)
    inner = os.path.splitext(stem)[1]  # .parquet.gz tells of the compression inside the file
    return None if inner == ".tar" else _FORMATS.get(inner, "text")


def find_locations(paths: object, setting: str) -> list[Location]:
    """The files named by paths, folders, patterns and zip archives. Archives are read in place."""
    locations = []
    for given in as_list(paths):
        path = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
        with reading(path):
            locations += _expand(path if "://" in path else str(Path(path).expanduser().absolute()), setting)
    return locations


def _expand(path: str, setting: str) -> list[Location]:
    remote = "://" in path
    # In a chain such as simplecache::zip://table.csv::s3://bucket/all.zip, the first address names the file.
    first = path
    chained = ""
    rest = ""
    if chain := re.fullmatch(r"(.*?://.*?)(::)(.*)", path):
        first, chained, rest = chain.groups()
    name = PurePosixPath(first.split("://")[-1].split("?")[0]).name if remote else Path(path).name
    filesystem, inner = fsspec.url_to_fs(path) if remote else (fsspec.filesystem("file"), path)

    def address(member: str) -> str:
        return f"{first.split('://')[0]}://{member}{chained}{rest}" if remote else member

    if re.search(r"(^|::)https?://", first):  # a web server has no folders to list
        if format_of(name) == "zarr":
            return [Location(path, name, "zarr")]
        if filesystem.info(inner)["size"] is None and "cache::" not in path:
            path = f"simplecache::{path}"  # with no Content-Length, a file can only be fetched whole
    elif not filesystem.exists(inner):
        if not (matches := sorted(filesystem.glob(inner), key=natural)):
            hint = f" To name a column or variable, use {option('label')}." if setting == "labels" else ""
            raise InputError(f"{option(setting)} names {path}, which does not exist.{hint}")
        folder = PurePosixPath(matches[0]).parent.name
        return _table_or_views(path, folder, matches, list(map(address, matches)), setting)
    elif filesystem.isdir(inner):
        members = filesystem.ls(inner, detail=False)
        names = {PurePosixPath(member).name for member in members}
        if format_of(name) == "zarr" or {"zarr.json", ".zarray", ".zgroup"} & names:
            return [Location(path, name, "zarr")]
        partitioned = any(_is_partition(member) for member in names)
        files = _data_files(filesystem.find(inner) if partitioned else members, path)
        if partitioned or format_of(name) == "parquet":
            parts = [file for file in files if format_of(file) == "parquet"] or files
            return [Location(path, name, "parquet", tuple(map(address, parts)))]
        return _table_or_views(path, name, files, list(map(address, files)), setting)

    with Location(path, name, "").open() as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{name} is empty. Export or copy it again.")
    refuse_foreign(name, start, known=format_of(name) is not None)
    if name.lower().endswith(".zip"):
        files = _data_files(fsspec.url_to_fs(f"zip://::{path}")[0].find(""), path)
        return _table_or_views(path, name, files, [f"zip://{file}::{path}" for file in files], setting)
    if name.lower().endswith(".json"):  # only when it is named: in a folder it more likely describes the data
        return [Location(path, name, "json")]
    signed = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")
    return [Location(path, name, format_of(name) or signed)]


def _table_or_views(
    path: str, name: str, files: list[str], addresses: list[str], setting: str
) -> list[Location]:
    """Several files: the parts of one table if they are named so, and else one view each."""
    paths = list(map(PurePosixPath, files))
    same_folder = len({file.parent for file in paths}) == 1
    partitioned = all(_is_partition(file.parent.name) for file in paths)
    if partitioned or (same_folder and all(_PART.fullmatch(file.name) for file in paths)):
        kind = "text" if format_of(files[0]) == "text" and not partitioned else "parquet"
        return [Location(path, name, kind, tuple(addresses))]
    return find_locations(addresses, setting)


def _is_partition(name: str) -> bool:
    """Whether a folder is named like year=2020."""
    return "=" in name and not format_of(name)


def _data_files(members: list[str], where: str) -> list[str]:
    """A folder's data files, or failing those its files with no extension; never its notes."""
    names = {member: PurePosixPath(member).name for member in sorted(members, key=natural)}
    names = {member: name for member, name in names.items() if not _NOT_DATA.match(name)}
    bare = [member for member, name in names.items() if "." not in name and not os.path.isdir(member)]
    if not (files := [member for member, name in names.items() if format_of(name)] or bare):
        for name in names.values():
            refuse_foreign(name, b"", known=False)
        raise InputError(f"{where} holds no data files. Give the path of a file, or a list of paths.")
    return files
