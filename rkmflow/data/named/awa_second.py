"""The second edition of Animals with Attributes (Xian, Lampert, Schiele and Akata): one ResNet-101 view."""

from __future__ import annotations

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from rkmflow.advice import setting
from rkmflow.data.dataset import MissingDataset
from rkmflow.data.named.awa_sources import ClassRows
from rkmflow.data.named.folders import cache_folder
from rkmflow.errors import InputError
from rkmflow.files import atomic_write
from rkmflow.runtime.progress import log

VIEW = "resnet101"
URL = "https://cvml.ista.ac.at/AwA2/"
FEATURES, BASE = "AwA2-features.zip", "AwA2-base.zip"
MD5 = {FEATURES: "b1735c7b8a9044b1d51903b4c9e9fcd5", BASE: "27998437f72823d8ac314257682b57ca"}
TOP = "Animals_with_Attributes2"
MEMBERS = {
    "classes": (BASE, f"{TOP}/classes.txt"),
    **{
        part: (FEATURES, f"{TOP}/Features/ResNet101/AwA2-{part}.txt")
        for part in ("labels", "filenames", "features")
    },
}


def open_view(folder: Path, url: str | None, verify: bool) -> dict[str, ClassRows]:
    """The rows of each class, from the archives or their contents in ``folder``, or else downloaded."""
    sources = {part: _source(folder, *place, url, verify) for part, place in MEMBERS.items()}
    with _text(sources, "classes") as lines:
        classes = {int(number): name for number, name in map(str.split, filter(str.strip, lines))}
    with _text(sources, "labels") as lines:
        labels = np.loadtxt(lines, int, ndmin=1)
    with _text(sources, "filenames") as lines:
        images = np.array(lines.read().split())
    if len(images) != len(labels) or not np.isin(labels, list(classes)).all():
        raise InputError(
            f"In {sources['labels']}, the labels do not match the images and classes. Get it again."
        )
    array = np.load(_converted(sources, len(labels)), mmap_mode="r")
    found = {}
    for number in np.unique(labels):
        rows = np.flatnonzero(labels == number)
        rows = rows[np.argsort(images[rows])]
        found[classes[number]] = ClassRows(images[rows].tolist(), array, rows)
    return found


def _source(folder: Path, archive: str, member: str, url: str | None, verify: bool) -> Path:
    cached = cache_folder() / "awa" / archive
    for place in (folder / member, folder / archive, cached):
        if place.is_file():
            return place
    reason = f"downloading is turned off by {setting('data.url', None)}"
    if url:
        address = f"{url.rstrip('/')}/{archive}"
        try:
            return _download(address, cached, verify)
        except (OSError, InputError) as error:
            reason = f"{address} could not be downloaded ({error})"
    raise MissingDataset(
        f"The features of AwA's second edition are not in {folder}, and {reason}. Get {FEATURES} and {BASE} "
        f"from {URL} and put them in {folder}, packed or unpacked. RKMFLOW_DATA sets the folder and "
        f"{setting('data.url')} the address."
    )


def _download(address: str, target: Path, verify: bool) -> Path:
    import pooch

    log.info("Downloading %s", address)
    checksum = f"md5:{MD5[target.name]}" if verify else None
    try:
        pooch.retrieve(
            address, checksum, target.name, target.parent, downloader=pooch.HTTPDownloader(timeout=20)
        )
    except ValueError as error:
        if "hash" not in str(error):
            raise InputError(str(error)) from error
        raise InputError(
            f"its MD5 checksum is not {MD5[target.name]}; if you trust this source, set "
            f"{setting('data.verify', False)}"
        ) from None
    if not zipfile.is_zipfile(target):  # an error page must not be kept
        target.unlink()
        raise InputError("it is not a zip archive")
    return target


@contextmanager
def _text(sources: dict[str, Path], part: str) -> Iterator[TextIO]:
    """Archives are read in place, so nothing in them is ever unpacked."""
    source, member = sources[part], MEMBERS[part][1]
    try:
        if source.suffix == ".zip":
            with zipfile.ZipFile(source) as archive, archive.open(member) as file:
                yield io.TextIOWrapper(file, "utf-8")
        else:
            with source.open(encoding="utf-8") as text:
                yield text
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {member} from {source}: {error}. Delete it and get it again."
        ) from error


def _converted(sources: dict[str, Path], count: int) -> Path:
    """The features as a float32 ``.npy`` file in the cache, written once and a few rows at a time."""
    source = sources["features"]
    stamp = repr((str(source), source.stat().st_size, source.stat().st_mtime_ns))
    target = cache_folder() / "awa" / f"{VIEW}-{hashlib.sha256(stamp.encode()).hexdigest()[:16]}.npy"
    if target.exists():
        return target
    log.info("Converting %s to %s (done once)", source, target)
    with atomic_write(target) as file, _text(sources, "features") as text:
        lines = filter(str.strip, text)
        width = None
        written = 0
        while batch := list(islice(lines, 500)):
            rows = np.loadtxt(batch, "<f4", ndmin=2)
            if width is None:
                width = rows.shape[1]
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(rows.reshape(len(batch), width).tobytes())
            written += len(batch)
        if written != count:
            raise ValueError(f"it has {written} rows for {count} labels")
    return target
