"""From a JSON tree and arrays back to a fitted model."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.exceptions import InconsistentVersionWarning

from rkmflow.errors import ModelFileError, PluginError
from rkmflow.modelfile import version1, version2
from rkmflow.modelfile.archive import Archive
from rkmflow.modelfile.narrow import Group, widened
from rkmflow.modelfile.parts import Whole, file_chunks
from rkmflow.modelfile.records import UNSET, Saved, State, build, framework_class, optional, take_new_names
from rkmflow.modelfile.skops_entry import SkopsEntry
from rkmflow.modelfile.trusted import load_estimator
from rkmflow.registry import SAVED_KINDS, plugins
from rkmflow.rows.blocks import Matrix, matrix_bytes
from rkmflow.rows.schema import Schema
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import StoredView, must_spill
from rkmflow.runtime.budget import Budget, memory_bytes
from rkmflow.runtime.scratch import spill_if


class Reader:
    def __init__(self, archive: Archive, manifest: dict[str, Any], memory: str | float | None) -> None:
        self.archive, self.manifest, self.memory = archive, manifest, memory
        self.version = manifest["version"]
        self.budget = Budget(archive.budget)
        self._wholes: list[Whole] = []
        self._shared: dict[int, Any] = {}
        self._shared_ids: set[int] = set()
        """Shared values are never copied, or a small file could take a great deal of memory."""

    def model(self) -> Any:
        for group, name in self.manifest["plugins"]:  # a missing one is named before any rows are read
            self._plugin(group, name)
        return self._built(self.decode(self.manifest["model"]))

    def _plugin(self, group: str, name: str) -> type:
        if group not in SAVED_KINDS:
            raise ValueError(f"it names a plugin of the unknown kind {group!r}")
        try:
            return plugins().get_saved(group, name)
        except PluginError as error:
            raise ModelFileError(
                f"{self.archive.path} needs the {group} plugin {name!r}, which is missing. Install it, or "
                f"name its file in RKMFLOW_PLUGINS. ({error})"
            ) from None

    def decode(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        [(tag, body)] = tree.items()
        match tag:
            case "unset":
                return UNSET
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
            case "columns":
                groups, dtype, ndim = self.decode(body)
                return widened([Group(*group) for group in groups], dtype, ndim)
            case "first":
                number, value = self.decode(body)
                if not isinstance(value, list | np.ndarray) or getattr(value, "dtype", None) == np.dtype(
                    object
                ):
                    raise ValueError("it shares a value that is neither a list nor a plain array")
                self._shared[number] = value
                self._shared_ids.add(id(value))
                return value
            case "again":
                return self._shared[body]
            case "csr":
                *arrays, shape = self.decode(body)
                matrix = sparse.csr_array(tuple(arrays), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case "schema":
                return Schema.from_plain(self.decode(body))
            case "rows":
                return RowStore([self._view(view) for view in body])
            case "random_state":
                generator = np.random.RandomState()
                generator.set_state(self.decode(body))
                return generator
            case "object":
                return self._saved(*body)
            case "skops":
                return self._skops_entry(body)
        raise ValueError(f"it has the unknown tag {tag!r}")

    def _view(self, tree: Any) -> StoredView:
        """From its chunks, or from the places of its rows in an earlier view."""
        if isinstance(tree, list):
            self._wholes.append(Whole(self._stored("csr" in tree[0], map(self.decode, tree))))
            return self._wholes[-1].view
        number, places = self.decode(tree["part"])
        self._wholes[number].check_part(places)
        whole, places = self._wholes[number].view, places.astype(np.intp)
        return self._stored(
            whole.sparse, (whole.take(places[rows]) for rows in file_chunks(whole, len(places)))
        )

    def _stored(self, is_sparse: bool, chunks: Iterable[Matrix]) -> StoredView:
        view = StoredView(is_sparse)
        for chunk in chunks:
            view.chunks.append(spill_if(chunk, must_spill(self, matrix_bytes(chunk), self.budget)))
        return view

    def _saved(self, group: str, name: str, encoded: State, own: list[str] | None = None) -> Saved:
        if "memory" in encoded and self.memory:
            encoded["memory"] = self.memory
        if group == "model" and isinstance(encoded.get("memory"), str | int | float):
            self.budget.total = memory_bytes(encoded["memory"])
        saved = Saved(group, name, {key: self.decode(item) for key, item in encoded.items()}, own)
        if group != "framework":
            take_new_names(saved, self._plugin(group, name))
        if self.version == 1:
            version1.upgrade(saved)
        if self.version < 3:
            version2.upgrade_unbuilt(saved)
        return saved

    def _built(self, value: Any) -> Any:
        """The value with a live object in place of each saved one, from the innermost outwards."""
        if type(value) in (list, tuple) and id(value) not in self._shared_ids:
            return type(value)(map(self._built, value))
        if type(value) is dict:
            return {key: self._built(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.fromiter(map(self._built, value.flat), dtype=object).reshape(value.shape)
        if isinstance(value, SkopsEntry):
            return self._estimator(value)
        return self._object(value) if isinstance(value, Saved) else value

    def _object(self, saved: Saved) -> Any:
        saved.state = self._built(saved.state)
        if self.version < 3:
            version2.upgrade(saved)
        is_framework = saved.group == "framework"
        kind = framework_class(saved.name) if is_framework else self._plugin(saved.group, saved.name)
        if self.version < 3:
            saved.state = dict.fromkeys(optional(kind), UNSET) | saved.state
        if self.version == 1:
            saved.own = version1.own_attributes(saved, kind)
        if saved.own is None:
            raise ValueError(f"its {kind.__name__} has no record")
        return build(kind, saved.state, saved.own)

    def _skops_entry(self, name: str) -> SkopsEntry:
        with self.archive.open(name) as file:
            entry = SkopsEntry(file.read())
        with entry.open() as inner:
            self.archive.check_inflation(inner)
        return entry

    def _estimator(self, entry: SkopsEntry) -> Any:
        with entry.open() as inner:
            old = self.version == 1
            saved_with = version1.scikit_learn_version(inner) if old else self.manifest["scikit-learn"]
        if saved_with in (None, sklearn.__version__):
            return load_estimator(entry.data)
        mismatch = (
            f"{self.archive.path} holds a scikit-learn estimator that was saved with scikit-learn "
            f"{saved_with}, and this is version {sklearn.__version__}"
        )
        remedy = f"Install scikit-learn=={saved_with}, or train again."
        try:
            with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                estimator = load_estimator(entry.data)
        except Exception as error:  # whatever another version's classes raise
            raise ModelFileError(f"{mismatch}, which cannot open it ({error}). {remedy}") from error
        warnings.warn(f"{mismatch}, which may predict differently. {remedy}", stacklevel=2)
        return estimator
