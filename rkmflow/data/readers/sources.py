"""From the paths a user gives, local or remote, to files of a known format."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from rkmflow.errors import InputError, RKMFlowError
from rkmflow.rows import lazy

MAX_TEXT_BYTES = 10**9
MAX_MEMORY_BYTES = 4 * 10**9

_SUFFIXES = {
    "text": ".csv .tsv .tab .txt .dat .data .arff .libsvm .svm .svmlight",
    "excel": ".xlsx .xlsm .xls .ods",
    "parquet": ".parquet .parq .pq",
    "matlab": ".mat",
    "npy": ".npy",
    "npz": ".npz",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "zarr": ".zarr",
    "pickle": ".pkl .pickle .joblib .pt",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {b"MATLAB": "matlab", b"\x93NUMPY": "npy", b"\x89HDF": "hdf5", b"PAR1": "parquet"}
_COMPRESSED = (".gz", ".bz2", ".xz")
_PART = re.compile(r"part[-.]\d.*\.parquet")  # as Spark, Dask and Arrow name the pieces of one table


@dataclass(frozen=True)
class Source:
    """One file. ``path`` is absolute or a URL, so that a worker in another folder finds it."""

    path: str
    name: str
    format: str
    parts: tuple[str, ...] = ()  # the files of a Parquet table that is a folder

    @property
    def stem(self) -> str:
        return self.name.split(".")[0] or self.name

    def open(self) -> Any:
        return open_binary(self.path)

    @contextmanager
    def text(self, encoding: str) -> Iterator[io.TextIOWrapper]:
        """The decompressed text, with a leading byte-order mark dropped and every line end as one."""
        import fsspec

        with self.open() as file:
            check_size(self, file.seek(0, io.SEEK_END), MAX_TEXT_BYTES)
            file.seek(0)
            codec = (
                fsspec.utils.infer_compression(self.name) if self.name.lower().endswith(_COMPRESSED) else None
            )
            try:
                with io.TextIOWrapper(fsspec.compression.compr[codec](file, mode="rb"), encoding) as text:
                    yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self.name} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or name "
                    "its encoding: data.encoding=cp1252 for Excel's plain CSV, utf-16 for its Unicode text."
                ) from error


def open_binary(path: str) -> Any:
    if "://" not in path:
        return open(path, "rb")
    import fsspec

    return fsspec.open(path)


def is_web(path: str) -> bool:
    """A web server has no folders to list."""
    return bool(re.search(r"(^|::)https?://", path))


def check_size(source: Source, size: float, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{source.name} needs more than {limit / 1e9:g} GB, the limit for data of its kind, which is "
            "read into memory. Save the numbers as .npy, Zarr, HDF5 or Parquet, which are read in blocks."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises; a damaged file can make them raise anything."""
    try:
        yield
    except RKMFlowError:
        raise
    except ImportError as error:
        raise InputError(f"Reading {name} needs a package that is not installed: {error}") from error
    except Exception as error:
        raise lazy.unreadable(name, error) from error


