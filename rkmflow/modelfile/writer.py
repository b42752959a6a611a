"""From a fitted model to a JSON tree and arrays."""

import hashlib
import json
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from rkmflow.errors import ModelFileError
from rkmflow.modelfile.narrow import narrowed
from rkmflow.modelfile.parts import Whole, file_chunks
from rkmflow.modelfile.records import UNSET, state_of, undeclared
from rkmflow.modelfile.trusted import FRAMEWORK, SKOPS_TYPES
from rkmflow.registry import SAVED_KINDS, plugins
from rkmflow.rows.blocks import Matrix
from rkmflow.rows.schema import Schema
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import StoredView

SHARED_BYTES = 1024
"""An array or a list of texts from this size is stored once, however often the model holds it."""


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.plugins: list[list[str]] = []
        self._entries = 0
        self._shared: dict[object, int] = {}
        self._wholes: list[Whole] = []

    def _entry(self, suffix: str) -> tuple[str, Any]:
        self._entries += 1
        name = f"{self._entries}.{suffix}"
        return name, self.archive.open(name, "w", force_zip64=True)

    def encode(self, value: Any, where: str) -> Any:
        """Plain values and lists stand for themselves. Anything else is an object with one tag."""
        if value is UNSET:
            return {"unset": None}
        if isinstance(value, np.generic) and isinstance(value.item(), bool | int | float | str):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) is list and set(map(type, value)) == {str} and len(json.dumps(value)) >= SHARED_BYTES:
            return self._once(tuple(value), lambda: value)
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {
                "dict": [[self.encode(k, where), self.encode(v, f"{where}[{k!r}]")] for k, v in value.items()]
            }
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": [self.encode(value.ravel().tolist(), where), value.shape]}
            if value.nbytes < SHARED_BYTES or not value.flags.c_contiguous:
                return self._array(value)
            key = value.dtype.str, value.shape, hashlib.sha256(value.view(np.uint8).data).digest()
            return self._once(key, lambda: self._matrix(value))
        if sparse.issparse(value):
            return self._matrix(value)
        if isinstance(value, Schema):
            return {"schema": self.encode(value.to_plain(), where)}
        if isinstance(value, RowStore):
            return {"rows": [self._view(view) for view in value.views]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), where)}
        return self._object(value, where)

    def _once(self, key: object, encode: Callable[[], Any]) -> Any:
        """A numbered value the first time that it is met, and only its number after that."""
        if key in self._shared:
            return {"again": self._shared[key]}
        self._shared[key] = len(self._shared)
        return {"first": [self._shared[key], encode()]}

    def _matrix(self, array: Matrix) -> Any:
        if sparse.issparse(array):
            csr = sparse.csr_array(array)
            return {
                "csr": [
                    *map(self._matrix, (csr.data, csr.indices, csr.indptr)),
                    {"tuple": list(map(int, csr.shape))},
                ]
            }
        if (groups := narrowed(array)) is None:
            return self._array(array)
        parts = [[columns.tolist(), decimals, self._array(values)] for columns, decimals, values in groups]
        return {"columns": [parts, array.dtype.str, array.ndim]}

    def _array(self, array: np.ndarray) -> Any:
        name, file = self._entry("npy")
        with file:
            np.lib.format.write_array(file, array, allow_pickle=False)
        return {"array": name}

    def _view(self, view: StoredView) -> Any:
        """Its chunks of rows, or their places in a view that was written before."""
        for number, whole in enumerate(self._wholes):
            if (places := whole.places_of(view)) is not None:
                return {"part": [number, self._array(places.astype(np.min_scalar_type(places.max())))]}
        self._wholes.append(Whole(view))
        return [self._matrix(view.read(rows)) for rows in file_chunks(view, view.shape[0])]

    def _object(self, value: object, where: str) -> Any:
        kind = type(value)
        where = where.removesuffix(".fitted_.machine")  # a user reads those attributes from the model
        if any(base.__module__.startswith("rkmflow.") for base in kind.__mro__):
            state = {name: self.encode(item, f"{where}.{name}") for name, item in state_of(value).items()}
            return {"object": [*self._name(kind, where), state, undeclared(value)]}
        if isinstance(value, BaseEstimator):
            return self._skops(value, where)
        raise ModelFileError(
            f"Cannot save {where}, which is a {kind.__name__}. A model file holds numbers, text, lists, "
            "dicts, arrays, registered plugins and scikit-learn estimators."
        )

    def _name(self, kind: type, where: str) -> list[str]:
        """The group and name that stand for a class in the file."""
        for name, location in FRAMEWORK.items():
            if location == (kind.__module__, kind.__name__):
                return ["framework", name]
        for group in SAVED_KINDS:
            if entry := plugins().find(group, lambda target: target is kind):
                if [group, entry.saved_name] not in self.plugins:
                    self.plugins.append([group, entry.saved_name])
                return [group, entry.saved_name]
        raise ModelFileError(
            f"Cannot save {where}: a model file names its plugins, and {kind.__name__} is not registered. "
            "Return it from a plugin's rkmflow_models, rkmflow_weightings or rkmflow_kernels hook."
        )

    def _skops(self, estimator: BaseEstimator, where: str) -> Any:
        import skops.io

        try:
            data = skops.io.dumps(estimator)
        except Exception as error:
            raise ModelFileError(f"Cannot save {where} without pickle: {error}") from error
        if unsafe := sorted(set(skops.io.get_untrusted_types(data=data)) - set(SKOPS_TYPES)):
            raise ModelFileError(
                f"Cannot save {where}: it holds {', '.join(unsafe)}, which a model file does not trust."
            )
        name, file = self._entry("skops")
        with file:
            file.write(data)
        return {"skops": name}
