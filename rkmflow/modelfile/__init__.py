"""Model files: a zip archive of one JSON manifest and plain arrays. Opening one runs no code from it."""

import json
import os
import zipfile
from typing import IO, Any

from rkmflow.errors import ModelFileError, RKMFlowError
from rkmflow.files import atomic_write

FORMAT, VERSION = "rkmflow-model", 1
MANIFEST = "manifest.json"


def write(model: Any, file: IO[bytes]) -> None:
    from rkmflow import __version__
    from rkmflow.modelfile.writer import Writer

    with zipfile.ZipFile(file, "w") as archive:
        writer = Writer(archive)
        tree = writer.encode(model, "model")
        header = {"format": FORMAT, "version": VERSION, "rkmflow": __version__, "plugins": writer.plugins}
        archive.writestr(MANIFEST, json.dumps(header | {"model": tree}))


def save(model: Any, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        write(model, file)


def load(path: str | os.PathLike[str], memory: Any = None) -> Any:
    """Open a model file. ``memory`` replaces the budget it was saved with."""
    from rkmflow.modelfile.reader import Reader

    if not os.path.isfile(path):
        raise ModelFileError(f"There is no model file at {path}. A training run writes one called model.rkm.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] > VERSION:
                raise ModelFileError(
                    f"{path} has format version {manifest['version']}, from a newer rkmflow; this one reads "
                    f"up to version {VERSION}. Upgrade rkmflow."
                )
            reader = Reader(archive, str(path), memory)
            reader.check_plugins(manifest["plugins"])
            model = reader.decode(manifest["model"])
            if not hasattr(model, "predict"):
                raise ValueError("it holds no model")
            return model
    except RKMFlowError:
        raise
    except PermissionError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # whatever a damaged archive makes the zip, JSON or array readers raise
        raise ModelFileError(
            f"{path} is damaged or is not an rkmflow model file ({error}). Copy it again, or train again."
        ) from error
