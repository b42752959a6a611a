"""AwA's first edition: per-view ``.npz`` files, or the official folders or archives, converted once."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.dataset import MissingDataset
from rkmflow.data.named.folders import cache_folder
from rkmflow.errors import InputError, StorageError
from rkmflow.runtime.progress import log

WIDTHS = {"cq": 2688, "lss": 2000, "phog": 252, "rgsift": 2000, "sift": 2000, "surf": 2000}


class ClassRows(NamedTuple):
    """One class in one view: its images' names, sorted, and their rows in ``array``."""

    images: list[str]
    array: Any
    positions: np.ndarray

    def read(self, images: np.ndarray) -> np.ndarray:
        return self.array[:][self.positions[images]]


def is_present(folder: Path) -> bool:
    """Whether any file of this edition is in the folder, or was downloaded before."""
    return any(
        (folder / f"{view}.npz").is_file()
        or _official(folder, view)
        or _official(cache_folder() / "awa", view)
        for view in WIDTHS
    )


def open_views(folder: Path, views: list[str], url: str | None) -> list[dict[str, ClassRows]]:
    """For each view, the rows of each class."""
    packed = [folder / f"{view}.npz" for view in views]
    if all(path.is_file() for path in packed):
        return [_read_npz(path, path.stat().st_mtime_ns) for path in packed]
    sources = [_official(folder, view) for view in views]
    # The rows of an .npz file carry no image names, so they cannot be lined up with a download.
    if None in sources and (present := [view for view in WIDTHS if (folder / f"{view}.npz").is_file()]):
        absent = [path.name for path in packed if not path.is_file()]
        raise MissingDataset(
            f"{folder} has no {', '.join(absent)}. Choose data.views from {', '.join(present)}, or put the "
            f"official archive of every view you want there: {', '.join(map(_archive, views))}."
        )
    sources = [path or _download(folder, view, views, url) for view, path in zip(views, sources, strict=True)]
    return [_read_store(source, view) for source, view in zip(sources, views, strict=True) if source]


def _archive(view: str) -> str:
    return f"AwA-features-{view}.tar.bz2"


@functools.lru_cache(maxsize=len(WIDTHS))
def _read_npz(path: Path, modified: int) -> dict[str, ClassRows]:
    try:
        with np.load(path, allow_pickle=False) as file:
            array = file["X"]
            codes = file["y"].ravel()
            classes = file["classes"].tolist()
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read X, y and classes from {path}: {error}. Copy it again.") from error
    if array.ndim != 2 or len(array) != len(codes) or not np.isin(codes, range(len(classes))).all():
        raise InputError(f"In {path}, y must give each row of X a position in classes. Copy it again.")
    rows = {str(name): np.flatnonzero(codes == code) for code, name in enumerate(classes)}
    return {name: ClassRows([f"row {i}" for i in at], array, at) for name, at in rows.items() if len(at)}


def _official(folder: Path, view: str) -> Path | None:
    places = [f"Animals_with_Attributes/Features/{view}-hist", f"Features/{view}-hist", _archive(view)]
    return next((folder / place for place in places if (folder / place).exists()), None)


def _download(folder: Path, view: str, views: list[str], url: str | None) -> Path:
    target = cache_folder() / "awa" / _archive(view)
    if target.is_file():
        return target
    reason = "they are no longer known to be on offer for download"
    if url:
        import pooch

        address = f"{url.rstrip('/')}/{_archive(view)}"
        log.info("Downloading %s", address)
        try:
            downloader = pooch.HTTPDownloader(timeout=20)
            pooch.retrieve(address, None, target.name, target.parent, downloader=downloader)
            _read_store(target, view)
            return target
        except (OSError, ValueError) as error:
            if isinstance(error, InputError):  # an error page or half an archive must not be kept
                target.unlink(missing_ok=True)
            reason = f"{address} could not be downloaded ({error})"
    raise MissingDataset(
        f"The features of AwA's first edition are not in {folder}, and {reason}. Get "
        f"{', '.join(map(_archive, views))} and put them in {folder}, packed or unpacked. RKMFLOW_DATA sets "
        f"the folder, and {setting('data.url')} the address of a copy."
    )


def _read_store(source: Path, view: str) -> dict[str, ClassRows]:
    import zarr

    files = sorted(source.glob("*/*.txt")) if source.is_dir() else [source]
    stamps = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files]
    store = cache_folder() / "awa" / f"{view}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.zarr"
    if not store.exists():
        log.info("Converting %s to %s (done once)", source, store)
        _convert(source, files, view, store)
    classes = {}
    for name, array in sorted(zarr.open_group(store, mode="r").arrays(), key=lambda item: item[0]):
        images = np.array(array.attrs["images"])
        classes[name] = ClassRows(np.sort(images).tolist(), array, np.argsort(images))
    return classes


def _convert(source: Path, files: list[Path], view: str, store: Path) -> None:
    """Write one chunked array for each class, and give the store its name only when it is whole."""
    import zarr

    partial = None
    try:
        store.parent.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(".part", dir=store.parent)
        group = zarr.open_group(partial, mode="w")
        width = None
        for name, members in itertools.groupby(
            _images(source, files, view), lambda item: item[0].parent.name
        ):
            images, rows = [], []
            for path, text in members:
                images.append(path.stem)
                rows.append(_numbers(text, f"{path} in {source}", width))
                width = len(rows[-1])
            if name not in group:
                shape, chunks = (0, len(rows[0])), (256, len(rows[0]))
                group.create_array(name, shape=shape, chunks=chunks, dtype="f8", attributes={"images": []})
            array: Any = group[name]
            array.append(np.array(rows))
            array.attrs["images"] = [*array.attrs["images"], *images]
        if width is None:
            raise InputError(f"{source} holds no {view}-hist/CLASS/IMAGE.txt files. Get it again.")
        if not store.exists():
            os.replace(partial, store)
    except OSError as error:
        raise StorageError(f"Cannot convert {source} to {store}: {error}.") from error
    finally:
        if partial:
            shutil.rmtree(partial, ignore_errors=True)


def _images(source: Path, files: list[Path], view: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Each image's path and text. Archives are read as a stream, so nothing in them is ever unpacked."""

    def is_image(path: PurePosixPath) -> bool:
        hidden = any(part.startswith(".") for part in path.parts[-2:])
        return path.suffix == ".txt" and path.parent.parent.name == f"{view}-hist" and not hidden

    if source.is_dir():
        for file in files:
            if is_image(path := PurePosixPath(*file.parts[-3:])):
                yield path, file.read_bytes()
        return
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                if member.isfile() and is_image(path := PurePosixPath(member.name)):
                    yield path, archive.extractfile(member).read()  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"{source} is damaged or is not a .tar.bz2 archive. Get it again.") from error


def _numbers(text: bytes, where: str, width: int | None) -> np.ndarray:
    try:
        row = np.array(text.split(), np.float64)
    except ValueError as error:
        raise InputError(f"{where} is not a list of numbers: {error}.") from error
    if not len(row) or len(row) != (width or len(row)):
        raise InputError(f"{where} has {len(row)} numbers where other images have {width}. Get it again.")
    return row
