"""Why a file cannot be read: its format, its size, its server or its state."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rkmflow.errors import InputError, RKMFlowError
from rkmflow.rows import lazy

MAX_MEMORY_BYTES = 4 * 10**9

_WITH_PANDAS = "Convert it in Python, as in pandas.{}(FILE).to_parquet('data.parquet')"
_FOREIGN = {
    "pkl|pickle|joblib|pt": ("a pickle, and opening one can run code", "Save it as .npz, .npy or Parquet"),
    "rds": ("an R object", "Convert it in R, as in write.csv(readRDS(FILE), 'data.csv')"),
    "rda|rdata|fst": ("an R data file", "Load it in R and save the table with write.csv"),
    "sav|zsav|por": ("an SPSS file", _WITH_PANDAS.format("read_spss")),
    "sas7bdat|xpt": ("a SAS file", _WITH_PANDAS.format("read_sas")),
    "xml": ("an XML document", _WITH_PANDAS.format("read_xml")),
    "orc": ("an ORC file", _WITH_PANDAS.format("read_orc")),
    "avro|sqlite3?|db|duckdb|mdb|accdb": ("a database file", "Export the table as CSV or Parquet"),
    "xlsb|numbers": ("a workbook in a format that is not read", "Save it as .xlsx or CSV"),
    "mtx": (
        "a Matrix Market file",
        "Convert it, as in scipy.sparse.save_npz('data.npz', scipy.io.mmread(FILE))",
    ),
    "loom|h5mu|h5seurat": ("a single-cell file in a format that is not read", "Save each view as .h5ad"),
    "biom": ("a BIOM table", "Convert it with biom convert --to-tsv"),
    r"zarr\.zip": ("a zipped Zarr store", "Unzip it and give the .zarr folder"),
    "tar|tgz|7z|rar|zst": ("an archive of a kind that is not read in place", "Unpack it first"),
}
_FOREIGN_SIGNATURES = {b"\x80": "pkl", b"$FL2": "sav", b"SQLite": "db", b"RDX": "rda", b"7z\xbc": "7z"}
_STATUS_REMEDIES = {
    401: "It needs a login: download the file yourself, or give fsspec the credentials in its configuration.",
    403: "Access is denied: check your permissions, and that the link has not expired.",
    404: "Nothing is at that address: check its spelling.",
}


def refuse_foreign(name: str, start: bytes, *, known: bool) -> None:
    """Name a format that is not read. A file whose name is not ``known`` is also judged by its ``start``."""
    signed = [
        f".{suffix}" for mark, suffix in _FOREIGN_SIGNATURES.items() if start.startswith(mark) and not known
    ]
    for suffixes, (what, remedy) in _FOREIGN.items():
        if any(re.search(rf"\.({suffixes})(\.(gz|bz2|xz))?$", each.lower()) for each in (name, *signed)):
            raise InputError(f"{name} is {what}. {remedy}.")


def check_size(name: str, size: float, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_MEMORY_BYTES):
        raise InputError(
            f"{name} needs more than {limit / 1e9:g} GB, the limit for data of its kind, which is read into "
            "memory. Save it as CSV, Parquet, .npy, Zarr or HDF5, which are read in blocks."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in whatever a format's library raises; a damaged file can make them raise anything."""
    try:
        yield
    except (RKMFlowError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"Reading {name} needs a package that is not installed: {error}") from error
    except Exception as error:
        raise _server_failure(name, error) or lazy.unreadable(name, error) from error


def _server_failure(name: str, error: BaseException | None) -> InputError | None:
    """The error for a failed request, if this was one. fsspec reports each as a missing file."""
    while error is not None:
        if type(error).__module__.startswith("aiohttp"):
            if not isinstance(status := getattr(error, "status", None), int):
                return InputError(f"Cannot fetch {name}: {error}. Check the address and the connection.")
            remedy = _STATUS_REMEDIES.get(status, "The fault is the server's: try again later.")
            answer = f"{status} {getattr(error, 'message', '')}".strip()
            return InputError(f"Cannot fetch {name}: the server answered {answer}. {remedy}")
        error = error.__cause__ or error.__context__
    return None