def natural(name: str) -> list[Any]:
    """A sort key that puts X2 before X10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def find_sources(paths: Any, option: str) -> list[Source]:
    """The files named by paths, folders, patterns and zip archives. Archives are read in place."""
    sources = []
    for given in as_list(paths):
        path = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
        with reading(path):
            sources += _expand(path if "://" in path else str(Path(path).expanduser().absolute()), option)
    return sources


def _expand(path: str, option: str) -> list[Source]:
    import fsspec

    remote = "://" in path
    # In a chain such as simplecache::zip://table.csv::s3://bucket/all.zip, the first address names the file.
    first, chained, rest = path, "", ""
    if chain := re.fullmatch(r"(.*?://.*?)(::)(.*)", path):
        first, chained, rest = chain.groups()
    name = PurePosixPath(first.split("://")[-1].split("?")[0]).name if remote else Path(path).name
    filesystem, inner = fsspec.url_to_fs(path) if remote else (fsspec.filesystem("file"), path)
    web = is_web(first)

    def address(member: str) -> str:
        return f"{first.split('://')[0]}://{member}{chained}{rest}" if remote else member

    if _format(name) == "zarr" and (web or filesystem.exists(inner)):
        return [Source(path, name, "zarr")]
    if not filesystem.exists(inner):
        if web or not (matches := filesystem.glob(inner)):
            hint = " To name a column or variable, use data.label." * (option == "data.labels")
            raise InputError(f"{option} names {path}, which does not exist or cannot be reached.{hint}")
        found = [address(match) for match in sorted(matches, key=natural)]
        if _are_parts(matches):
            return [Source(path, PurePosixPath(matches[0]).parent.name, "parquet", tuple(found))]
        return find_sources(found, option)
    if not web and filesystem.isdir(inner):
        members = filesystem.ls(inner, detail=False)
        names = [PurePosixPath(member).name for member in members]
        if {"zarr.json", ".zarray", ".zgroup"} & set(names):
            return [Source(path, name, "zarr")]
        if keyed := _partition(names):
            raise InputError(
                f"{name} is partitioned into folders such as {keyed}, which are not read. Save it as one "
                "file, as in pandas.read_parquet(FOLDER).to_parquet(FILE)."
            )
        files = _data_files(members, path)
        if _format(name) == "parquet" or _are_parts(files):
            parts = [file for file in files if _format(file) == "parquet"] or files
            return [Source(path, name, "parquet", tuple(map(address, parts)))]
        return find_sources([address(file) for file in files], option)
    if name.lower().endswith(".zip"):
        members = fsspec.url_to_fs(f"zip://::{path}")[0].find("")
        files = _data_files(members, path)
        found = [f"zip://{file}::{path}" for file in files]
        return (
            [Source(path, name, "parquet", tuple(found))]
            if _are_parts(files)
            else find_sources(found, option)
        )

    with open_binary(path) as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{name} is empty. Export or copy it again.")
    kind = _format(name)
    if kind == "pickle" or (start[0] == 0x80 and kind is None):
        raise InputError(
            f"{name} is a pickle, and opening one can run code. Save it as .npz, .npy or Parquet."
        )
    signed = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")
    return [Source(path, name, kind or signed)]


def _are_parts(files: list[str]) -> bool:
    """Whether files hold rows of one table, rather than a view each."""
    paths = list(map(PurePosixPath, files))
    return all(_PART.fullmatch(path.name) and path.parent == paths[0].parent for path in paths)


def _partition(names: list[str]) -> str | None:
    """One of a folder's members, if they are all named like year=2020."""
    names = [name for name in names if not name.startswith((".", "_"))]
    return min(names) if names and all("=" in name and not _format(name) for name in names) else None


def _format(name: str) -> str | None:
    stem, suffix = os.path.splitext(name.lower())
    if suffix in _COMPRESSED and stem.endswith(".parquet"):
        return "parquet"  # the name tells of the compression inside it
    return _FORMATS.get(suffix) or ("text" if suffix in _COMPRESSED and not stem.endswith(".tar") else None)


def _data_files(members: list[str], where: str) -> list[str]:
    """A folder's data files, or failing those its files with no extension; never its notes."""
    skipped = re.compile(r"[._~]|(readme|licen[cs]e|index$)", re.IGNORECASE)
    names = {member: PurePosixPath(member).name for member in sorted(members, key=natural)}
    names = {member: name for member, name in names.items() if not skipped.match(name)}
    files = [member for member, name in names.items() if _format(name) not in (None, "pickle")]
    files = files or [
        member for member, name in names.items() if "." not in name and not os.path.isdir(member)
    ]
    if not files:
        raise InputError(f"{where} holds no data files. Give the path of a file, or a list of paths.")
    return files
