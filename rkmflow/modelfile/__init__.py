"""Model files: a zip archive of one JSON manifest and plain arrays. Opening one runs no code from it."""

import json
import os
import sys
import zipfile
from typing import IO, Any

from rkmflow.errors import ModelFileError, RKMFlowError
from rkmflow.files import atomic_write

FORMAT, VERSION = "rkmflow-model", 3
MANIFEST = "manifest.json"


def write(model: Any, file: IO[bytes]) -> None:
    import sklearn

    from rkmflow.modelfile.writer import Writer

    with zipfile.ZipFile(file, "w") as archive:
        writer = Writer(archive)
        tree = writer.encode(model, "model")
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "rkmflow": sys.modules["rkmflow"].__version__,
            "scikit-learn": sklearn.__version__,
            "plugins": writer.plugins,
            "model": tree,
        }
        archive.writestr(MANIFEST, json.dumps(manifest))


def save(model: Any, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        write(model, file)


def load(path: str | os.PathLike[str], memory: str | float | None = None) -> Any:
    """Open a model file of this or any earlier release.

    Parameters
    ----------
    path : a file from a model's ``save``, or a training run's ``model.rkm``.
    memory : a budget, such as "500MB", in place of the one that the model was saved with.

    Examples
    --------
    >>> import tempfile, rkmflow
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rkmflow.RKM().fit([[0], [1], [5], [6]], list("aabb")).save(f"{folder}/m.rkm")
    ...     load(f"{folder}/m.rkm").predict([[7]]).tolist()
    ['b']
    """
    from rkmflow.modelfile.archive import Archive
    from rkmflow.modelfile.reader import Reader
    from rkmflow.modelfile.records import RecordError
    from rkmflow.runtime.budget import memory_bytes

    if not os.path.isfile(path):
        raise ModelFileError(f"There is no model file at {path}. A training run writes one called model.rkm.")
    try:
        with zipfile.ZipFile(path) as contents:
            archive = Archive(contents, str(path), memory_bytes(memory or "auto"))
            manifest = json.loads(contents.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if manifest["version"] > VERSION:
                raise ModelFileError(
                    f"{path} has format version {manifest['version']}, from a newer rkmflow; this one reads "
                    f"up to version {VERSION}. Upgrade rkmflow."
                )
            model = Reader(archive, manifest, memory).model()
            if not hasattr(model, "save"):
                raise ValueError("it holds no model")
            return model
    except RKMFlowError:
        raise
    except RecordError as error:
        raise ModelFileError(
            f"{path} does not match the installed code: {error}. It is damaged, or a plugin has changed its "
            "parameters since it was saved. Install that plugin as it was, or train again."
        ) from None
    except PermissionError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # whatever a damaged archive makes the zip, JSON or array readers raise
        raise ModelFileError(
            f"{path} is damaged or is not an rkmflow model file ({error}). Copy it again, or train again."
        ) from error
