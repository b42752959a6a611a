"""From a JSON tree and arrays back to a fitted model."""

import zipfile
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from rkmflow.errors import ModelFileError, PluginError
from rkmflow.modelfile.trusted import FRAMEWORK, load_estimator
from rkmflow.modelfile.writer import BASES
from rkmflow.registry import plugins
from rkmflow.rows.store import RowStore, StoredView, matrix_bytes, must_spill
from rkmflow.runtime.budget import Budget, memory_bytes
from rkmflow.runtime.scratch import spill_if


class Reader:
    def __init__(self, archive: zipfile.ZipFile, path: str, memory: Any) -> None:
        self.archive, self.path, self.memory = archive, path, memory
        self.budget = Budget(memory_bytes(memory or "auto"))

    def check_plugins(self, needed: list[list[str]]) -> None:
        for group, name in needed:
            if group not in BASES:
                raise ValueError(f"it names a plugin of the unknown kind {group!r}")
            try:
                plugins().get(group, name)
            except PluginError as error:
                raise ModelFileError(
                    f"{self.path} needs the {group} plugin {name!r}, which is missing. Install it, or "
                    f"name its file in RKMFLOW_PLUGINS. ({error})"
                ) from None

    def decode(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        [(tag, body)] = tree.items()
        match tag:
            case "tuple":
                return tuple(self.decode(body))
            case "dict":
                return dict(self.decode(body))
            case "objects":
                return np.fromiter(self.decode(body[0]), dtype=object).reshape(body[1])
            case "array":
                with self.archive.open(body) as file:
                    array = np.lib.format.read_array(file, allow_pickle=False)
                    if file.read(1):  # reaching the end also verifies the entry's checksum
                        raise ValueError(f"{body} is longer than its array")
                return array
            case "csr":
                *arrays, shape = self.decode(body)
                matrix = sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case "rows":
                return RowStore([self._view(chunks) for chunks in body])
            case "random_state":
                generator = np.random.RandomState()
                generator.set_state(self.decode(body))
                return generator
            case "object":
                return self._object(*body)
            case "skops":
                return load_estimator(self.archive.read(body))
        raise ValueError(f"it has the unknown tag {tag!r}")

    def _view(self, chunks: list[Any]) -> StoredView:
        view = StoredView("csr" in chunks[0])
        for chunk in map(self.decode, chunks):
            view.chunks.append(spill_if(chunk, must_spill(self, matrix_bytes(chunk), self.budget)))
        return view

    def _object(self, group: str, name: str, state: dict[str, Any]) -> Any:
        if group == "framework":
            module, attribute = FRAMEWORK[name]
            kind = getattr(import_module(module), attribute)
        else:
            self.check_plugins([[group, name]])
            kind = plugins().get(group, name)
        if group == "model" and "memory" in state:
            state["memory"] = self.memory or state["memory"]
            self.budget.total = memory_bytes(state["memory"])
        if hidden := [key for key in state if key.startswith("__") or callable(getattr(kind, key, None))]:
            raise ValueError(f"it would replace {kind.__name__}.{hidden[0]}")
        value = object.__new__(kind)
        vars(value).update({key: self.decode(item) for key, item in state.items()})
        return value
